//! One unit's part of a tile: where it is, where sequences begin and end in it, loading and storing.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::plan::Shape;
use super::{Market, Width};
use crate::collective::{Acc, Stored, first_moved};
use crate::launch::{PREFETCH_BYTES, Prefetch, Strided, Target};
use crate::ragged::Boundaries;

/// A [`Plan`](super::Plan) on the device.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Geometry {
    segments: ComptimeOption<Boundaries>,
    segment_count: usize,
    len: usize,
    by_len: FastDivmod<usize>,
    /// The vectors in one step, across the memory.
    step_vectors: usize,
    by_step_vectors: FastDivmod<usize>,
    vectors: usize,
    span: usize,
    pub chains: usize,
    pub by_chains: FastDivmod<usize>,
    pub tiles: usize,
    pub leg_tiles: usize,
    /// How many vectors ahead of its tile a relay prefetches.
    pub look_ahead: usize,
    /// For [`Prefetch::nothing`].
    pub zero: usize,
    #[cube(comptime)]
    pub shape: Shape,
}

/// A unit's elements are numbered `step * lanes + lane`, in memory order whichever way a scan runs.
#[derive(CubeType)]
pub(crate) struct Tile {
    /// The unit moves `count` vectors, `stride` apart from `first` on.
    first: usize,
    stride: usize,
    count: usize,
    /// The run's first step, counted through all `outer * len` of them.
    step: usize,
    /// The same step, counted from the start of its chain.
    in_chain: usize,
    /// The steps of the run that exist.
    steps: usize,
    /// The number within `inner` of the run's first lane.
    lane: usize,
    /// A bit for each step that is the first of its sequence in memory, and for each that is last.
    heads: Array<u32>,
    tails: Array<u32>,
    #[cube(comptime)]
    pub shape: Shape,
}

#[cube]
impl Geometry {
    /// This unit's part of tile number `index` of `chain`.
    pub fn tile(&self, chain: usize, index: usize) -> Tile {
        let shape = comptime!(self.shape);
        let (run, items) = (comptime!(shape.run()), comptime!(shape.items));
        let unit = UNIT_POS as usize;
        let tile_start = index * comptime!(shape.tile_steps());
        let in_chain = tile_start + unit / comptime!(shape.team.columns) * run;

        let mut first = 0usize;
        let mut stride = self.step_vectors;
        let mut count = 0usize;
        let mut step = in_chain;
        let mut steps = 0usize;
        let mut lane = 0usize;
        if comptime!(shape.along) {
            let (width, traders) = (comptime!(shape.width), comptime!(shape.trading.traders));
            let start = chain * self.span;
            let end = ((start + self.span + width - 1) / width).min(self.vectors);
            first += (start + tile_start) / width + first_moved(comptime!(shape.trading));
            stride = traders.runtime();
            count += (end - first.min(end) + traders - 1) / traders;
            step += start;
            steps += self.span - in_chain.min(self.span);
        } else {
            let columns = comptime!(shape.team.columns);
            let (outer, vector) = self
                .by_step_vectors
                .div_mod(chain * columns + unit % columns);
            step += outer * self.len;
            first += step * self.step_vectors + vector;
            count += select(first < self.vectors, self.len - in_chain.min(self.len), 0);
            steps += count;
            lane += vector * comptime!(shape.width);
        }

        let words = comptime!(run.div_ceil(32));
        let count = count.min(items);
        Tile {
            first: select(count > 0, first, 0),
            stride,
            count,
            step,
            steps,
            lane,
            in_chain,
            heads: Array::<u32>::new(words),
            tails: Array::<u32>::new(words),
            shape,
        }
    }

    /// Finds where sequences begin and end in `tile`.
    pub fn mark(&self, tile: &mut Tile) {
        let (run, aligned) = (comptime!(self.shape.run()), comptime!(self.shape.aligned));
        #[unroll]
        for word in 0..comptime!(run.div_ceil(32)) {
            let place = self.by_len.modulo(tile.in_chain + word * 32);
            if aligned {
                let left = comptime!(run - word * 32);
                tile.heads[word] = u32::cast_from((place == 0) & (word == 0));
                tile.tails[word] = u32::cast_from((place + left == self.len) & (left <= 32))
                    << comptime!((left as u32 - 1) % 32);
            } else {
                tile.heads[word] = self.starts_from(place);
                tile.tails[word] = self.starts_from(place + 1);
            }
        }
    }

    /// How many legs lie between the start of `leg` and the last restart of a scan before it.
    pub fn legs_since_restart(&self, leg: usize, #[comptime] reverse: bool) -> usize {
        let mut legs = leg;
        #[comptime]
        if let ComptimeOption::Some(segments) = &self.segments {
            let tile_steps = comptime!(self.shape.tile_steps());
            let steps = if reverse {
                let end = (self.tiles - leg * self.leg_tiles) * tile_steps;
                let place = self.by_len.modulo(end - 1);
                segments.end(segments.id(place)) - 1 - place
            } else {
                let place = self.by_len.modulo(leg * self.leg_tiles * tile_steps);
                place - segments.start(segments.id(place))
            };
            // Counting one more takes in the leg that holds the restart.
            legs = leg.min(steps / (self.leg_tiles * tile_steps) + 1);
        }
        legs
    }

    /// Bit `i` tells whether a sequence starts at `place + i`, reading on through later rows.
    fn starts_from(&self, place: usize) -> u32 {
        let mut starts = u32::cast_from(place == 0);
        let mut row_starts = 1u32;
        #[comptime]
        if let ComptimeOption::Some(segments) = &self.segments {
            starts = segments.starts_from(place);
            row_starts = segments.starts_from(0usize);
        }
        let mut next_row = self.len - place;
        while next_row < comptime!(self.shape.run().min(32)) {
            starts |= row_starts << next_row as u32;
            next_row += self.len;
        }
        starts
    }

    /// The position in `[outer, sequences, inner]` of the sequence that holds `step` of the run,
    /// for its first lane.
    pub fn sequence(&self, tile: &Tile, step: usize) -> usize {
        let (mut sequence, place) = self.by_len.div_mod(tile.step + step);
        #[comptime]
        if let ComptimeOption::Some(segments) = &self.segments {
            sequence = sequence * self.segment_count + segments.id(place);
        }
        sequence * self.step_vectors * comptime!(self.shape.lanes()) + tile.lane
    }
}

#[cube]
impl Tile {
    /// Whether a scan in this direction starts afresh at `step`.
    pub fn opens(&self, #[comptime] step: usize, #[comptime] reverse: bool) -> bool {
        let word = comptime!(step / 32);
        let marks = if reverse {
            self.tails[word]
        } else {
            self.heads[word]
        };
        marks & comptime!(1u32 << (step % 32)) != 0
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
    pub fn fetch(&self, input: &Strided<Stored, Width>) -> Array<Vector<Stored, Width>> {
        let mut vectors = Array::new(comptime!(self.shape.items));
        let items = comptime!(self.shape.items);
        // Unguarded, the loads start sooner and share one address register.
        if self.count == items {
            #[unroll]
            for item in 0..items {
                vectors[item] = input.existing_vector(self.first + item * self.stride);
            }
        } else {
            #[unroll]
            for item in 0..items {
                vectors[item] =
                    input.vector(self.first + select(item < self.count, item * self.stride, 0));
            }
        }
        vectors
    }

    /// As [`Self::fetch`], for an input that may be absent. Then nothing may use the result.
    pub fn fetch_any(
        &self,
        input: &ComptimeOption<Strided<Stored, Width>>,
    ) -> Array<Vector<Stored, Width>> {
        #[comptime]
        match input {
            ComptimeOption::Some(input) => self.fetch(input),
            ComptimeOption::None => Array::new(comptime!(self.shape.items)),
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
            ahead.touch::<Stored, Width>(input.vector(first + item * self.stride));
        }
    }

    /// The run's elements, from what [`Self::fetch`] gave.
    pub fn arrange(
        &self,
        mut vectors: Array<Vector<Stored, Width>>,
        market: &mut Market,
    ) -> Array<Acc> {
        market.trade(&mut vectors, true);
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
    ) -> Array<Acc> {
        let mut elements = Array::new(comptime!(self.shape.lanes()));
        let run = comptime!(self.shape.run());
        if comptime!(self.shape.along) {
            let position = if reverse {
                self.step + run
            } else {
                self.step.max(1) - 1
            };
            elements[0] = Acc::cast_from(input.element(position));
        } else {
            let index = if reverse {
                self.first + run * self.stride
            } else {
                self.first.max(self.stride) - self.stride
            };
            let vector = Vector::<Acc, Width>::cast_from(input.vector(index));
            #[unroll]
            for lane in 0..Width::value() {
                elements[lane] = vector.extract(lane);
            }
        }
        elements
    }

    pub fn store(
        &self,
        elements: &Array<Acc>,
        market: &mut Market,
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
        market.trade(&mut vectors, false);
        #[unroll]
        for item in 0..comptime!(self.shape.items) {
            if item < self.count {
                output.write(self.first + item * self.stride, vectors[item]);
            }
        }
    }
}
