//! The first step of either pass: each chunk's summary.
//!
//! A state that enters some rows as `h` leaves them as `exp(a * elapsed) * h`, plus what it would be
//! from zero. So a summary is those states and the time elapsed. The backward pass also takes one
//! at the start of every tile, as a *checkpoint*, and one of the *flow* that the chunk sends back.

use cubecl::prelude::*;

use super::chunks::{Chunk, Chunks, Form, QUAD};
use super::pass::{Pass, Tables, decayed};
use super::tile::{Inputs, Projected, Rows, rows_arg};
use super::walk::{States, Walk};
use crate::launch::{KernelError, Optional, TensorHandle};
use crate::primitives::types::{Acc, Stored};

impl Pass<'_> {
    /// The backward pass gives the gradient of the result.
    pub fn summarise(&self, grad: Option<&TensorHandle>) -> Result<(), KernelError> {
        let grid = self.grid(self.plan.cubes(), self.plan.form.units, &[grad])?;
        // SAFETY: rows and channels are clamped to those of a chunk that exists, and the tables
        // have room for every slot of the plan.
        unsafe {
            summarise_chunks::launch_unchecked::<Stored, Acc, Projected>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.tables(),
                self.inputs.arg(self.plan.form),
                self.plan.arg(),
                grad.map(rows_arg),
                self.inputs.types(),
            );
        }
        Ok(())
    }
}

#[allow(clippy::explicit_counter_loop, reason = "a kernel cannot zip ranges")]
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn summarise_chunks<E: Float, A: Float, P: Float>(
    tables: &mut Tables,
    inputs: &Inputs,
    chunks: &Chunks,
    grad: &Optional<Rows>,
    #[define(E, A, P)] _types: [ElemType; 3],
) {
    let form = comptime!(chunks.form);
    let (quads, unrolls) = (comptime!(form.quads()), comptime!(form.unrolls));
    let backward = grad.is_some();
    let chunk = chunks.own();
    // The forward pass finds the final states when it runs the last chunk.
    let mut wanted = !chunk.closes;
    if backward {
        wanted = chunk.exists;
    }
    if wanted {
        let (summaries, flow_table, checkpoints) =
            (tables.summaries, tables.flows, tables.checkpoints);
        let mut walk = Walk::new(inputs, &chunk, form);
        if chunk.first < chunk.end {
            walk.fetch(inputs, grad, &chunk, chunk.first);
        }
        let mut flows = States::new(Acc::from_int(0), form);
        let mut elapsed = Acc::from_int(0);
        let mut checkpoint = chunk.first_tile;
        for start in range_stepped(chunk.first, chunk.end, comptime!(form.tile)) {
            if backward {
                write_summary(
                    tables,
                    checkpoints,
                    checkpoint,
                    &chunk,
                    &walk.states,
                    elapsed,
                    form,
                );
            }
            // What is left of a state that entered the tile, and the gradient that it gets.
            let mut left = States::new(Acc::from_int(1), form);
            let mut of_tile = States::new(Acc::from_int(0), form);
            let mut taken = Acc::from_int(0);
            let end = (start + comptime!(form.tile)).min(chunk.end);
            for first in range_stepped(start, end, comptime!(form.batch())) {
                walk.advance(inputs, grad, &chunk, first, backward);
                let staged = walk.place(&chunk, first);
                #[unroll]
                for item in 0..comptime!(form.batch()) {
                    let row = walk.row(inputs, &chunk, first, item);
                    taken += row.step;
                    #[unroll(unrolls)]
                    for quad in 0..quads {
                        let place = staged + comptime!(item * quads) + quad;
                        let decays = walk.step(&row, quad, place);
                        if backward {
                            let kept = left.quads[quad] * decays;
                            let read = Vector::new(row.grad) * walk.c(place);
                            left.quads[quad] = kept;
                            of_tile.quads[quad] = fma(kept, read, of_tile.quads[quad]);
                        }
                    }
                }
            }
            if backward {
                #[unroll(unrolls)]
                for quad in 0..quads {
                    let mut flow = of_tile.quads[quad];
                    #[unroll]
                    for lane in 0..QUAD {
                        let exponent = elapsed * walk.rates.quads[quad].extract(lane);
                        flow.insert(lane, decayed(flow.extract(lane), exponent));
                    }
                    flows.quads[quad] += flow;
                }
            }
            elapsed += taken;
            checkpoint += 1;
        }
        write_summary(
            tables,
            summaries,
            chunk.slot,
            &chunk,
            &walk.states,
            elapsed,
            form,
        );
        if backward {
            write_summary(
                tables, flow_table, chunk.slot, &chunk, &flows, elapsed, form,
            );
        }
    }
}

#[cube]
fn write_summary(
    tables: &mut Tables,
    table: usize,
    slot: usize,
    chunk: &Chunk,
    states: &States,
    elapsed: Acc,
    #[comptime] form: Form,
) {
    let (count, unrolls) = (comptime!(form.states), comptime!(form.unrolls));
    if chunk.live {
        #[unroll(unrolls)]
        for quad in 0..comptime!(form.quads()) {
            let own = states.quads[quad];
            #[unroll]
            for lane in 0..QUAD {
                if quad * QUAD + lane < count {
                    tables.set(
                        table,
                        slot,
                        quad * QUAD + lane,
                        chunk.channel,
                        own.extract(lane),
                    );
                }
            }
        }
        tables.set(table, slot, count, chunk.channel, elapsed);
    }
}
