//! The block exchange, which rearranges vectors through shared memory. Loads and stores are fastest
//! in a *striped* arrangement, where neighbouring units move neighbouring vectors. Serial work
//! wants a *blocked* one, where each unit holds a *run* of consecutive vectors.

use cubecl::prelude::*;

use super::policy::exchange::VECTORS_IN_BANKS;
use crate::launch::Launcher;

/// Which units exchange how much. All sizes are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExchangeShape {
    pub units: usize,
    /// The vectors that each unit holds. With one, there is nothing to do.
    pub items: usize,
    /// The units that load together and then exchange with each other.
    pub stripe: usize,
}

impl ExchangeShape {
    pub fn new(launcher: &Launcher, units: usize, items: usize) -> Self {
        debug_assert!(items.is_power_of_two(), "the slots' padding relies on it");
        let syncs = launcher.syncs_planes();
        Self {
            units,
            items,
            stripe: launcher.plane().filter(|_| syncs).unwrap_or(units),
        }
    }

    /// The vectors that an exchange keeps in shared memory.
    pub fn shared_vectors(&self) -> usize {
        let vectors = if self.items > 1 {
            self.units * self.items
        } else {
            1
        };
        vectors + vectors / VECTORS_IN_BANKS
    }
}

/// This unit's first vector in the striped arrangement. Its others follow `stripe` apart.
#[cube]
pub(crate) fn first_striped(#[comptime] shape: ExchangeShape) -> usize {
    let (unit, stripe) = (UNIT_POS as usize, comptime!(shape.stripe));
    unit / stripe * comptime!(shape.items * stripe) + unit % stripe
}

#[derive(CubeType)]
pub(crate) struct BlockExchange<E: Scalar, N: Size> {
    slots: Shared<[Vector<E, N>]>,
    #[cube(comptime)]
    shape: ExchangeShape,
}

#[cube]
impl<E: Scalar, N: Size> BlockExchange<E, N> {
    pub fn new(#[comptime] shape: ExchangeShape) -> BlockExchange<E, N> {
        BlockExchange::<E, N> {
            slots: Shared::new_slice(comptime!(shape.shared_vectors())),
            shape,
        }
    }

    /// Turns the vectors that this unit loaded into its run. Every unit must call it.
    pub fn striped_to_blocked(&mut self, vectors: &mut Array<Vector<E, N>>) {
        self.transpose(vectors, true);
    }

    /// Turns this unit's run into the vectors that it stores. Every unit must call it.
    pub fn blocked_to_striped(&mut self, vectors: &mut Array<Vector<E, N>>) {
        self.transpose(vectors, false);
    }

    fn transpose(&mut self, vectors: &mut Array<Vector<E, N>>, #[comptime] to_blocked: bool) {
        if comptime!(self.shape.items > 1) {
            self.wait();
            #[unroll]
            for item in 0..comptime!(self.shape.items) {
                let slot = self.slot(item, comptime!(!to_blocked));
                self.slots[slot] = vectors[item];
            }
            self.wait();
            #[unroll]
            for item in 0..comptime!(self.shape.items) {
                vectors[item] = self.slots[self.slot(item, to_blocked)];
            }
        }
    }

    fn slot(&self, item: usize, #[comptime] blocked: bool) -> usize {
        let shape = comptime!(self.shape);
        let (first, step) = if blocked {
            (UNIT_POS as usize * comptime!(shape.items), 1usize.runtime())
        } else {
            (first_striped(shape), comptime!(shape.stripe).runtime())
        };
        // The two share no bits, so they can be padded apart. A unit then needs one address.
        padded(first) + padded(item * step)
    }

    fn wait(&self) {
        if comptime!(self.shape.stripe < self.shape.units) {
            sync_plane();
        } else {
            sync_cube();
        }
    }
}

#[cube]
fn padded(vector: usize) -> usize {
    vector + vector / VECTORS_IN_BANKS
}
