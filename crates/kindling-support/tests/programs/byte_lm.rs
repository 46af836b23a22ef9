//! The example `byte_lm`.

use super::Folder;

const TINY: &str = "byte_lm --train text.txt --device flex --width 16 --depth 1 --heads 2 \
                    --batch-size 64 --learning-rate 0.02";

/// What follows the hyphen depends on the byte before it, which a bigram cannot see.
fn with_pairs() -> Folder {
    let folder = Folder::new();
    folder.write("text.txt", "a-b\n\nc-é\n\n".repeat(40));
    folder
}

fn figure(stdout: &str, name: &str) -> f64 {
    let figure = stdout.lines().find_map(|line| line.strip_prefix(name));
    figure.unwrap().parse().unwrap()
}

#[test]
fn every_mixer_beats_the_bigram_and_generates_from_its_state() {
    let folder = with_pairs();
    for mixer in ["mamba", "mamba2", "delta", "gru", "attention"] {
        let train = format!("{TINY} --mixer {mixer} --epochs 12 --dropout 0 --temperature 0");
        let stdout = folder.stdout_of(&format!("{train} --prompt a"));
        assert!(stdout.starts_with("a-b\nbytes: 36\n"), "{mixer}: {stdout}");
        // Each of the 8 documents takes one bit at best, and two for a bigram.
        let bits = figure(&stdout, "bits per byte: ") * 36.0;
        assert!((8.0..12.0).contains(&bits), "{mixer}: {stdout}");

        let stdout = folder.stdout_of(&format!("{train} --prompt c --resume"));
        assert!(stdout.starts_with("c-é\n"), "{mixer}: {stdout}");
    }
}

#[test]
fn the_bigram_gives_bytes_that_it_has_not_seen_a_share() {
    let folder = Folder::new();
    folder.write("text.txt", "aa");
    folder.write("eval.txt", "ab");
    let stdout = folder.stdout_of(&format!("{TINY} --eval eval.txt --epochs 1 --length 0"));
    let unigram = |count: f64| (count + 2.0 / 256.0) / 5.0;
    let chances = [
        (1.0 + unigram(2.0)) / 2.0,
        2.0 * unigram(0.0) / 4.0,
        unigram(1.0),
    ];
    let expected = -chances.iter().product::<f64>().log2() / 3.0;
    let found = figure(&stdout, "bigram bits per byte: ");
    assert!((found - expected).abs() < 1e-4, "{found}, not {expected}");
}

#[test]
fn a_tenth_of_the_bytes_is_held_out_however_short_the_last_document() {
    let folder = Folder::new();
    folder.write("text.txt", "abcdefghi\n\n".repeat(5) + "z");
    let stdout = folder.stdout_of(&format!("{TINY} --epochs 1 --length 0"));
    assert_eq!(figure(&stdout, "bytes: "), 12.0);
}

#[test]
fn a_sample_holds_no_command_for_the_terminal() {
    let stdout = with_pairs().stdout_of(&format!("{TINY} --epochs 1 --length 0 --prompt a\x1b[2J"));
    assert!(stdout.starts_with("a\u{fffd}[2J\n"), "{stdout:?}");
}

#[test]
fn a_resumed_byte_model_ends_with_the_same_weights_and_output() {
    let folder = with_pairs();
    let train = format!("{TINY} --mixer delta --epochs 2 --checkpoint-every 5");
    let weights = || folder.weights("runs/byte_lm/checkpoint/model-3.bpk");
    let unbroken = (folder.stdout_of(&train), weights());
    assert!(unbroken == (folder.stdout_of(&train), weights()));

    folder.interrupt_last_save("runs/byte_lm", 3);
    let resume = format!("{train} --resume");
    let [stdout, stderr] = folder.outputs_of(&resume);
    assert!(stderr.contains("resuming after step 10"), "{stderr}");
    assert!(unbroken == (stdout, weights()));
    folder.assert_refuses(
        &resume.replace("delta", "gru"),
        r#"its mixer was "delta", and is now "gru""#,
    );
}

#[test]
fn a_run_in_f16_says_how_many_steps_overflowed() {
    let [_, stderr] = with_pairs().outputs_of(&format!("{TINY} --epochs 1 --precision f16"));
    assert!(stderr.contains("skipped steps"), "{stderr}");
}

#[test]
fn mistakes_with_byte_lm_get_a_message() {
    let folder = with_pairs();
    folder.assert_refuses(
        &TINY.replace("heads 2", "heads 3"),
        "--width (16) divided by --heads (3)",
    );
    folder.assert_refuses(&format!("{TINY} --strategy sharded"), "no --strategy");
    folder.assert_refuses(&format!("{TINY} --eval no.txt"), "cannot read no.txt");
    folder.write("text.txt", "one\ndocument\n");
    folder.assert_refuses(TINY, "text.txt: has one short document");
    folder.write("text.txt", " \n");
    folder.assert_refuses(TINY, "text.txt: has no text");
}
