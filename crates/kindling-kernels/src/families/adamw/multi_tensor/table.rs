//! Many tensors in one launch.
//!
//! Each tensor is bound in a *slot*, and is cut into tiles, one for each cube. Sizes and strides are
//! run-time arguments, so a kernel depends only on the number of slots.

use cubecl::prelude::*;

use super::super::policy::{ITEMS, TENSORS_PER_LAUNCH};
use super::Member;
use crate::launch::{Axis, Launcher, Order, TensorHandle, buffer};

pub(super) type Lane<E> = Vector<E, Const<1>>;

/// Cuts `members` into launches that bind `each` buffers for a member, and `others` besides.
pub(super) fn batches<'a>(
    launcher: &Launcher,
    members: &'a [Member],
    each: usize,
    others: usize,
) -> impl Iterator<Item = &'a [Member]> + use<'a> {
    let slots = launcher.bindings().saturating_sub(others) / each;
    members.chunks(slots.clamp(1, TENSORS_PER_LAUNCH))
}

/// A tensor in row-major order, as runs of elements that lie `step` apart.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    run: usize,
    step: usize,
    pitch: usize,
    len: usize,
}

impl Walk {
    pub fn of(tensor: &TensorHandle) -> Option<Self> {
        let axis = Axis::of(tensor, &Order::logical(tensor.shape().len()));
        Some(Self {
            run: axis.run(),
            step: axis.step(),
            pitch: axis.pitch()?,
            len: axis.len(),
        })
    }

    pub fn is_rows(&self) -> bool {
        self.step == 1 && (self.run == self.len || self.pitch >= self.run)
    }
}

/// The value of `slot`. Arguments cannot be indexed at run time.
#[cube]
pub(super) fn pick(values: &Sequence<usize>, slot: usize) -> usize {
    let mut picked = 0usize;
    #[unroll]
    for candidate in 0..values.len() {
        picked = select(slot == candidate, values[candidate], picked);
    }
    picked
}

/// Which cube works on what.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Tiles {
    first_cubes: Sequence<usize>,
    lens: Sequence<usize>,
    /// The elements in a tile.
    size: usize,
}

impl Tiles {
    /// Also returns the number of cubes.
    pub fn arg(members: &[Member], size: usize) -> (TilesLaunch, usize) {
        let (mut first_cubes, mut lens) = (SequenceArg::new(), SequenceArg::new());
        let mut cubes = 0;
        for member in members {
            let len = member.value.shape().num_elements();
            first_cubes.push(cubes);
            lens.push(len);
            cubes += len.div_ceil(size);
        }
        (TilesLaunch::new(first_cubes, lens, size), cubes)
    }
}

#[cube]
impl Tiles {
    /// This unit's share. A cube past the last tile gets positions past the end of the last tensor.
    pub fn share(&self) -> Share {
        let mut slot = 0usize;
        #[unroll]
        for later in 1..self.first_cubes.len() {
            slot += usize::cast_from(CUBE_POS >= self.first_cubes[later]);
        }
        let tile = CUBE_POS - pick(&self.first_cubes, slot);
        Share {
            slot,
            first: tile * self.size + UNIT_POS as usize,
            len: pick(&self.lens, slot),
        }
    }
}

/// [`ITEMS`] elements of one tensor. Neighbouring units take neighbouring ones.
#[derive(CubeType)]
pub(super) struct Share {
    pub slot: usize,
    first: usize,
    len: usize,
}

#[cube]
impl Share {
    /// The share that follows after `rounds` of the whole cube.
    pub fn after(&self, rounds: usize) -> Share {
        Share {
            slot: self.slot,
            first: self.first + rounds * ITEMS * CUBE_DIM as usize,
            len: self.len,
        }
    }

    pub fn holds(&self, item: usize) -> bool {
        self.first + item * (CUBE_DIM as usize) < self.len
    }

    /// An item's place in row-major order, held within the tensor so that loads need no branch.
    pub fn position(&self, item: usize) -> usize {
        (self.first + item * CUBE_DIM as usize).min(self.len - 1)
    }
}

/// The [`Walk`] of one slot's tensor.
#[derive(CubeType)]
pub(super) struct SlotLayout {
    run: usize,
    step: usize,
    pitch: usize,
}

#[cube]
impl SlotLayout {
    /// Where each item of `share` lies in its buffer.
    pub fn offsets(&self, share: &Share) -> Array<usize> {
        let mut offsets = Array::<usize>::new(ITEMS);
        #[unroll]
        for item in 0..ITEMS {
            offsets[item] = share.position(item) * self.step;
        }
        // A dense tensor is one run, and is spared the divisions.
        if self.run < share.len {
            #[unroll]
            for item in 0..ITEMS {
                let position = share.position(item);
                offsets[item] = position / self.run * self.pitch + position % self.run * self.step;
            }
        }
        offsets
    }
}

/// One tensor for each slot.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Tensors<E: Float> {
    buffers: Sequence<Box<[Lane<E>]>>,
    runs: Sequence<usize>,
    steps: Sequence<usize>,
    pitches: Sequence<usize>,
}

impl<E: Float> Tensors<E> {
    pub fn arg<'a>(tensors: impl Iterator<Item = &'a TensorHandle>) -> TensorsLaunch<E> {
        let mut buffers = SequenceArg::new();
        let [mut runs, mut steps, mut pitches] = [(); 3].map(|()| SequenceArg::<usize>::new());
        for tensor in tensors {
            let walk = Walk::of(tensor).expect("the step has checked every layout");
            buffers.push(buffer(tensor));
            runs.push(walk.run);
            steps.push(walk.step);
            pitches.push(walk.pitch);
        }
        TensorsLaunch::new(buffers, runs, steps, pitches)
    }
}

#[cube]
impl<E: Float> Tensors<E> {
    pub fn layout(&self, slot: usize) -> SlotLayout {
        SlotLayout {
            run: pick(&self.runs, slot),
            step: pick(&self.steps, slot),
            pitch: pick(&self.pitches, slot),
        }
    }

    /// Only the loads are repeated for each slot, which keeps the kernel small.
    pub fn read(&self, share: &Share, offsets: &Array<usize>) -> Array<Lane<E>> {
        let mut values = Array::<Lane<E>>::new(ITEMS);
        let slots = self.buffers.len();
        self.read_among(share, offsets, &mut values, comptime!([0, slots]));
        values
    }

    pub fn write(&mut self, share: &Share, offsets: &Array<usize>, values: &Array<Lane<E>>) {
        let slots = self.buffers.len();
        self.write_among(share, offsets, values, comptime!([0, slots]));
    }

    /// Finds the share's slot by bisection, so that a unit makes a few tests and not one for
    /// every slot.
    fn read_among(
        &self,
        share: &Share,
        offsets: &Array<usize>,
        values: &mut Array<Lane<E>>,
        #[comptime] slots: [usize; 2],
    ) {
        let middle = comptime!(slots[0].midpoint(slots[1]));
        if comptime!(middle == slots[0]) {
            let buffer = self.buffers.index(middle);
            #[unroll]
            for item in 0..ITEMS {
                values[item] = buffer[offsets[item]];
            }
        } else if share.slot < middle {
            self.read_among(share, offsets, values, comptime!([slots[0], middle]));
        } else {
            self.read_among(share, offsets, values, comptime!([middle, slots[1]]));
        }
    }

    fn write_among(
        &mut self,
        share: &Share,
        offsets: &Array<usize>,
        values: &Array<Lane<E>>,
        #[comptime] slots: [usize; 2],
    ) {
        let middle = comptime!(slots[0].midpoint(slots[1]));
        if comptime!(middle == slots[0]) {
            let buffer = self.buffers.index_mut(middle);
            #[unroll]
            for item in 0..ITEMS {
                if share.holds(item) {
                    buffer[offsets[item]] = values[item];
                }
            }
        } else if share.slot < middle {
            self.write_among(share, offsets, values, comptime!([slots[0], middle]));
        } else {
            self.write_among(share, offsets, values, comptime!([middle, slots[1]]));
        }
    }
}
