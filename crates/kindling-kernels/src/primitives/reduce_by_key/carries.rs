//! The workspace that the first kernel leaves for the fix-up.

use cubecl::prelude::*;

use super::partial::Partial;
use super::results::Outputs;
use crate::launch::{Launcher, TensorHandle, buffer, scratch};
use crate::primitives::types::{Acc, Width};

/// Two partial rows for each tile. Its *head* continues a run from an earlier tile, and is neutral
/// if there is none. Its *tail* starts a run that goes on into the next, and is unset if none does.
///
/// A winner's origin follows its value as two floats of 16 bits each. A buffer of their own would
/// be one more than WebGPU lets a kernel bind.
pub(super) struct CarryBuffers {
    pub values: TensorHandle,
    has_origins: bool,
    breadth: usize,
}

impl CarryBuffers {
    pub fn new(launcher: &Launcher, tiles: usize, out: &Outputs) -> Self {
        let has_origins = out.pooling.has_winner();
        let shape = [
            tiles,
            2,
            parts(has_origins),
            out.breadth * out.vectors.width,
        ];
        let [_, wide] = out.types();
        Self {
            values: scratch(launcher, &shape, wide),
            has_origins,
            breadth: out.breadth,
        }
    }

    pub fn arg(&self) -> CarriesLaunch {
        CarriesLaunch::new(buffer(&self.values), self.breadth, self.has_origins)
    }
}

fn parts(has_origins: bool) -> usize {
    if has_origins { 3 } else { 1 }
}

/// [`CarryBuffers`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Carries {
    values: Box<[Vector<Acc, Width>]>,
    breadth: usize,
    #[cube(comptime)]
    has_origins: bool,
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
        let (place, breadth) = (self.place(row, vector), self.breadth);
        self.values[place] = partial.values;
        if comptime!(self.has_origins) {
            self.values[place + breadth] = Vector::cast_from(partial.origins >> Vector::new(16u32));
            self.values[place + 2 * breadth] =
                Vector::cast_from(partial.origins & Vector::new(0xffffu32));
        }
    }

    fn get(&self, row: usize, vector: usize) -> Partial {
        let place = self.place(row, vector);
        let mut partial = Partial::of(self.values[place], 0usize);
        if comptime!(self.has_origins) {
            let high = Vector::<u32, Width>::cast_from(self.values[place + self.breadth]);
            let low = Vector::<u32, Width>::cast_from(self.values[place + 2 * self.breadth]);
            partial.origins = (high << Vector::new(16u32)) | low;
        }
        partial
    }

    fn place(&self, row: usize, vector: usize) -> usize {
        row * comptime!(parts(self.has_origins)) * self.breadth + vector
    }
}
