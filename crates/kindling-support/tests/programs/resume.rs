//! Runs that are interrupted or damaged, and then resumed.

use std::fs;
use std::path::Path;

use super::{Folder, INTENTS, QUICKLY, TRAIN_TAGGER, assert_near};

/// The command with which release 0.1.0 made `fixtures/min_gru_run`. Never remake that folder.
const RELEASED_RUN: &str = "min_gru --text chant.txt --device flex --width 4 --depth 1 --epochs 3 \
                            --batch-size 128 --length 8 --run-dir run";

impl Folder {
    /// A folder with the released run in `run`.
    fn with_released_run() -> Self {
        let folder = Self::new();
        folder.write("chant.txt", "abracadabra\n".repeat(60));
        let fixture =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/fixtures/min_gru_run");
        fs::create_dir_all(folder.0.path().join("run/checkpoint")).unwrap();
        for name in ["run.json".into()]
            .into_iter()
            .chain(parts(2))
            .chain(parts(3))
        {
            folder.write(
                &format!("run/{name}"),
                fs::read(fixture.join(name)).unwrap(),
            );
        }
        folder
    }

    /// Leaves the run as if it was killed while it saved `epoch`, its last.
    pub fn interrupt_last_save(&self, run: &str, epoch: usize) {
        let path = format!("{run}/run.json");
        let mut manifest: serde_json::Value = serde_json::from_slice(&self.read(&path)).unwrap();
        let listed = manifest["checkpoints"].as_object_mut().unwrap();
        listed.remove(&epoch.to_string()).unwrap();
        self.write(&path, manifest.to_string());
        self.remove(&format!("{run}/checkpoint/optim-{epoch}.bpk"));
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.0.path().join(name)).unwrap();
    }
}

fn parts(epoch: usize) -> [String; 3] {
    ["model", "optim", "scheduler"].map(|part| format!("checkpoint/{part}-{epoch}.bpk"))
}

fn zero_tailed(mut file: Vec<u8>, zeros: usize) -> Vec<u8> {
    let start = file.len() - zeros;
    file[start..].fill(0);
    file
}

#[test]
fn a_resumed_run_ends_with_the_same_weights() {
    let folder = Folder::new();
    folder.stdout_of(&format!("{TRAIN_TAGGER} {QUICKLY}"));
    let uninterrupted = folder.read("runs/tagger/tagger.bpk");

    folder.write("runs/tagger/checkpoint/optim-12.bpk", "damaged");
    let resume = format!("{TRAIN_TAGGER} {QUICKLY} --resume");
    folder.assert_refuses(&resume, "optim-12.bpk has the wrong checksum");

    folder.interrupt_last_save("runs/tagger", 12);
    folder.remove("runs/tagger/tagger.bpk");
    let [_, stderr] = folder.outputs_of(&resume);
    assert!(stderr.contains("resuming after epoch 11"), "{stderr}");
    assert!(folder.read("runs/tagger/tagger.bpk") == uninterrupted);

    folder.write("runs/tagger/tagger.bpk", zero_tailed(uninterrupted, 8));
    let score = "tagger --eval data.conllu --device flex";
    folder.assert_refuses(score, "tagger.bpk has the wrong checksum");
}

/// Without its optimizer's state or its scheduler's, the last epoch would end with other weights.
#[test]
fn a_run_of_the_first_format_resumes_whole() {
    let folder = Folder::with_released_run();
    let weights = || folder.weights("run/checkpoint/model-3.bpk");
    let released = weights();
    folder.remove("run/checkpoint/optim-3.bpk");
    folder.remove("run/checkpoint/model-3.bpk");

    let resume = format!("{RELEASED_RUN} --resume");
    let [_, stderr] = folder.outputs_of(&resume);
    assert!(stderr.contains("resuming after epoch 2"), "{stderr}");
    assert_near(&weights(), &released, 1e-5);

    // From here on the run has checksums.
    folder.write(
        "run/checkpoint/model-3.bpk",
        folder.read("run/checkpoint/model-2.bpk"),
    );
    folder.assert_refuses(&resume, "model-3.bpk has the wrong checksum");
}

/// Version 2 has no precision, and its optimizer's state is that which `--strategy` still saves.
#[test]
fn a_run_of_the_second_format_resumes_in_f32() {
    let folder = Folder::new();
    let train = "digits --epochs 2";
    folder.stdout_of(&format!("{train} --devices flex --strategy sharded"));
    let weights = || folder.weights("runs/digits/checkpoint/model-2.bpk");
    let uninterrupted = weights();
    folder.interrupt_last_save("runs/digits", 2);
    let path = "runs/digits/run.json";
    let manifest = || serde_json::from_slice::<serde_json::Value>(&folder.read(path)).unwrap();
    let mut old = manifest();
    old["format_version"] = 2.into();
    old["kindling_run"]
        .as_object_mut()
        .unwrap()
        .remove("precision")
        .unwrap();
    folder.write(path, old.to_string());

    let resume = format!("{train} --device flex --resume");
    let message = r#"its precision was "f32", and is now "bf16""#;
    folder.assert_refuses(&format!("{resume} --precision bf16"), message);
    let [_, stderr] = folder.outputs_of(&resume);
    assert!(stderr.contains("resuming after epoch 1"), "{stderr}");
    assert_near(&weights(), &uninterrupted, 1e-5);
    assert_eq!(manifest()["format_version"], 3);
}

#[test]
fn a_run_of_the_first_format_is_checked_without_checksums() {
    let folder = Folder::with_released_run();
    let resume = format!("{RELEASED_RUN} --resume");
    folder.stdout_of(&RELEASED_RUN.replace("--run-dir run", "--run-dir other"));
    let path = |name| format!("run/checkpoint/{name}.bpk");
    let read = |name| folder.read(&path(name));
    let ends_in_zeros = "-3.bpk is damaged: it ends in zeros";
    for (name, contents, message) in [
        ("model-3", zero_tailed(read("model-3"), 4), ends_in_zeros),
        ("optim-3", zero_tailed(read("optim-3"), 4), ends_in_zeros),
        ("optim-3", zero_tailed(read("optim-3"), 2000), ends_in_zeros),
        (
            "optim-3",
            read("model-3"),
            "optim-3.bpk holds the part \"model\"",
        ),
        (
            "model-3",
            read("scheduler-3"),
            "model-3.bpk holds the part \"scheduler\"",
        ),
        (
            "model-3",
            read("model-3")[..900].to_vec(),
            "model-3.bpk is damaged",
        ),
        (
            "scheduler-3",
            read("scheduler-2"),
            "scheduler-3.bpk have not taken the same steps",
        ),
        (
            "model-3",
            folder.read("other/checkpoint/model-3.bpk"),
            "model-3.bpk are not of the same run",
        ),
    ] {
        let sound = read(name);
        folder.write(&path(name), contents);
        folder.assert_refuses(&resume, message);
        folder.write(&path(name), sound);
    }

    let model = read("model-3");
    folder.remove(&path("optim-2"));
    folder.remove(&path("optim-3"));
    folder.assert_refuses(&resume, "optim-3.bpk is missing");
    assert!(read("model-3") == model);
}

const TRAIN_INTENT: &str = "intent --train data.csv --eval more.csv --device flex --epochs 2";

#[test]
fn a_new_label_in_the_evaluation_data_does_not_block_a_run() {
    let folder = Folder::new();
    folder.write("more.csv", INTENTS);
    folder.stdout_of(TRAIN_INTENT);
    folder.interrupt_last_save("runs/intent", 2);

    folder.write("more.csv", "text,label\nHello,a_greeting\n");
    let [stdout, stderr] = folder.outputs_of(&format!("{TRAIN_INTENT} --resume"));
    assert!(stderr.contains("resuming after epoch 1"), "{stderr}");
    assert!(
        stderr.contains("\"a_greeting\" is not in the training data"),
        "{stderr}"
    );
    assert_eq!(stdout, "accuracy: 0.00\n");
}

/// The fixture is the `run.json` that release 0.1.0 wrote for these files. Never remake it.
#[test]
fn a_run_of_the_first_format_keeps_the_classes_of_its_evaluation_data() {
    let folder = Folder::new();
    folder.write("more.csv", "text,label\nHello,a_greeting\n");
    folder.write("run.json", include_str!("fixtures/intent_run.json"));
    folder.stdout_of(&format!("{TRAIN_INTENT} --run-dir . --resume"));
    let manifest = String::from_utf8(folder.read("run.json")).unwrap();
    assert!(manifest.contains("\"classes\": 3"), "{manifest}");
}
