//! Saving burn-train's checkpoints through a [`RunFolder`].

use std::sync::Arc;

use burn::train::checkpoint::{Checkpoint, Checkpointer, CheckpointerError};

use super::run_folder::RunFolder;

/// Saves and restores one part of each checkpoint.
pub struct PartCheckpointer {
    pub folder: Arc<RunFolder>,
    pub part: &'static str,
}

impl<R: Checkpoint> Checkpointer<R> for PartCheckpointer {
    fn save(&self, epoch: usize, record: R) -> Result<(), CheckpointerError> {
        record.save(self.folder.checkpoints.path(self.part, epoch))?;
        let listed = self.folder.list_saved(self.part, epoch);
        listed.map_err(|error| CheckpointerError::Unknown(format!("{error:#}")))
    }

    /// burn-train asks for this before it knows that the newer checkpoint is whole, so the folder
    /// removes old checkpoints itself.
    fn delete(&self, _epoch: usize) -> Result<(), CheckpointerError> {
        Ok(())
    }

    fn restore(&self, epoch: usize) -> Result<R, CheckpointerError> {
        R::load(self.folder.checkpoints.path(self.part, epoch))
    }
}
