//! One unit's part of a tile, and how it is loaded and stored.

use cubecl::prelude::*;

use super::plan::Shape;
use crate::launch::{Optional, OptionalExpand, PREFETCH_BYTES, Strided, Target};
use crate::primitives::cache::Prefetch;
use crate::primitives::exchange::BlockExchange;
use crate::primitives::types::{Acc, Stored, Width};

/// The block exchange between the vectors that a unit moves and its run.
pub(crate) type Exchange = BlockExchange<Stored, Width>;

/// The vectors that a unit loads of one input.
pub(crate) type Fetched = Array<Vector<Stored, Width>>;

/// Room for them.
#[cube]
pub(crate) fn no_vectors(#[comptime] shape: Shape) -> Fetched {
    Array::new(comptime!(shape.items))
}

/// A unit's elements are numbered `step * lanes + lane`, in memory order whichever way a scan runs.
#[derive(CubeType)]
pub(crate) struct Tile {
    /// The unit moves `count` vectors, `stride` apart from `first` on.
    pub(super) first: usize,
    pub(super) stride: usize,
    pub(super) count: usize,
    /// The run's first step, counted through all `outer * len` of them.
    pub(super) step: usize,
    /// The same step, counted from the start of its chain.
    pub(super) in_chain: usize,
    /// The steps of the run that exist.
    pub(super) steps: usize,
    /// The number within `inner` of the run's first lane.
    pub(super) lane: usize,
    /// A bit for each step that is the first of its sequence in memory, and for each that is last.
    pub(super) heads: Array<u32>,
    pub(super) tails: Array<u32>,
    #[cube(comptime)]
    pub shape: Shape,
}

#[cube]
impl Tile {
    /// Whether a scan in this direction starts afresh at `step`.
    pub fn opens(&self, #[comptime] step: usize, #[comptime] reverse: bool) -> bool {
        let word = comptime!(step / 32);
        let flags = if reverse {
            self.tails[word]
        } else {
            self.heads[word]
        };
        flags & comptime!(1u32 << (step % 32)) != 0
    }

    /// False if a scan in this direction starts afresh at no step of the run.
    pub fn opens_anywhere(&self, #[comptime] reverse: bool) -> bool {
        let mut flags = 0u32;
        #[unroll]
        for word in 0..comptime!(self.shape.run().div_ceil(32)) {
            flags |= if reverse {
                self.tails[word]
            } else {
                self.heads[word]
            };
        }
        let run = comptime!(self.shape.run().min(32) as u32);
        flags & comptime!(u32::MAX >> (32 - run)) != 0
    }

    pub fn holds(&self, step: usize) -> bool {
        step < self.steps
    }

    /// Room for the run's elements.
    pub fn blank(&self) -> Array<Acc> {
        Array::new(comptime!(self.shape.items * self.shape.width))
    }

    /// Starts loading this unit's vectors. Fetch all inputs before arranging any.
    /// Steps past the end repeat others; restarts keep them out of every result.
    pub fn fetch(&self, input: &Strided<Stored, Width>) -> Fetched {
        let mut vectors = no_vectors(comptime!(self.shape));
        self.fetch_into(input, &mut vectors);
        vectors
    }

    /// As [`Self::fetch`], over the `vectors` of another tile.
    pub fn fetch_into(&self, input: &Strided<Stored, Width>, vectors: &mut Fetched) {
        let items = comptime!(self.shape.items);
        // Unguarded, the loads start sooner. The branch also keeps the compiler from moving them
        // down to their uses, which it cannot do anyway with those of a later tile.
        if (self.count == items) & comptime!(!self.shape.double_buffered) {
            #[unroll]
            for item in 0..items {
                vectors[item] = input.existing_vector(self.first + item * self.stride);
            }
        } else {
            let last = self.first + (self.count.max(1) - 1) * self.stride;
            #[unroll]
            for item in 0..items {
                vectors[item] = input.existing_vector((self.first + item * self.stride).min(last));
            }
        }
    }

    /// As [`Self::fetch_into`], for an input that may be absent. Then nothing may use `vectors`.
    pub fn fetch_any(&self, input: &Optional<Strided<Stored, Width>>, vectors: &mut Fetched) {
        #[comptime]
        if let Optional::Some(input) = input {
            self.fetch_into(input, vectors);
        }
    }

    /// Prefetches the vectors `distance` on from this tile's, in the direction of a scan.
    /// Neighbouring units' vectors share a prefetch, so they take turns.
    pub fn prefetch(
        &self,
        input: &Strided<Stored, Width>,
        distance: usize,
        #[comptime] reverse: bool,
        ahead: &mut Prefetch,
    ) {
        let stored = elem_type_of::<Stored>();
        let items = comptime!(self.shape.items);
        let sharing = comptime!((PREFETCH_BYTES / stored.size() / self.shape.width).min(items));
        let first = if reverse {
            self.first.max(distance) - distance
        } else {
            self.first + distance
        };
        #[unroll]
        for turn in 0..comptime!(items / sharing) {
            let item = turn * sharing + UNIT_POS as usize % sharing;
            let position = (first + item * self.stride) * comptime!(self.shape.width);
            ahead.touch::<Stored, Width>(&input.source, input.offset(position));
        }
    }

    /// The run's elements, from what [`Self::fetch`] gave.
    pub fn arrange(&self, fetched: &Fetched, exchange: &mut Exchange) -> Array<Acc> {
        let mut vectors = no_vectors(comptime!(self.shape));
        #[unroll]
        for item in 0..comptime!(self.shape.items) {
            vectors[item] = fetched[item];
        }
        exchange.striped_to_blocked(&mut vectors);
        let mut elements = self.blank();
        #[unroll]
        for item in 0..comptime!(self.shape.items) {
            let vector = Vector::<Acc, Width>::cast_from(vectors[item]);
            #[unroll]
            for lane in 0..Width::value() {
                elements[item * Width::value() + lane] = vector.extract(lane);
            }
        }
        elements
    }

    /// Each lane's element at the step that a scan in this direction takes just before the run.
    pub fn fetch_previous(
        &self,
        input: &Strided<Stored, Width>,
        #[comptime] reverse: bool,
    ) -> Vector<Stored, Width> {
        let run = comptime!(self.shape.run());
        if comptime!(self.shape.innermost) {
            let position = if reverse {
                self.step + run
            } else {
                self.step.max(1) - 1
            };
            Vector::<Stored, Width>::new(input.element(position))
        } else {
            let index = if reverse {
                self.first + run * self.stride
            } else {
                self.first.max(self.stride) - self.stride
            };
            input.vector(index)
        }
    }

    pub fn store(
        &self,
        elements: &Array<Acc>,
        exchange: &mut Exchange,
        output: &mut Target<Stored, Width>,
    ) {
        let mut vectors = Array::new(comptime!(self.shape.items));
        #[unroll]
        for item in 0..comptime!(self.shape.items) {
            let mut vector = Vector::<Acc, Width>::empty();
            #[unroll]
            for lane in 0..Width::value() {
                vector.insert(lane, elements[item * Width::value() + lane]);
            }
            vectors[item] = Vector::<Stored, Width>::cast_from(vector);
        }
        exchange.blocked_to_striped(&mut vectors);
        // A guard takes more instructions than its store.
        if self.count == comptime!(self.shape.items) {
            #[unroll]
            for item in 0..comptime!(self.shape.items) {
                output.write_existing(self.first + item * self.stride, vectors[item]);
            }
        } else {
            #[unroll]
            for item in 0..comptime!(self.shape.items - 1) {
                if item < self.count {
                    output.write_existing(self.first + item * self.stride, vectors[item]);
                }
            }
        }
    }
}
