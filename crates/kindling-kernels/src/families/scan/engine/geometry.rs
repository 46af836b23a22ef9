//! Where each unit's part of a tile lies, and where sequences begin and end in it.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::plan::{Plan, Shape};
use super::tile::Tile;
use crate::launch::{Optional, OptionalExpand};
use crate::primitives::exchange::first_striped;
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// A [`Plan`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Geometry {
    segments: Optional<Boundaries>,
    segment_count: usize,
    len: usize,
    by_len: FastDivmod<usize>,
    /// The vectors in one step of an outer scan.
    step_vectors: usize,
    by_step_vectors: FastDivmod<usize>,
    vectors: usize,
    span: usize,
    pub chains: usize,
    pub by_chains: FastDivmod<usize>,
    pub tiles: usize,
    pub partition_tiles: usize,
    pub halo_tiles: usize,
    /// How many vectors ahead of its tile a look-back prefetches.
    pub prefetch_distance: usize,
    /// For `Prefetch::nothing`.
    pub zero: usize,
    #[cube(comptime)]
    pub shape: Shape,
}

impl Geometry {
    pub fn arg(plan: &Plan) -> GeometryLaunch {
        let (shape, segments) = (plan.shape, plan.spec.segments);
        let (step_vectors, tile_stride) = if shape.innermost {
            (1, shape.group.units * shape.items)
        } else {
            let step_vectors = plan.inner / shape.width;
            (step_vectors, shape.tile_steps() * step_vectors)
        };
        GeometryLaunch {
            segments: segments.map(DeviceSegments::arg),
            segment_count: segments.map_or(1, |segments| segments.counts.segments()),
            len: plan.len,
            by_len: plan.len,
            step_vectors,
            by_step_vectors: step_vectors,
            vectors: plan.elements.div_ceil(shape.width),
            span: plan.span,
            chains: plan.chains,
            by_chains: plan.chains,
            tiles: plan.tiles,
            partition_tiles: plan.partition_tiles,
            halo_tiles: plan.halo_tiles,
            prefetch_distance: plan.tiles_ahead * tile_stride,
            zero: 0,
            shape,
        }
    }
}

#[cube]
impl Geometry {
    /// This unit's part of tile number `index` of `chain`.
    pub fn tile(&self, chain: usize, index: usize) -> Tile {
        let shape = comptime!(self.shape);
        let (run, items) = (comptime!(shape.run()), comptime!(shape.items));
        let unit = UNIT_POS as usize;
        let tile_start = index * comptime!(shape.tile_steps());
        let in_chain = tile_start + unit / comptime!(shape.group.columns) * run;

        let mut first = 0usize;
        let mut stride = self.step_vectors;
        let mut count = 0usize;
        let mut step = in_chain;
        let mut steps = 0usize;
        let mut lane = 0usize;
        if comptime!(shape.innermost) {
            let (width, stripe) = (
                comptime!(shape.width),
                comptime!(shape.exchange_shape.stripe),
            );
            let start = chain * self.span;
            let end = ((start + self.span + width - 1) / width).min(self.vectors);
            first += (start + tile_start) / width + first_striped(comptime!(shape.exchange_shape));
            stride = stripe.runtime();
            count += (end - first.min(end) + stripe - 1) / stripe;
            step += start;
            steps += self.span - in_chain.min(self.span);
        } else {
            let columns = comptime!(shape.group.columns);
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
    pub fn load_flags(&self, tile: &mut Tile) {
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

    /// How many partitions lie between the start of `partition` and the last restart of a scan
    /// before it.
    pub fn partitions_since_restart(&self, partition: usize, #[comptime] reverse: bool) -> usize {
        let mut partitions = partition;
        #[comptime]
        if let Optional::Some(segments) = &self.segments {
            let tile_steps = comptime!(self.shape.tile_steps());
            let steps = if reverse {
                let end = (self.tiles - partition * self.partition_tiles) * tile_steps;
                let place = self.by_len.modulo(end - 1);
                segments.end(segments.id(place)) - 1 - place
            } else {
                let place = self
                    .by_len
                    .modulo(partition * self.partition_tiles * tile_steps);
                place - segments.start(segments.id(place))
            };
            // Counting one more takes in the partition that holds the restart.
            partitions = partition.min(steps / (self.partition_tiles * tile_steps) + 1);
        }
        partitions
    }

    /// Bit `i` tells whether a sequence starts at `place + i`, reading on through later rows.
    fn starts_from(&self, place: usize) -> u32 {
        let mut starts = u32::cast_from(place == 0);
        let mut row_starts = 1u32;
        #[comptime]
        if let Optional::Some(segments) = &self.segments {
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
        if let Optional::Some(segments) = &self.segments {
            sequence = sequence * self.segment_count + segments.id(place);
        }
        sequence * self.step_vectors * comptime!(self.shape.lanes()) + tile.lane
    }
}
