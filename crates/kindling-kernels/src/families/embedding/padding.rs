//! An id that stands for no lookup.

use cubecl::prelude::*;

use super::mode::BagMode;
use crate::launch::{KernelError, Launcher, Optional, OptionalExpand, TensorHandle, buffer};
use crate::primitives::prefix_sums::{Term, prefix_sums};

pub(super) struct Padding {
    id: Option<u32>,
    /// For a mean: how many ids before each position are not padding.
    kept: Option<TensorHandle>,
}

impl Padding {
    pub fn new(
        launcher: &Launcher,
        ids: &TensorHandle,
        id: Option<usize>,
        mode: BagMode,
    ) -> Result<Self, KernelError> {
        // An id that 32 bits cannot hold matches none.
        let id = id.and_then(|id| u32::try_from(id).ok());
        let count = ids.shape().num_elements();
        let kept = id
            .filter(|_| mode == BagMode::Mean && count > 0)
            .map(|id| prefix_sums(launcher, ids, Term::OtherThan(id), count))
            .transpose()?;
        Ok(Self { id, kept })
    }

    pub fn arg(&self) -> PaddingArgsLaunch {
        PaddingArgsLaunch::new(self.kept.as_ref().map(buffer), self.id)
    }
}

/// A [`Padding`] on the device. A model has one id for it, so kernels are compiled for that.
#[derive(CubeType, CubeLaunch)]
pub(super) struct PaddingArgs {
    kept: Optional<Box<[u32]>>,
    #[cube(comptime)]
    id: Option<u32>,
}

#[cube]
impl PaddingArgs {
    pub fn is(&self, id: usize) -> bool {
        if comptime!(self.id.is_some()) {
            id == comptime!(self.id.unwrap() as usize)
        } else {
            false.runtime()
        }
    }

    /// How many of the ids before `position` count towards a mean.
    pub fn kept_before(&self, position: usize) -> usize {
        #[comptime]
        match &self.kept {
            Optional::Some(kept) => kept[position] as usize,
            Optional::None => position,
        }
    }
}
