//! Writing files that a later run can trust: whole, versioned and checksummed.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::store::burn_pack::AtomicFile;
use serde::Serialize;
use serde_json::Value;

/// Replaces the file in one step, so that a program which is killed leaves the old or the new.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let write = || -> Result<()> {
        let (scratch, mut file) = AtomicFile::create(path)?;
        file.write_all(&serde_json::to_vec_pretty(value)?)?;
        file.sync_all()?;
        drop(file);
        Ok(scratch.commit()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Whether this is the name of a file that [`write_json`] or Burn was killed while writing. Such
/// a name ends in a process id and a count, as `run.json.412-0.tmp` does.
pub(crate) fn is_scratch_file(name: &str) -> bool {
    let numbers = || {
        name.strip_suffix(".tmp")?
            .rsplit_once('.')?
            .1
            .split_once('-')
    };
    numbers().is_some_and(|(id, count)| id.parse::<u32>().is_ok() && count.parse::<u64>().is_ok())
}

/// Removes the files of a folder whose names are `unwanted`.
pub(crate) fn remove_files(folder: &Path, unwanted: fn(&str) -> bool) -> Result<()> {
    for name in names_in(folder)?.iter().filter(|name| unwanted(name)) {
        fs::remove_file(folder.join(name))?;
    }
    Ok(())
}

pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    entries
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect()
}

/// The version that `saved` states, which must be from 1 to `newest`. Call it before reading any
/// other field, as those of an unknown version may differ.
pub fn format_version(saved: &Value, newest: u32) -> Result<u32> {
    let stated = &saved["format_version"];
    let known = (1..=newest).find(|version| stated == version);
    known.with_context(|| {
        format!("its format version is {stated}, and this program reads up to version {newest}")
    })
}

/// The CRC-32 of a file.
pub fn checksum(path: &Path) -> Result<u32> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(crc32fast::hash(&bytes))
}

/// Refuses a file whose [`checksum`] is not the one that it was saved with.
pub fn verify(path: &Path, saved_checksum: u32) -> Result<()> {
    ensure!(
        checksum(path)? == saved_checksum,
        "{} has the wrong checksum: it is damaged, or another file has taken its place",
        path.display()
    );
    Ok(())
}

/// 32-bit FNV-1a. Unlike the standard library's hasher, it is the same in every Rust release, so
/// saved files may depend on it.
pub fn stable_hash(bytes: impl IntoIterator<Item = u8>) -> u32 {
    const OFFSET_BASIS: u32 = 0x811c_9dc5;
    const PRIME: u32 = 0x0100_0193;
    bytes.into_iter().fold(OFFSET_BASIS, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(PRIME)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stable_hash_is_fnv_1a() {
        assert_eq!(stable_hash(*b""), 0x811c_9dc5);
        assert_eq!(stable_hash(*b"a"), 0xe40c_292c);
        assert_eq!(stable_hash(*b"foobar"), 0xbf9c_f968);
    }

    #[test]
    fn knows_burns_scratch_files_from_a_users() {
        let dir = tempfile::tempdir().unwrap();
        let (scratch, _file) = AtomicFile::create(&dir.path().join("model-1.bpk")).unwrap();
        let name = scratch.path().file_name().unwrap();
        assert!(is_scratch_file(name.to_str().unwrap()));
        assert!(!is_scratch_file("notes.tmp") && !is_scratch_file("notes.old-1.tmp"));
    }
}
