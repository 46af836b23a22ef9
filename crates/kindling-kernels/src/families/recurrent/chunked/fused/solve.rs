//! Solving for a chunk's [feedback](super::super::feedback) by forward substitution, in f32.

use cubecl::prelude::*;

use super::{SIDE, WARP, WARPS};
use crate::families::recurrent::policy::chunked::FUSED_SOLVED_ROWS as ROWS;
use crate::primitives::types::Acc;

/// Rows start on whole vectors, and in different banks.
const PITCH: usize = SIDE + 4;

/// `A` lies below the diagonal, and `F` comes to replace it. `A B` lies above, transposed, so that
/// a row's effect on the later ones is a few whole vectors.
#[derive(CubeType)]
pub(super) struct System {
    numbers: Shared<[Acc]>,
}

#[cube]
impl System {
    pub fn new() -> System {
        System {
            numbers: Shared::<[Acc]>::new_aligned_slice(comptime!(SIDE * PITCH), 16usize),
        }
    }

    /// Sets an entry of `A`, given the `gain` of its column, if it lies below the diagonal.
    pub fn set(&mut self, row: usize, column: usize, entry: Acc, gain: Acc) {
        if column < row {
            self.numbers[row * PITCH + column] = entry;
            self.numbers[column * PITCH + row] = entry * gain;
        }
    }

    /// An entry of `A`, or once it is solved of `F`.
    pub fn get(&self, row: usize, column: usize) -> Acc {
        let entry = self.numbers[row * PITCH + column];
        select(column < row, entry, Acc::from_int(0))
    }

    /// Solves the first `len` rows. Every unit must call it.
    pub fn solve(&mut self, len: usize) {
        sync_cube();
        // The first columns take longest. Cubes give them to different warps, and so to different
        // schedulers.
        let column = (UNIT_POS as usize + CUBE_POS * WARP) % comptime!(WARPS * WARP);
        let first_block = column / WARP * comptime!(WARP / ROWS);
        for block in first_block..len.div_ceil(ROWS) {
            self.substitute(column, first_block, block);
        }
        sync_cube();
    }

    /// Solves one `block` of rows of a `column`, which is zeros before `first_block`.
    fn substitute(&mut self, column: usize, first_block: usize, block: usize) {
        let first = block * ROWS % SIDE;
        let mut entries = Array::<Acc>::new(ROWS);
        #[unroll]
        for down in 0..ROWS {
            entries[down] = self.get(first + down, column);
        }
        for earlier in first_block * ROWS..first {
            let solved = self.get(earlier, column);
            let effects = vectors_from(earlier * PITCH + first);
            #[unroll]
            for down in 0..ROWS {
                entries[down] -= self.numbers[effects + down] * solved;
            }
        }
        #[unroll]
        for down in 0..ROWS {
            let solved = entries[down];
            let effects = vectors_from((first + down) * PITCH + first);
            #[unroll]
            for later in comptime!(down + 1)..ROWS {
                entries[later] -= self.numbers[effects + later] * solved;
            }
        }
        #[unroll]
        for down in 0..ROWS {
            if column < first + down {
                self.numbers[(first + down) * PITCH + column] = entries[down];
            }
        }
    }
}

/// An `index` at which a vector starts, as it is. The mask shows a compiler that it is aligned and
/// that nothing added to it wraps, without which it reads one number at a time.
#[cube]
fn vectors_from(index: usize) -> usize {
    index & comptime!((SIDE * PITCH).next_power_of_two() - 4)
}
