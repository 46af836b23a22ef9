//! The ways of taking a step: in half precision, captured, and with an all-reduce.

use std::io::{Write, stderr};

use super::{Folder, IN_ONE_BATCH, QUICKLY, TRAIN_TAGGER, assert_near};

const CHANT: &str = "min_gru --text chant.txt --width 16 --epochs 8 --batch-size 128 --length 4";

fn folder_with_text() -> Folder {
    let folder = Folder::new();
    folder.write("chant.txt", "abacadae\n".repeat(200));
    folder
}

#[test]
fn the_models_learn_in_half_precision() {
    for precision in ["bf16", "f16"] {
        let (folder, flag) = (folder_with_text(), format!("--precision {precision}"));
        assert_eq!(
            folder.accuracy_of(&format!("{TRAIN_TAGGER} {QUICKLY} {flag}")),
            100.0
        );
        let score = format!("tagger --eval data.conllu --device flex {flag}");
        assert_eq!(folder.accuracy_of(&score), 100.0);
        for (program, least) in [("digits --model conv --epochs 2", 90.0), (CHANT, 90.0)] {
            let accuracy = folder.accuracy_of(&format!("{program} --device flex {flag}"));
            assert!(accuracy > least, "{program} {flag}: {accuracy}");
        }
    }
}

/// The loss scale and the seeds of the dropout must go on from where they were.
#[test]
fn a_resumed_run_in_f16_with_dropout_ends_with_the_same_weights() {
    let folder = Folder::new();
    let train = format!("{TRAIN_TAGGER} --device flex --epochs 4 --batch-size 4 --precision f16");
    let [_, stderr] = folder.outputs_of(&train);
    let scale = stderr
        .lines()
        .find(|line| line.starts_with("loss scale: "))
        .unwrap();
    assert!(!scale.contains("after 0 skipped"), "{scale}");
    let uninterrupted = folder.read("runs/tagger/tagger.bpk");

    folder.interrupt_last_save("runs/tagger", 4);
    let [_, stderr] = folder.outputs_of(&format!("{train} --resume"));
    assert!(
        stderr.contains("resuming after epoch 3") && stderr.contains(scale),
        "{stderr}"
    );
    assert!(folder.read("runs/tagger/tagger.bpk") == uninterrupted);
}

/// The standard error of the run with `--capture`.
fn assert_capture_changes_no_weight(train: &str) -> String {
    let folder = folder_with_text();
    let [(plain, _), (captured, stderr)] = ["", "--capture"].map(|flag| {
        let [_, stderr] = folder.outputs_of(&format!("{train} --epochs 2 --run-dir run {flag}"));
        (folder.weights("run/checkpoint/model-2.bpk"), stderr)
    });
    assert_near(&captured, &plain, 1e-3);
    stderr
}

#[test]
fn spare_rows_change_no_weight() {
    for program in [
        &format!("{TRAIN_TAGGER} --batch-size 5 --learning-rate 0.002"),
        "intent --train data.csv --eval data.csv --batch-size 6 --learning-rate 0.002",
        "min_gru --text chant.txt --width 8 --batch-size 500 --dropout 0.1 --length 1",
    ] {
        let stderr = assert_capture_changes_no_weight(&format!("{program} --device flex"));
        assert!(
            stderr.contains("steps: uncaptured, because only a CubeCL"),
            "{stderr}"
        );
    }
}

/// On the best device present, or the one that `BURN_DEVICE` names.
#[test]
fn replayed_steps_learn_what_plain_ones_do() {
    let stderr = assert_capture_changes_no_weight("digits --batch-size 6000 --dropout 0.1");
    let has_graphs = ["device: cuda", "device: wgpu"]
        .iter()
        .any(|name| stderr.contains(name));
    let status = if has_graphs {
        "steps: captured"
    } else {
        "steps: uncaptured"
    };
    assert!(stderr.contains(status), "{stderr}");
}

#[test]
fn ddp_with_a_world_of_one_learns_what_a_plain_run_does() {
    let folder = Folder::new();
    // The two optimizers differ in the last bit, which rounding to TF32 would magnify.
    let train = format!("{TRAIN_TAGGER} {IN_ONE_BATCH} --devices cuda:0 --no-tf32");
    let weights = || folder.weights("runs/tagger/tagger.bpk");
    let ddp = folder.run(&format!("{train} --strategy ddp"));
    let said = String::from_utf8_lossy(&ddp.stderr);
    let lacks = ["has no cuda", "needs an all-reduce"];
    if lacks.iter().any(|cause| said.contains(cause)) {
        // Past the test runner's capture, so that it is always seen.
        let note = "note: there is no CUDA device with NCCL, so --strategy ddp is not tested\n";
        return stderr().write_all(note.as_bytes()).unwrap();
    }
    assert!(ddp.status.success(), "{said}");
    let reduced = weights();

    // The same loop and optimizer, with no all-reduce.
    folder.stdout_of(&format!("{train} --strategy sharded"));
    assert!(reduced == weights());
    folder.stdout_of(&train);
    assert_near(&reduced, &weights(), 1e-4);
}

#[test]
fn steps_that_cannot_be_taken_get_a_message() {
    let folder = Folder::new();
    for (command_line, message) in [
        (
            "digits --model conv --device flex --capture",
            "--capture needs a model of packed",
        ),
        (
            "digits --devices flex,flex --capture",
            "--capture needs one device",
        ),
        (
            "digits --devices flex,flex --precision f16",
            "--precision f16 scales the loss",
        ),
    ] {
        folder.assert_refuses(command_line, message);
    }
    assert!(!folder.0.path().join("runs").exists());
}
