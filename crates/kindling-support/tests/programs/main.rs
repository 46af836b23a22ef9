//! Runs the examples as a user does. `cargo test` builds them before it runs this.

mod byte_lm;
mod graph;
#[cfg(unix)]
mod pipes;
mod pretrained;
mod resume;
mod steps;

use std::process::{Command, Output};
use std::{env, fs, thread};

use burn::store::burn_pack::Reader;
use serde_json::{Value, json};
use tempfile::TempDir;

const SENTENCES: [&str; 4] = [
    "the/DET dog/NOUN barks/VERB ./PUNCT",
    "dogs/NOUN bark/VERB",
    "the/DET bark/NOUN falls/VERB ./PUNCT",
    "go/VERB",
];

const INTENTS: &str = "text,label\nWhere is my card?,card\nMy card is lost,card\n\
                       Send money abroad,transfer\n\"Money, please\",transfer\n";

/// Flex, because tuning kernels for the text models takes minutes on a software adapter.
const QUICKLY: &str = "--device flex --epochs 12 --batch-size 8 --learning-rate 0.002 --dropout 0";
const TRAIN_TAGGER: &str = "tagger --train data.conllu --eval data.conllu";

const TAGGER_DESCRIPTION: &str = include_str!("fixtures/tagger.json");

/// A working folder with the data files in it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("data.conllu", SENTENCES.map(conllu).concat());
        folder.write("data.csv", INTENTS);
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn command(&self, command_line: &str) -> Command {
        let mut words = command_line.split_whitespace();
        let this_test = env::current_exe().unwrap();
        let examples = this_test.ancestors().nth(2).unwrap().join("examples");
        let mut command = Command::new(examples.join(words.next().unwrap()));
        command
            .args(words)
            .current_dir(self.0.path())
            // CubeCL's cache can panic when processes share it.
            .env("CUBECL_ENVIRONMENT", thread::current().name().unwrap())
            // As in a container, where there is no login session.
            .env_remove("XDG_RUNTIME_DIR");
        command
    }

    fn run(&self, command_line: &str) -> Output {
        self.command(command_line)
            .output()
            .expect("the examples are built; `cargo build --examples` does that")
    }

    /// The standard output and error of a run that must succeed.
    fn outputs_of(&self, command_line: &str) -> [String; 2] {
        let output = self.run(command_line);
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert!(output.status.success(), "{command_line}:\n{stderr}");
        assert!(!stderr.contains("XDG_RUNTIME_DIR"), "{stderr}");
        [stdout, stderr]
    }

    fn stdout_of(&self, command_line: &str) -> String {
        let [stdout, _] = self.outputs_of(command_line);
        stdout
    }

    fn accuracy_of(&self, command_line: &str) -> f64 {
        let stdout = self.stdout_of(command_line);
        let figure = stdout.lines().last().unwrap().strip_prefix("accuracy: ");
        figure.unwrap().parse().unwrap()
    }

    /// The loss on the first batch of the evaluation data, after each epoch.
    fn losses(&self, run: &str, epochs: usize) -> Vec<f64> {
        let log = |epoch| self.read(&format!("{run}/valid/epoch-{epoch}/Loss.log"));
        let first_figure = |log: Vec<u8>| -> f64 {
            let log = String::from_utf8(log).unwrap();
            log.split([',', '\n']).next().unwrap().parse().unwrap()
        };
        Vec::from_iter((1..=epochs).map(log).map(first_figure))
    }

    /// The values in a model's file, end to end.
    fn weights(&self, name: &str) -> Vec<f32> {
        let reader = Reader::from_file(self.0.path().join(name));
        let tensors = reader.unwrap().into_tensors().unwrap().into_iter();
        let bytes =
            Vec::from_iter(tensors.flat_map(|tensor| tensor.into_bytes().unwrap().to_vec()));
        Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes))
    }

    fn assert_refuses(&self, command_line: &str, message: &str) {
        let output = self.run(command_line);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{command_line}:\n{stderr}");
        assert!(stderr.contains(message), "{command_line}:\n{stderr}");
    }
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        let is_near = (found - expected).abs() < tolerance;
        assert!(is_near, "weight {index} is {found}, not {expected}");
    }
}

fn conllu(sentence: &str) -> String {
    let line = |(id, token): (usize, &str)| {
        let (word, tag) = token.split_once('/').unwrap();
        format!("{id}\t{word}\t_\t{tag}\t_\t_\t_\t_\t_\t_\n")
    };
    (1..).zip(sentence.split(' ')).map(line).collect::<String>() + "\n"
}

/// On the best device present, or the one that `BURN_DEVICE` names: so through the kernels.
#[test]
fn digits_converges() {
    let accuracy = Folder::new().accuracy_of("digits");
    assert!(accuracy > 92.0, "{accuracy}");
}

#[test]
fn digits_conv_reaches_97_percent() {
    let accuracy = Folder::new().accuracy_of("digits --model conv --device flex");
    assert!(accuracy >= 97.0, "{accuracy}");
}

#[test]
fn cross_backend_agrees_with_the_reference() {
    let stdout = Folder::new().stdout_of("cross_backend --devices flex");
    let rows = stdout.lines().filter(|line| line.contains(" flex "));
    let verdict = format!("all {} ops agree with the reference\n", rows.count());
    assert!(stdout.ends_with(&verdict), "{stdout}");
    assert!(!stdout.contains("stock exceeds"), "{stdout}");
}

/// Rounding to f32 is a mismatch when no error is allowed.
#[test]
fn cross_backend_fails_on_a_mismatch() {
    let command_line = "cross_backend --devices flex --tolerance 0";
    Folder::new().assert_refuses(command_line, "rows exceed the tolerance");
}

#[test]
fn intent_learns_its_training_data() {
    let command_line = format!("intent --train data.csv --eval data.csv {QUICKLY}");
    assert_eq!(Folder::new().accuracy_of(&command_line), 100.0);
}

#[test]
fn labels_that_look_alike_draw_a_warning() {
    let folder = Folder::new();
    folder.write("data.csv", format!("{INTENTS}A new card,Card.\n"));
    let [_, stderr] =
        folder.outputs_of("intent --train data.csv --eval data.csv --device flex --epochs 1");
    assert!(
        stderr.contains(r#"["Card.", "card"] differ only"#),
        "{stderr}"
    );
}

#[test]
fn a_saved_tagger_tags_new_text() {
    for activation in ["maxout", "mish"] {
        let folder = Folder::new();
        let train = format!("{TRAIN_TAGGER} {QUICKLY} --activation {activation}");
        assert_eq!(folder.accuracy_of(&train), 100.0);
        let score = "tagger --eval data.conllu --device flex";
        assert_eq!(folder.accuracy_of(score), 100.0);

        folder.write("new.txt", "dogs bark\nthe bark falls.\n");
        let tagged = folder.stdout_of("tagger --tag new.txt --device flex");
        assert_eq!(tagged, conllu(SENTENCES[1]) + &conllu(SENTENCES[2]));
    }
}

/// The fixture is a small tagger of format version 1 that has learnt `SENTENCES`. Never remake it.
#[test]
fn a_tagger_of_the_first_format_loads() {
    let folder = Folder::new();
    folder.write("tagger.json", TAGGER_DESCRIPTION);
    folder.write("tagger.bpk", include_bytes!("fixtures/tagger.bpk"));
    let score = "tagger --eval data.conllu --device flex --run-dir .";
    assert_eq!(folder.accuracy_of(score), 100.0);
}

/// Chance is 12.5.
#[test]
fn min_gru_recalls_a_distant_key() {
    let accuracy = Folder::new().accuracy_of("min_gru --device flex --epochs 2");
    assert!(accuracy > 95.0, "{accuracy}");
}

/// What follows an `a` depends on the characters before it, so the state must be carried.
#[test]
fn min_gru_continues_a_text_step_by_step() {
    let folder = Folder::new();
    folder.write("chant.txt", "abaçadé\r\n".repeat(200));
    let train = "min_gru --text chant.txt --device flex --width 16 --epochs 8 --batch-size 128";
    let sample = format!("{train} --prompt aba --length 12 --temperature 0");
    let stdout = folder.stdout_of(&sample);
    assert!(stdout.starts_with("abaçadé\nabaçadé\naccuracy"), "{stdout}");

    assert_eq!(folder.stdout_of(&format!("{sample} --resume")), stdout);
    folder.assert_refuses(&format!("{train} --prompt z"), "'z' is not in the text");
}

/// One batch of all four sentences, so that each of two devices gets some.
const IN_ONE_BATCH: &str = "--epochs 6 --batch-size 16 --learning-rate 0.001 --dropout 0";

#[test]
fn two_devices_learn_what_one_does_and_resume() {
    let folder = Folder::new();
    let train = format!("{TRAIN_TAGGER} {IN_ONE_BATCH}");
    let losses = || folder.losses("runs/tagger", 6);
    folder.stdout_of(&format!("{train} --device flex"));
    let expected = losses();
    assert!(expected[5] < expected[0], "{expected:?}");
    let assert_same_losses = |context: &str| {
        let found = losses();
        let agree = found
            .iter()
            .zip(&expected)
            .all(|(a, b)| (a - b).abs() < 1e-4);
        assert!(agree, "{context}: {found:?}, not {expected:?}");
    };

    for strategy in ["main", "sharded"] {
        let split = format!("{train} --devices flex,flex --strategy {strategy}");
        folder.stdout_of(&split);
        assert_same_losses(strategy);

        folder.interrupt_last_save("runs/tagger", 6);
        fs::remove_dir_all(folder.0.path().join("runs/tagger/valid/epoch-6")).unwrap();
        let [_, stderr] = folder.outputs_of(&format!("{split} --resume"));
        assert!(stderr.contains("resuming after epoch 5"), "{stderr}");
        assert_same_losses("resumed");
    }
}

#[test]
fn devices_that_cannot_train_get_a_message() {
    let folder = Folder::new();
    for (flags, message) in [
        ("flex,wgpu:200", "this machine has no wgpu:200"),
        (
            "flex,flex --strategy ddp",
            "needs an all-reduce, and flex has none",
        ),
        (
            "flex,flex --batch-size 2",
            "fewer sequences (1) than there are devices (2)",
        ),
    ] {
        folder.assert_refuses(&format!("{TRAIN_TAGGER} --devices {flags}"), message);
    }
    folder.assert_refuses("digits --device flex --strategy ddp", "needs an all-reduce");
    assert!(!folder.0.path().join("runs").exists());
}

#[test]
fn a_tagger_description_that_fits_no_tagger_gets_a_message() {
    let folder = Folder::new();
    let score = "tagger --eval data.conllu --device flex --run-dir .";
    for (key, value, message) in [
        (
            "activation",
            json!({"Maxout": {"pieces": 0}}),
            "`pieces` must be from 1",
        ),
        ("table_rows", json!(0), "`table_rows` must be from 1"),
        (
            "table_rows",
            json!(1u64 << 31),
            "`table_rows` must be from 1",
        ),
        ("feature_width", json!(0), "`feature_width` must be from 1"),
        ("width", json!(0), "`width` must be from 1"),
        ("width", json!(30_000), "`width` must be at most 21845"),
        ("depth", json!(0), "`depth` must be from 1"),
        ("pooling", json!(["Max"]), "`pooling` must be empty"),
    ] {
        let mut description: Value = serde_json::from_str(TAGGER_DESCRIPTION).unwrap();
        description["model"][key] = value;
        folder.write("tagger.json", description.to_string());
        folder.assert_refuses(score, message);
    }
}

#[test]
fn a_saved_tagger_takes_no_training_flags() {
    for task in ["--eval", "--tag"] {
        for (flag, value) in [
            ("--activation", "mish"),
            ("--epochs", "3"),
            ("--resume", ""),
            ("--capture", ""),
        ] {
            let output =
                Folder::new().run(format!("tagger {task} data.conllu {flag} {value}").trim());
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(2), "{stderr}");
            assert!(stderr.contains(flag), "{stderr}");
        }
    }
}

#[test]
fn mistakes_get_a_message() {
    let folder = Folder::new();
    let score = "tagger --eval data.conllu --device flex";
    folder.assert_refuses("tagger --eval absent", "cannot read absent");
    folder.assert_refuses("tagger --eval data.csv", "data.csv:1: expected 10");
    folder.assert_refuses("digits --device flex --resume", "holds no run to resume");
    folder.assert_refuses("min_gru --text data.csv", "at least 257 characters");
    folder.assert_refuses(score, "holds no saved tagger");
    folder.assert_refuses("graph --nodes - --edges -", "only one file can be -");
    folder.write("long.txt", "a".repeat(70_000));
    for reader in [
        "tagger --eval",
        "tagger --tag",
        "intent --eval - --train",
        "graph --edges - --nodes",
    ] {
        folder.assert_refuses(
            &format!("{reader} long.txt"),
            "long.txt:1: longer than the limit",
        );
    }
    for size in ["--width", "--depth"] {
        let output = folder.run(&format!("min_gru --text data.csv {size} 4000000000"));
        assert_eq!(output.status.code(), Some(2), "{size}");
    }

    folder.write("tagger.json", r#"{"format_version": 0}"#);
    folder.assert_refuses(&format!("{score} --run-dir ."), "its format version is 0");
}
