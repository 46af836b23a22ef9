//! The rows that have no run.

use cubecl::prelude::*;

use super::results::Results;
use super::terms::{Terms, TermsExpand, key_at};
use super::tiling::{Coordinates, Tiling};

/// A cube takes as many rows as it has units, and zeroes those whose key no term has.
#[cube]
pub(super) fn zero_unused<T: Terms>(
    terms: &T,
    tiling: &Tiling,
    at: &Coordinates,
    results: &mut Results,
    #[comptime] units: usize,
) {
    let (unit, first_row) = (UNIT_POS as usize, at.cube * units);
    let mut unused = Shared::<[u32]>::new_slice(units);
    let row = first_row + unit;
    // Where every row has one term, this saves a search.
    let mut is_unused = (row < results.rows) & (key_at::<T>(terms, row) != row as u32);
    if is_unused {
        is_unused = key_at::<T>(terms, terms.start(row)) != row as u32;
    }
    unused[unit] = u32::cast_from(is_unused);
    sync_cube();
    if at.exists {
        for offset in range_stepped(at.level, units, tiling.depth) {
            if unused[offset] == 1 {
                results.write_zeros(first_row + offset, at.vector);
            }
        }
    }
}
