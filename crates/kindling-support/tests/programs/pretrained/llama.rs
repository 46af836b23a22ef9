use std::fs;

use serde_json::{Map, Value, json};

use super::{Folder, join_safetensors, perplexity_in, split_safetensors};

const SCORE: &str = "llama --model llama --device flex --eval text.txt";
const TUNE: &str = "llama --model llama --device flex --train text.txt --eval text.txt \
                    --epochs 6 --batch-size 24 --learning-rate 0.01";

/// On the best device present, or the one that `BURN_DEVICE` names: so through the kernels.
#[test]
fn llama_gives_the_text_and_the_perplexity_of_transformers() {
    let (folder, expected) = Folder::with_models();
    let mut command =
        folder.command("llama --model llama --eval text.txt --length 32 --temperature 0");
    let output = command.args(["--prompt", "the cat"]).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    // Three documents of 36, 18 and 15 characters.
    assert!(
        stdout.starts_with(&format!("{}\ntokens: 66\n", expected.continued)),
        "{stdout}{stderr}"
    );
    assert!(
        (perplexity_in(&stdout) / expected.perplexity - 1.0).abs() < 1e-3,
        "{stdout}"
    );
}

#[test]
fn a_texts_perplexity_depends_on_its_documents_and_not_on_its_batches_or_bytes() {
    let (folder, expected) = Folder::with_models();
    let is_expected = |flags: &str| {
        let found = perplexity_in(&folder.stdout_of(&format!("{SCORE} {flags}")));
        (found / expected.perplexity - 1.0).abs() < 1e-5
    };
    assert!(is_expected("--batch-size 1"));
    assert!(!is_expected("--documents whole") && !is_expected("--context 4"));
    folder.write(
        "text.txt",
        format!("\u{feff}\r\n{}", expected.text.replace('\n', " \r\n")),
    );
    assert!(is_expected(""));
}

#[test]
fn the_seed_decides_a_sample_and_an_end_token_stops_it() {
    let (folder, _) = Folder::with_models();
    let sample = |flags| {
        folder.stdout_of(&format!(
            "llama --model llama --device flex --prompt a {flags}"
        ))
    };
    assert_eq!(sample("--seed 1"), sample("--seed 1"));
    assert_ne!(sample("--seed 1"), sample("--seed 2"));

    let every_token = json!({"eos_token_id": Vec::from_iter(0..31)});
    folder.write("llama/generation_config.json", every_token.to_string());
    assert_eq!(sample(""), "a\n");
}

#[test]
fn llama_tunes_in_bf16_and_saves_a_model_that_loads() {
    let (folder, expected) = Folder::with_models();
    let [stdout, stderr] = folder.outputs_of(&format!("{TUNE} --precision bf16"));
    assert!(
        stderr.contains("step 1/") && stderr.contains("tokens/s"),
        "{stderr}"
    );
    assert!(
        perplexity_in(&stdout) < expected.perplexity / 3.0,
        "{stdout}"
    );

    let saved = "llama --model runs/llama/model --device flex --eval text.txt --batch-size 24";
    assert_eq!(
        folder.stdout_of(&format!("{saved} --precision bf16")),
        stdout
    );
    let config: Value =
        serde_json::from_slice(&folder.read("runs/llama/model/config.json")).unwrap();
    assert_eq!(config["dtype"], "float32");
}

#[test]
fn a_resumed_llama_ends_with_the_weights_of_an_unbroken_run() {
    let (folder, _) = Folder::with_models();
    let tune = format!("{TUNE} --checkpoint-every 7 --dropout 0.2");
    let [_, stderr] = folder.outputs_of(&tune);
    assert!(stderr.contains("step 18/18"), "{stderr}");
    let weights = || folder.read("runs/llama/model/model.safetensors");
    let unbroken = weights();

    folder.interrupt_last_save("runs/llama", 3);
    for resumed_after in [14, 18] {
        fs::remove_dir_all(folder.0.path().join("runs/llama/model")).unwrap();
        let [_, stderr] = folder.outputs_of(&format!("{tune} --resume"));
        assert!(
            stderr.contains(&format!("resuming after step {resumed_after}")),
            "{stderr}"
        );
        assert!(weights() == unbroken, "after step {resumed_after}");
    }

    let resume = format!("{tune} --resume");
    folder.assert_refuses(
        &format!("{resume} --context 8"),
        "its context was 128, and is now 8",
    );
    folder.assert_refuses(
        &resume.replace("every 7", "every 8"),
        "its checkpoint every was 7",
    );
    folder.write("llama/model.safetensors", unbroken);
    folder.assert_refuses(&resume, "its model checksums");
}

#[test]
fn saving_a_tuned_model_spares_its_base_and_clears_a_killed_save() {
    let (folder, _) = Folder::with_models();
    let tune = "llama --device flex --train text.txt --model";
    folder.stdout_of(&format!("{tune} llama"));
    let again = format!("{tune} ./runs/llama/model/");
    folder.assert_refuses(&again, "would replace the one that it starts from");
    folder.stdout_of(&format!("{again} --run-dir second"));

    let path = |name| folder.0.path().join("runs/llama/model").join(name);
    let files = [".tmpA1b2C3", "model.safetensors.77-0.tmp", "README.md"].map(path);
    files.iter().for_each(|file| fs::write(file, "").unwrap());
    folder.stdout_of(&format!("{tune} llama --resume"));
    assert_eq!(files.map(|file| file.exists()), [false, false, true]);

    let permissions = |name| path(name).metadata().unwrap().permissions();
    assert_eq!(permissions("model.safetensors"), permissions("config.json"));
}

/// Each perplexity is that of `transformers` 5.27 with these changes to the config.
#[test]
fn rotary_settings_rank_as_in_transformers() {
    let linear = json!({"rope_type": "linear", "factor": 4, "rope_theta": 50});
    let llama3 = json!({
        "rope_type": "llama3",
        "factor": 8,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
        "original_max_position_embeddings": 16,
    });
    for (changes, expected) in [
        (json!({"partial_rotary_factor": 1}), 86.0369),
        (
            json!({"rope_parameters": linear, "rope_scaling": {}}),
            98.524,
        ),
        (json!({"rope_scaling": llama3}), 81.2393),
        (
            json!({"rope_parameters": llama3, "original_max_position_embeddings": 128}),
            83.7804,
        ),
    ] {
        let (folder, _) = Folder::with_models();
        let config = folder.read("llama/config.json");
        let mut config: Map<String, Value> = serde_json::from_slice(&config).unwrap();
        config.extend(changes.as_object().unwrap().clone());
        folder.write("llama/config.json", json!(config).to_string());
        let found = perplexity_in(&folder.stdout_of(SCORE));
        assert!((found / expected - 1.0).abs() < 1e-5, "{changes}: {found}");
    }
}

#[test]
fn a_tied_table_may_be_saved_as_the_head() {
    const WEIGHTS: &str = "llama/model.safetensors";
    let (folder, _) = Folder::with_models();
    let (expected, file) = (folder.stdout_of(SCORE), folder.read(WEIGHTS));
    let (mut tensors, data) = split_safetensors(&file);
    let table = tensors.remove("model.embed_tokens.weight").unwrap();
    tensors.insert("lm_head.weight".into(), table);
    folder.write(WEIGHTS, join_safetensors(&tensors, data));
    assert_eq!(folder.stdout_of(SCORE), expected);
}

#[test]
fn a_llama_that_would_run_wrongly_is_refused_by_name() {
    let (folder, _) = Folder::with_models();
    for (key, value, message) in [
        (
            "model_type",
            json!("mistral"),
            r#"`model_type` is "mistral""#,
        ),
        (
            "architectures",
            json!(["LlamaModel"]),
            r#"`architectures` is ["LlamaModel"]"#,
        ),
        (
            "quantization_config",
            json!({"bits": 4}),
            "`quantization_config` is",
        ),
        ("is_causal", json!(false), "`is_causal` is false"),
        (
            "transformers_weights",
            json!("other.safetensors"),
            "`transformers_weights` is",
        ),
        (
            "per_layer_config",
            json!({"1": {"rms_norm_eps": 1}}),
            "`per_layer_config` is",
        ),
        (
            "num_hidden_layers",
            json!(1 << 30),
            "`num_hidden_layers` must be from 1",
        ),
        ("hidden_act", json!("relu"), r#"`hidden_act` is "relu""#),
        (
            "rope_parameters",
            json!({"rope_type": "yarn"}),
            r#"rotary scaling is "yarn""#,
        ),
        (
            "rope_scaling",
            json!({"type": "dynamic"}),
            r#"rotary scaling is "dynamic""#,
        ),
        (
            "rope_scaling",
            json!({"type": "linear"}),
            "needs a number as `factor`",
        ),
        (
            "rope_scaling",
            json!({"rope_theta": 0.5}),
            "`rope_theta` must be at least 1",
        ),
        (
            "partial_rotary_factor",
            json!(0.5),
            "`partial_rotary_factor` is 0.5",
        ),
        (
            "num_key_value_heads",
            json!(3),
            "`num_key_value_heads` (3) must divide",
        ),
        (
            "num_attention_heads",
            json!(0),
            "`num_attention_heads` must be from 1",
        ),
        ("hidden_size", json!("16"), r#"`hidden_size` is "16""#),
        ("head_dim", json!(3), "`head_dim` must be even"),
        (
            "vocab_size",
            json!(20),
            "has the token 30, but the model has only 20",
        ),
        (
            "intermediate_size",
            json!(32),
            "`model.layers.0.mlp.gate_proj.weight` does not have the shape",
        ),
        ("num_hidden_layers", json!(3), "lacks `model.layers.2."),
        ("num_hidden_layers", json!(1), "holds `model.layers.1."),
        (
            "tie_word_embeddings",
            json!(false),
            "lacks `lm_head.weight`",
        ),
    ] {
        folder.assert_refuses_with(SCORE, ("llama/config.json", key, value), message);
    }
}

#[test]
fn mistakes_with_llama_get_a_message() {
    let (folder, _) = Folder::with_models();
    folder.assert_refuses(
        &format!("{SCORE} --context 129"),
        "the model's limit is 128",
    );
    folder.assert_refuses(
        &format!("{SCORE} --prompt abc --length 126"),
        "--prompt has 3 tokens",
    );
    folder.assert_refuses(&format!("{SCORE} --prompt="), "needs at least one token");
    folder.assert_refuses(
        &SCORE.replace("--device flex", "--devices flex,flex"),
        "one device",
    );
    folder.assert_refuses(
        &SCORE.replace("model llama", "model bert"),
        r#"`model_type` is "bert""#,
    );
    assert_eq!(
        folder.run(&format!("{SCORE} --epochs 2")).status.code(),
        Some(2)
    );

    let weights = folder.read("llama/model.safetensors");
    folder.write("llama/model.safetensors", &weights[..weights.len() - 1]);
    folder.assert_refuses(SCORE, "cannot read llama/model.safetensors");
    fs::remove_file(folder.0.path().join("llama/model.safetensors")).unwrap();
    folder.assert_refuses(SCORE, "weights are read only from safetensors");

    folder.write("text.txt", "a\n\nb");
    folder.assert_refuses(SCORE, "text.txt: no document has two tokens");
    folder.write("text.txt", " \n");
    folder.assert_refuses(SCORE, "text.txt: has no text");
}
