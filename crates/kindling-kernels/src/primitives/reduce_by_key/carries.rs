//! The workspace that the first kernel leaves for the fix-up.

use cubecl::prelude::*;

use super::partial::Partial;
use super::results::Outputs;
use crate::launch::{Launcher, TensorHandle, buffer, scratch};
use crate::primitives::types::{Acc, Width};

/// Two partial rows for each tile. Its *head* continues a run from an earlier tile, and is neutral
/// if there is none. Its *tail* starts a run that goes on into the next, and is unset if none does.
pub(super) struct CarryBuffers {
    pub values: TensorHandle,
    origins: Option<TensorHandle>,
    breadth: usize,
}

impl CarryBuffers {
    pub fn new(launcher: &Launcher, tiles: usize, out: &Outputs) -> Self {
        let shape = [tiles, 2, out.breadth * out.vectors.width];
        let [_, wide] = out.types();
        Self {
            values: scratch(launcher, &shape, wide),
            origins: out
                .pooling
                .has_winner()
                .then(|| scratch(launcher, &shape, u32::elem_type_native())),
            breadth: out.breadth,
        }
    }

    pub fn arg(&self) -> CarriesLaunch {
        let origins = self.origins.as_ref().map(buffer);
        CarriesLaunch::new(buffer(&self.values), origins.into(), self.breadth)
    }
}

/// [`CarryBuffers`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Carries {
    values: Box<[Vector<Acc, Width>]>,
    origins: ComptimeOption<Box<[Vector<u32, Width>]>>,
    breadth: usize,
}

#[cube]
impl Carries {
    pub fn set_head(&mut self, tile: usize, vector: usize, partial: &Partial) {
        self.set(2 * tile, vector, partial);
    }

    pub fn set_tail(&mut self, tile: usize, vector: usize, partial: &Partial) {
        self.set(2 * tile + 1, vector, partial);
    }

    pub fn head(&self, tile: usize, vector: usize) -> Partial {
        self.get(2 * tile, vector)
    }

    pub fn tail(&self, tile: usize, vector: usize) -> Partial {
        self.get(2 * tile + 1, vector)
    }

    fn set(&mut self, row: usize, vector: usize, partial: &Partial) {
        let place = row * self.breadth + vector;
        self.values[place] = partial.values;
        #[comptime]
        if let ComptimeOption::Some(origins) = &mut self.origins {
            origins[place] = partial.origins;
        }
    }

    fn get(&self, row: usize, vector: usize) -> Partial {
        let place = row * self.breadth + vector;
        let mut partial = Partial::of(self.values[place], 0usize);
        #[comptime]
        if let ComptimeOption::Some(origins) = &self.origins {
            partial.origins = origins[place];
        }
        partial
    }
}
