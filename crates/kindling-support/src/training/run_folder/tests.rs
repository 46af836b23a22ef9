use serde_json::json;
use tempfile::TempDir;

use super::*;

fn settings(epochs: usize) -> Settings {
    serde_json::from_value(json!({"epochs": epochs})).unwrap()
}

/// Writes a part's file, as a save does before it tells the folder.
fn write(folder: &RunFolder, part: &str, epoch: usize) {
    let contents = format!("the {part} of epoch {epoch}");
    fs::write(folder.checkpoints.path(part, epoch), contents).unwrap();
}

fn save(folder: &RunFolder, parts: &[&str], epoch: usize) {
    for part in parts {
        write(folder, part, epoch);
        folder.list_saved(part, epoch).unwrap();
    }
}

/// A run of 20 epochs that has finished `epochs` of them.
fn run_after(epochs: usize) -> (TempDir, RunFolder) {
    let dir = TempDir::new().unwrap();
    let folder = RunFolder::start_afresh(dir.path(), settings(20)).unwrap();
    (1..=epochs).for_each(|epoch| save(&folder, &PARTS, epoch));
    (dir, folder)
}

fn resume(dir: &TempDir) -> Result<usize, String> {
    let folder = RunFolder::resume(dir.path(), settings(20));
    let folder = folder.map_err(|error| format!("{error:#}"))?;
    Ok(folder.epochs_done())
}

fn starts_afresh(dir: &TempDir) -> bool {
    RunFolder::start_afresh(dir.path(), settings(20)).is_ok()
}

#[test]
fn resumes_from_the_last_checkpoint_of_the_latest_run() {
    let (dir, folder) = run_after(10);
    assert_eq!(folder.checkpoints.epochs(), [9, 10].into());
    assert_eq!(resume(&dir), Ok(10));
    assert!(starts_afresh(&dir));
    assert_eq!(resume(&dir), Ok(0));
}

#[test]
fn a_save_that_is_killed_at_any_point_resumes_and_leaves_no_scratch_file() {
    for (epochs, parts_saved) in [0, 1, 3].into_iter().flat_map(|e| [(e, 0), (e, 1), (e, 2)]) {
        let (dir, folder) = run_after(epochs);
        save(&folder, &PARTS[..parts_saved], epochs + 1);
        let scratch = ["checkpoint/optim-4.bpk.77-5.tmp", "run.json.77-6.tmp"];
        let scratch = scratch.map(|name| dir.path().join(name));
        scratch.iter().for_each(|path| fs::write(path, "").unwrap());
        assert_eq!(resume(&dir), Ok(epochs));
        assert!(!scratch.iter().any(|path| path.exists()));

        write(&folder, PARTS[parts_saved], epochs + 1);
        assert_eq!(resume(&dir), Ok(epochs));
    }
}

#[test]
fn any_change_to_any_part_is_refused_by_name() {
    let (dir, folder) = run_after(3);
    let read = |part, epoch| fs::read(folder.checkpoints.path(part, epoch)).unwrap();
    let manifest = fs::read(dir.path().join(MANIFEST_FILE)).unwrap();
    for (part, other) in PARTS.into_iter().zip(["optim", "model", "optim"]) {
        let (path, sound) = (folder.checkpoints.path(part, 3), read(part, 3));
        let truncated = sound[..sound.len() - 4].to_vec();
        let zero_tailed = [&truncated[..], &[0; 4]].concat();
        for damaged in [truncated, zero_tailed, read(other, 3), read(part, 2)] {
            fs::write(&path, damaged).unwrap();
            let error = resume(&dir).unwrap_err();
            let expected = format!("{part}-3.bpk has the wrong checksum");
            assert!(error.contains(&expected), "{error}");
        }
        fs::remove_file(&path).unwrap();
        let error = resume(&dir).unwrap_err();
        assert!(
            error.contains(&format!("{part}-3.bpk is missing")),
            "{error}"
        );
        fs::write(&path, sound).unwrap();
    }
    assert_eq!(fs::read(dir.path().join(MANIFEST_FILE)).unwrap(), manifest);
    assert_eq!(resume(&dir), Ok(3));
}

#[test]
fn removing_a_whole_checkpoint_goes_back_but_never_to_the_start() {
    let (dir, folder) = run_after(3);
    let remove = |epoch| PARTS.map(|part| fs::remove_file(folder.checkpoints.path(part, epoch)));
    assert!(remove(3).iter().all(Result::is_ok));
    assert_eq!(resume(&dir), Ok(2));
    write(&folder, "model", 3);
    assert_eq!(resume(&dir), Ok(2));
    assert!(remove(2).iter().all(Result::is_ok));
    let error = resume(&dir).unwrap_err();
    assert!(error.contains("model-2.bpk is missing"), "{error}");
}

#[test]
fn resuming_with_other_settings_names_the_difference() {
    let (dir, _) = run_after(0);
    let error = RunFolder::resume(dir.path(), settings(30)).err().unwrap();
    let cause = error.root_cause().to_string();
    assert_eq!(cause, "its epochs was 20, and is now 30");
}

#[test]
fn a_run_of_a_later_version_can_be_replaced_but_not_resumed() {
    let (dir, _) = run_after(0);
    let later = json!({"format_version": 4, RUN_KEY: {}});
    fs::write(dir.path().join(MANIFEST_FILE), later.to_string()).unwrap();
    let error = resume(&dir).unwrap_err();
    assert!(error.contains("its format version is 4"), "{error}");
    assert!(starts_afresh(&dir));
}

#[test]
fn a_manifest_that_is_cut_short_can_be_replaced_but_not_resumed() {
    for manifest in ["", "\n", "\0\0\0", "{\n  \"format_ver", "{\n  \0\0"] {
        let (dir, _) = run_after(2);
        fs::create_dir_all(dir.path().join("train/epoch-1")).unwrap();
        fs::write(dir.path().join(MANIFEST_FILE), manifest).unwrap();
        let error = resume(&dir).unwrap_err();
        assert!(error.contains(MANIFEST_FILE), "{error}");
        assert!(starts_afresh(&dir), "{manifest:?}");
    }
}

#[test]
fn a_run_that_was_killed_before_its_first_manifest_does_not_block_the_next() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("run.json.77-0.tmp"), "{").unwrap();
    assert!(starts_afresh(&dir));
    assert!(!dir.path().join("run.json.77-0.tmp").exists());
}

#[test]
fn leaves_a_folder_of_other_files_alone() {
    for manifest in [r#"{"format_version": 1}"#, ""] {
        let dir = TempDir::new().unwrap();
        fs::create_dir_all(dir.path().join("train/cats")).unwrap();
        fs::write(dir.path().join(MANIFEST_FILE), manifest).unwrap();
        assert!(!starts_afresh(&dir));
        assert!(dir.path().join("train/cats").exists());
    }
}

#[cfg(unix)]
#[test]
fn a_folder_serves_one_run_at_a_time() {
    let dir = TempDir::new().unwrap();
    let claim = |resumes| RunFolder::claim(dir.path(), resumes, settings(20));
    let running = claim(false).unwrap();
    save(&running, &PARTS, 1);
    for resumes in [false, true] {
        let error = claim(resumes).err().unwrap().to_string();
        assert!(error.starts_with("another run is using"), "{error}");
    }
    drop(running);
    assert_eq!(claim(true).unwrap().epochs_done(), 1);
}
