//! Narrowing a long line to the elements that may be among its first few.
//!
//! The line is cut into *blocks*, which are ranked by their least keys. An element outside the first
//! `keep` blocks has `keep` others before it, so those blocks hold all the results. Ranking them is
//! the same problem on a shorter line.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::banks::padded;
use super::keys::{Keys, key_type};
use super::policy::{ITEMS, LONGEST_BLOCK};
use super::spec::SortSpec;
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, TensorHandle, buffer, scratch,
};

/// Some blocks of each line, in their own order, and then the elements after the last whole block.
pub(super) struct Shortlist {
    /// `[lines, keep]`
    blocks: TensorHandle,
    block_len: usize,
    line_len: usize,
}

impl Shortlist {
    /// One of at most `room` elements. That is less than the lines have, and at least four times
    /// `keep`.
    pub fn new(
        launcher: &Launcher,
        x: &TensorHandle,
        spec: &SortSpec,
        keep: usize,
        room: usize,
    ) -> Result<Self, KernelError> {
        let line_len = x.shape()[spec.dim];
        // At the square root, the blocks are as many as the elements that they leave.
        let balanced = (line_len / keep).isqrt().next_power_of_two();
        let block_len = balanced
            .min(LONGEST_BLOCK)
            .min(launcher.units() * ITEMS)
            .min(1 << (room / (keep + 1)).ilog2());
        let least_keys = least_keys(launcher, x, spec, block_len)?;

        let (rising, word) = (SortSpec::new(1), u32::elem_type_native());
        let first = SortSpec {
            keep: Some(keep),
            ..rising
        };
        let (_, ranked) = super::sort(launcher, &least_keys, None, &first, word)?;
        let (blocks, _) = super::sort(launcher, &ranked, None, &rising, word)?;
        Ok(Self {
            blocks,
            block_len,
            line_len,
        })
    }

    /// The elements on it, for each line.
    pub fn len(&self) -> usize {
        self.blocks.shape()[1] * self.block_len + self.line_len % self.block_len
    }

    pub fn arg(&self) -> ListedLaunch {
        ListedLaunch::new(
            buffer(&self.blocks),
            self.blocks.shape()[1],
            self.line_len / self.block_len,
            self.block_len.ilog2() as usize,
        )
    }
}

/// A [`Shortlist`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Listed {
    blocks: Box<[u32]>,
    keep: usize,
    whole_blocks: usize,
    block_log2: usize,
}

#[cube]
impl Listed {
    /// Where in its line the shortlist's element number `index` is.
    fn position(&self, line: usize, index: usize) -> usize {
        let number = index >> self.block_log2;
        let listed = self.blocks[line * self.keep + number.min(self.keep - 1)] as usize;
        let block = select(number < self.keep, listed, self.whole_blocks);
        (block << self.block_log2) + index - (number << self.block_log2)
    }
}

/// As [`Listed::position`]. Without a shortlist, it is `index` itself.
#[cube]
pub(super) fn position_of(shortlist: &Optional<Listed>, line: usize, index: usize) -> usize {
    #[comptime]
    match shortlist {
        Optional::Some(shortlist) => shortlist.position(line, index),
        Optional::None => index,
    }
}

/// The least key in each whole block of each line. A block must fit a cube's tile.
fn least_keys(
    launcher: &Launcher,
    x: &TensorHandle,
    spec: &SortSpec,
    block_len: usize,
) -> Result<TensorHandle, KernelError> {
    let (len, key) = (x.shape()[spec.dim], key_type(x.dtype));
    let (lines, blocks) = (x.shape().num_elements() / len, len / block_len);
    let out = scratch(launcher, &[lines, blocks], key);
    let units = launcher.units();
    let cubes = lines * (blocks * block_len).div_ceil(units * ITEMS);
    let grid = launcher.grid(cubes, units, [x])?;
    // SAFETY: a read is held within its line, and only blocks that exist are written.
    unsafe {
        find_least_keys::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Keys::arg(x, spec),
            buffer(&out),
            lines,
            blocks,
            block_len.ilog2() as usize,
            units,
            [x.dtype, key],
        );
    }
    Ok(out)
}

/// A cube loads a tile of one line, and then a unit takes each block of it.
#[cube(launch_unchecked, address_type = "dynamic")]
fn find_least_keys<E: Numeric, K: Int>(
    x: &Keys<E>,
    out: &mut [K],
    by_lines: FastDivmod<usize>,
    blocks: usize,
    block_log2: usize,
    #[comptime] units: usize,
    #[define(E, K)] _types: [ElemType; 2],
) {
    let (unit, tile) = (UNIT_POS as usize, comptime!(units * ITEMS));
    let (along, line) = by_lines.div_mod(CUBE_POS);
    let mut keys = Shared::<[K]>::new_slice(comptime!(padded(tile)));
    #[unroll]
    for item in 0..ITEMS {
        let slot = item * units + unit;
        let position = (along * tile + slot).min((blocks << block_log2) - 1);
        keys[padded(slot)] = x.key::<K>(x.offset(line, position));
    }
    sync_cube();
    let in_tile = tile.runtime() >> block_log2;
    for own in range_stepped(unit, in_tile, units) {
        let (first, block) = (padded(own << block_log2), along * in_tile + own);
        let mut least = keys[first];
        for within in 1..1usize << block_log2 {
            least = least.min(keys[first + within]);
        }
        if block < blocks {
            out[line * blocks + block] = least;
        }
    }
}
