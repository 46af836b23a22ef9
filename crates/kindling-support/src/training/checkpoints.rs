//! The checkpoint of an epoch: a file each for the model, the optimizer and the scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::inspection;
use crate::storage;

/// The files of a checkpoint, by the names that burn-train gives them.
pub const PARTS: [&str; 3] = ["model", "optim", "scheduler"];

/// The checksum of each part of a checkpoint.
pub type Checksums = BTreeMap<String, u32>;

/// The folder of a run's checkpoints.
pub struct Checkpoints {
    pub folder: PathBuf,
}

impl Checkpoints {
    pub fn path(&self, part: &str, epoch: usize) -> PathBuf {
        self.folder.join(format!("{part}-{epoch}.bpk"))
    }

    /// The epochs of which some part is there.
    pub fn epochs(&self) -> BTreeSet<usize> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let epochs = entries.filter_map(|entry| epoch_of(entry.file_name().to_str()?));
        epochs.collect()
    }

    /// Removes the checkpoints of the epochs before `epoch`.
    pub fn remove_before(&self, epoch: usize) -> Result<()> {
        for &old in self.epochs().range(..epoch) {
            for path in self.paths(old).iter().filter(|path| path.exists()) {
                fs::remove_file(path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        Ok(())
    }

    /// The newest of the `listed` epochs, once its files are known to be as they were saved. An
    /// epoch whose files are all gone is passed over, as that is how a user goes back by one.
    pub fn newest_listed(&self, listed: &BTreeMap<usize, Checksums>) -> Result<Option<usize>> {
        let present = self.epochs();
        let left = || listed.iter().filter(|(epoch, _)| present.contains(epoch));
        let Some((&epoch, checksums)) = left().next_back().or(listed.last_key_value()) else {
            return Ok(None);
        };
        let verify = |part: &str| {
            let saved = checksums.get(part);
            let saved = saved.with_context(|| format!("{part} {epoch} has no checksum"))?;
            storage::verify(&self.existing(part, epoch)?, *saved)
        };
        let verified = PARTS.into_iter().try_for_each(verify);
        self.or_advise(verified, epoch, left().count() > 1)?;
        Ok(Some(epoch))
    }

    /// The newest whole checkpoint of a run that kept no list, and its checksums as they are.
    /// Burn writes each file in one step, so a save that was killed only lacks files.
    pub fn newest_unlisted(&self) -> Result<Option<(usize, Checksums)>> {
        let present = self.epochs();
        let is_whole = |&&epoch: &&usize| self.paths(epoch).iter().all(|path| path.exists());
        let whole = || present.iter().filter(is_whole);
        let Some(&epoch) = whole().next_back().or(present.last()) else {
            return Ok(None);
        };
        let parts = PARTS.map(|part| inspection::Part::read(self.existing(part, epoch)?, part));
        let [model, optimizer, scheduler] = parts;
        let inspect = || inspection::ensure_of_one_checkpoint(&model?, &optimizer?, &scheduler?);
        self.or_advise(inspect(), epoch, whole().count() > 1)?;
        let checksum = |part: &str| Ok((part.into(), storage::checksum(&self.path(part, epoch))?));
        let checksums = PARTS.into_iter().map(checksum).collect::<Result<_>>()?;
        Ok(Some((epoch, checksums)))
    }

    fn or_advise(&self, checked: Result<()>, epoch: usize, has_earlier: bool) -> Result<()> {
        let Err(cause) = checked else { return Ok(()) };
        if has_earlier {
            let files = self.path("*", epoch);
            let files = files.display();
            bail!("{cause:#}; put the right file back, or remove {files} to go back one epoch");
        }
        bail!("{cause:#}; put the right file back, or leave out --resume to start again")
    }

    fn existing(&self, part: &str, epoch: usize) -> Result<PathBuf> {
        let path = self.path(part, epoch);
        ensure!(path.exists(), "{} is missing", path.display());
        Ok(path)
    }

    fn paths(&self, epoch: usize) -> [PathBuf; 3] {
        PARTS.map(|part| self.path(part, epoch))
    }
}

/// The epoch in the name of a checkpoint's file, such as `optim-12.bpk`.
pub fn epoch_of(file_name: &str) -> Option<usize> {
    let (part, epoch) = file_name.strip_suffix(".bpk")?.split_once('-')?;
    epoch.parse().ok().filter(|_| PARTS.contains(&part))
}
