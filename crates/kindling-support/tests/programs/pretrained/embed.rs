use std::fs;

use serde::Deserialize;
use serde_json::{Map, json};

use super::{Folder, join_safetensors, split_safetensors};

const EMBED: &str = "embed text.txt --model bert --device flex";

#[derive(Deserialize)]
struct Output {
    line: usize,
    text: String,
    embedding: Vec<f64>,
}

fn parse(stdout: &str) -> Vec<Output> {
    stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[test]
fn embed_gives_the_embeddings_of_transformers() {
    let (folder, expected) = Folder::with_models();
    // The first runs through the kernels, on the best device present.
    for flags in [
        "",
        "--device flex --batch-size 1",
        "--device flex --batch-size 35",
    ] {
        let [stdout, stderr] = folder.outputs_of(&format!("embed text.txt --model bert {flags}"));
        let outputs = parse(&stdout);
        assert_eq!(
            Vec::from_iter(outputs.iter().map(|output| output.line)),
            [1, 2, 4, 6]
        );
        for (output, expected) in outputs.iter().zip(&expected.embeddings) {
            assert!((dot(&output.embedding, &output.embedding) - 1.0).abs() < 1e-5);
            assert!(
                dot(&output.embedding, expected) > 0.9999,
                "{flags}: line {}",
                output.line
            );
        }
        assert!(!stderr.contains("warning"), "{stderr}");
    }
}

#[test]
fn a_sentence_stays_text_and_is_cut_short_with_a_warning() {
    let (folder, _) = Folder::with_models();
    let [fitting, long] = [18, 40_000].map(|words| "a ".repeat(words));
    folder.write(
        "text.txt",
        format!("{fitting}\n{long}\n[SEP]\n[sep]\n=\"1\"\t2"),
    );
    let [stdout, stderr] = folder.outputs_of(EMBED);
    let warning = "warning: text.txt:2: the model reads only the first 20 of its 40002 tokens";
    assert!(
        stderr.contains(warning) && !stderr.contains("text.txt:1"),
        "{stderr}"
    );
    let outputs = parse(&stdout);
    for [a, b] in [[0, 1], [2, 3]] {
        assert!(dot(&outputs[a].embedding, &outputs[b].embedding) > 0.999_999);
    }
    assert_eq!(outputs[4].text, "=\"1\"\t2");
}

#[test]
fn the_folder_decides_the_pooling() {
    let (folder, expected) = Folder::with_models();
    let first = || parse(&folder.stdout_of(EMBED)).swap_remove(0).embedding;
    folder.write("bert/1_Pooling/config.json", r#"{"pooling_mode": "cls"}"#);
    assert!(dot(&first(), &expected.embeddings[0]) < 0.9999);

    // A plain BERT gets the mean, at its own length.
    fs::remove_file(folder.0.path().join("bert/modules.json")).unwrap();
    let mean = first();
    let length = dot(&mean, &mean).sqrt();
    assert!(length > 2.0 && dot(&mean, &expected.embeddings[0]) / length > 0.9999);
}

#[test]
fn any_head_is_left_out_and_any_other_spare_tensor_is_refused() {
    const WEIGHTS: &str = "bert/model.safetensors";
    let (folder, _) = Folder::with_models();
    let (plain, file) = (folder.stdout_of(EMBED), folder.read(WEIGHTS));
    let save_with = |extra: &str| {
        let (tensors, data) = split_safetensors(&file);
        let nested = |(name, tensor)| (format!("bert.{name}"), tensor);
        let mut tensors = Map::from_iter(tensors.into_iter().map(nested));
        let offsets = [data.len(), data.len() + 4];
        let tensor = json!({"dtype": "F32", "shape": [1], "data_offsets": offsets});
        tensors.insert(extra.to_owned(), tensor);
        folder.write(
            WEIGHTS,
            join_safetensors(&tensors, &[data, &[0; 4]].concat()),
        );
    };
    save_with("classifier.bias");
    assert_eq!(folder.stdout_of(EMBED), plain);
    save_with("bert.adapter.bias");
    folder.assert_refuses(EMBED, "holds `adapter.bias`");
}

#[test]
fn an_encoder_that_would_run_wrongly_is_refused_by_name() {
    let (folder, _) = Folder::with_models();
    for (file, key, value, message) in [
        (
            "config.json",
            "model_type",
            json!("mpnet"),
            r#"`model_type` is "mpnet""#,
        ),
        (
            "config.json",
            "position_embedding_type",
            json!("relative_key"),
            r#"is "relative_key""#,
        ),
        (
            "config.json",
            "is_decoder",
            json!(true),
            "`is_decoder` is true",
        ),
        (
            "config.json",
            "is_causal",
            json!(true),
            "`is_causal` is true",
        ),
        (
            "config.json",
            "num_hidden_layers",
            json!(1 << 30),
            "`num_hidden_layers` must be from 1",
        ),
        (
            "config.json",
            "num_attention_heads",
            json!(5),
            "(5) must divide `hidden_size` (12)",
        ),
        (
            "1_Pooling/config.json",
            "pooling_mode_max_tokens",
            json!(true),
            r#""max_tokens""#,
        ),
        (
            "sentence_bert_config.json",
            "max_seq_length",
            json!(1),
            "reads only 1 token",
        ),
    ] {
        folder.assert_refuses_with(EMBED, (&format!("bert/{file}"), key, value), message);
    }
    for (second, message) in [
        (
            json!({"path": "1_Dense", "type": "models.Dense"}),
            r#"module 1 is "models.Dense""#,
        ),
        (
            json!({"path": "..", "type": "models.Pooling"}),
            "which is outside it",
        ),
    ] {
        let modules = json!([{"path": "", "type": "models.Transformer"}, second]);
        folder.write("bert/modules.json", modules.to_string());
        folder.assert_refuses(EMBED, message);
    }
    for (key, value) in [
        ("default_prompt_name", json!("query")),
        ("truncate_dim", json!(4)),
    ] {
        let settings = json!({key: value}).to_string();
        folder.write("bert/config_sentence_transformers.json", settings);
        folder.assert_refuses(EMBED, &format!("`{key}` is {value}"));
    }
}

#[cfg(unix)]
#[test]
fn a_broken_link_is_not_taken_for_an_absent_file() {
    let (folder, _) = Folder::with_models();
    let path = folder.0.path().join("bert/modules.json");
    fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink("nowhere", path).unwrap();
    folder.assert_refuses(EMBED, "cannot read bert/modules.json");
}
