//! What a [sweep](super::sweep) does with one chunk.
//!
//! Everything here is transposed, so that a tile's rows are the values' columns. Each product then
//! has its left factor in registers and its right one as it was loaded, and no barrier lies between
//! them.

use cubecl::prelude::*;

use super::super::ends::Ends;
use super::scales::{Scale, Scales};
use super::sweep::Sweep;
use super::{OWN_COLUMNS, OWN_ROWS, SIDE};
use crate::primitives::tile::{Accumulator, AccumulatorShape, RegisterTile, SharedTile};
use crate::primitives::types::Acc;

/// One chunk in shared memory.
#[derive(CubeType)]
pub(super) struct Stage {
    pub keys: SharedTile,
    pub values: SharedTile,
    pub queries: SharedTile,
    pub weights: SharedTile,
    pub feedback: SharedTile,
    pub scales: Scales,
}

#[cube]
impl Stage {
    pub fn stage(&self, stage: usize) -> Stage {
        Stage {
            keys: self.keys.stage(stage),
            values: self.values.stage(stage),
            queries: self.queries.stage(stage),
            weights: self.weights.stage(stage),
            feedback: self.feedback.stage(stage),
            scales: self.scales.stage(stage),
        }
    }
}

/// Every unit must call each of its methods.
#[derive(CubeType)]
pub(super) struct Sweeper {
    /// The state, or against time its gradient.
    pub state: Accumulator,
    /// The state as it met the chunk.
    pub rounded: RegisterTile,
    /// The rows that the sweep gives.
    pub rows: RegisterTile,
    /// What the keys find in the state, and then the residuals or their gradients.
    by_keys: Accumulator,
    results: Accumulator,
    #[cube(comptime)]
    sweep: Sweep,
}

#[cube]
impl Sweeper {
    /// Takes the columns from `first_column` on of the `state` that enters.
    pub fn enter(
        ends: &Ends,
        state: usize,
        first_column: usize,
        #[comptime] sweep: Sweep,
    ) -> Sweeper {
        let whole = comptime!(AccumulatorShape::new(
            sweep.tiles,
            sweep.columns(),
            sweep.shape.keys
        ));
        let square = comptime!(AccumulatorShape::new(sweep.tiles, sweep.columns(), SIDE));
        let mut sums = Accumulator::new(whole);
        #[unroll]
        for down in 0..OWN_ROWS {
            #[unroll]
            for across in 0..comptime!(whole.own_columns()) {
                let (key, column) = (sums.column(across), first_column + sums.row(down));
                let number = if comptime!(sweep.has_values) {
                    ends.read(state, key, column)
                } else {
                    Acc::cast_from(key == column)
                };
                sums.set(down, across, number);
            }
        }
        Sweeper {
            state: sums,
            rounded: RegisterTile::new(whole),
            rows: RegisterTile::new(square),
            by_keys: Accumulator::new(square),
            results: Accumulator::new(square),
            sweep,
        }
    }

    pub fn leave(&self, ends: &mut Ends, state: usize, first_column: usize) {
        #[unroll]
        for down in 0..OWN_ROWS {
            let column = first_column + self.state.row(down);
            #[unroll]
            for across in 0..comptime!(self.state.shape.own_columns()) {
                ends.write(
                    state,
                    self.state.column(across),
                    column,
                    self.state.get(down, across),
                );
            }
        }
    }

    /// Decays the state over the chunk, and starts the products with what it was.
    pub fn start(&mut self, stage: &Stage) {
        let sweep = comptime!(self.sweep);
        self.rounded.assign(&self.state);
        let total = stage.scales.get(comptime!(Scale::Total), 0usize);
        #[unroll]
        for down in 0..OWN_ROWS {
            #[unroll]
            for across in 0..comptime!(self.state.shape.own_columns()) {
                let decayed = self.state.get(down, across) * total;
                self.state.set(down, across, decayed);
            }
        }
        self.by_keys.clear();
        self.results.clear();
        if comptime!(sweep.shape.corrects || sweep.reversed) {
            self.by_keys
                .add_register_product(&mut self.rounded, &stage.keys.transposed());
        }
        if comptime!(sweep.has_queries && !sweep.reversed) {
            self.results
                .add_register_product(&mut self.rounded, &stage.queries.transposed());
        }
    }

    /// Sets the rows, and starts the last product into the state.
    pub fn finish(&mut self, stage: &Stage) {
        let mut values = RegisterTile::new(comptime!(self.rows.shape));
        if comptime!(self.sweep.has_values) {
            values.load(&stage.values.transposed());
        }
        if comptime!(self.sweep.reversed) {
            self.against_time(stage, &mut values);
        } else {
            self.with_time(stage, &values);
        }
    }

    fn with_time(&mut self, stage: &Stage, values: &RegisterTile) {
        let sweep = comptime!(self.sweep);
        let scales = &stage.scales;
        if comptime!(sweep.shape.corrects) {
            self.by_keys.wait(0usize);
        }
        if comptime!(sweep.has_queries) {
            self.results.wait(0usize);
        }
        #[unroll]
        for across in 0..OWN_COLUMNS {
            let recall = scales.get(comptime!(Scale::Recall), self.by_keys.column(across));
            #[unroll]
            for down in 0..OWN_ROWS {
                let mut alone = Acc::from_int(0);
                if comptime!(sweep.has_values) {
                    alone = values.get(down, across);
                }
                if comptime!(sweep.shape.corrects) {
                    alone += self.by_keys.get(down, across) * recall;
                }
                self.by_keys.set(down, across, alone);
            }
        }
        if comptime!(sweep.has_queries) {
            scale_columns(&mut self.results, scales, comptime!(Scale::Read));
            if comptime!(!sweep.shape.corrects) {
                add_skip(&mut self.results, scales, values);
            }
        }
        if comptime!(sweep.shape.corrects) {
            self.feed_back(scales, &stage.feedback.transposed());
        }

        let mut leaving = rounded_after(&self.by_keys, scales, comptime!(Scale::Write));
        if comptime!(sweep.has_queries) {
            let mut written = rounded_after(&self.by_keys, scales, comptime!(Scale::Gain));
            self.results
                .add_register_product(&mut written, &stage.weights.transposed());
            self.state.add_register_product(&mut leaving, &stage.keys);
            self.results.wait(1usize);
            self.rows.assign(&self.results);
        } else {
            self.rows.assign(&self.by_keys);
            self.state.add_register_product(&mut leaving, &stage.keys);
        }
    }

    fn against_time(&mut self, stage: &Stage, grad: &mut RegisterTile) {
        let sweep = comptime!(self.sweep);
        let scales = &stage.scales;
        #[unroll]
        for across in 0..OWN_COLUMNS {
            #[unroll]
            for down in 0..OWN_ROWS {
                self.results.set(down, across, grad.get(down, across));
            }
        }
        let mut read = rounded_after(&self.results, scales, comptime!(Scale::Read));
        self.by_keys.wait(0usize);
        scale_columns(&mut self.by_keys, scales, comptime!(Scale::Leave));
        self.by_keys.add_register_product(grad, &stage.weights);
        self.state.add_register_product(&mut read, &stage.queries);
        self.by_keys.wait(1usize);
        if comptime!(sweep.shape.corrects) {
            self.feed_back(scales, &stage.feedback);
            self.state.wait(0usize);
        }

        // The gradient of what each row writes becomes that of its value.
        scale_columns(&mut self.by_keys, scales, comptime!(Scale::Gain));
        if comptime!(sweep.shape.corrects) {
            let mut recalled = rounded_after(&self.by_keys, scales, comptime!(Scale::Recall));
            self.state.add_register_product(&mut recalled, &stage.keys);
        } else {
            add_skip(&mut self.by_keys, scales, &*grad);
        }
        self.rows.assign(&self.by_keys);
    }

    /// Turns what each row would have if it were alone into what it has beside the others.
    fn feed_back(&mut self, scales: &Scales, feedback: &SharedTile) {
        let mut gained = rounded_after(&self.by_keys, scales, comptime!(Scale::Gain));
        self.by_keys.add_register_product(&mut gained, feedback);
        self.by_keys.wait(0usize);
    }
}

#[cube]
fn scale_columns(sums: &mut Accumulator, scales: &Scales, #[comptime] scale: Scale) {
    #[unroll]
    for across in 0..OWN_COLUMNS {
        let factor = scales.get(scale, sums.column(across));
        #[unroll]
        for down in 0..OWN_ROWS {
            let scaled = sums.get(down, across) * factor;
            sums.set(down, across, scaled);
        }
    }
}

/// `sums` as a left factor, with each column times its `scale`.
#[cube]
fn rounded_after(sums: &Accumulator, scales: &Scales, #[comptime] scale: Scale) -> RegisterTile {
    let mut scaled = Accumulator::new(comptime!(sums.shape));
    #[unroll]
    for across in 0..OWN_COLUMNS {
        let factor = scales.get(scale, sums.column(across));
        #[unroll]
        for down in 0..OWN_ROWS {
            scaled.set(down, across, sums.get(down, across) * factor);
        }
    }
    let mut rounded = RegisterTile::new(comptime!(sums.shape));
    rounded.assign(&scaled);
    rounded
}

#[cube]
fn add_skip(sums: &mut Accumulator, scales: &Scales, skipping: &RegisterTile) {
    let skip = scales.get(comptime!(Scale::Skip), 0usize);
    #[unroll]
    for across in 0..OWN_COLUMNS {
        #[unroll]
        for down in 0..OWN_ROWS {
            let sum = sums.get(down, across) + skip * skipping.get(down, across);
            sums.set(down, across, sum);
        }
    }
}
