//! The backward kernel, in which a group of units takes one row after another.

use cubecl::prelude::*;

use super::inputs::{Inputs, Prefetch};
use super::pieces::{PartWriter, spread};
use super::sums::{ParameterSums, Summed};
use crate::families::norm::moments::Moments;
use crate::families::norm::row::Rows;
use crate::launch::{Optional, OptionalExpand, Target, TripCount};
use crate::primitives::tile::leave_registers_for;

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn norm_backward<E: Float, P: Float, A: Float, I: Int, N: Size>(
    inputs: &Inputs<E, P, I, N>,
    of_x: &mut Optional<Target<E, N>>,
    partials: &mut Optional<Target<A, N>>,
    rows: &Rows,
    slots: &TripCount,
    blocks: usize,
    cubes: usize,
    #[comptime] summed: Summed,
    #[comptime] resident_cubes: Option<usize>,
    #[define(E, P, A, I)] _types: [ElemType; 4],
) {
    #[comptime]
    if let Some(cubes) = resident_cubes {
        leave_registers_for::<A>(cubes);
    }
    let layout = comptime!(rows.layout);
    let (items, pieces) = (comptime!(layout.items), comptime!(layout.pieces));
    let (unroll, unroll_pieces) = (
        comptime!(layout.unrolls_items),
        comptime!(layout.unrolls_pieces()),
    );
    let mut sums = ParameterSums::<A, N>::new(partials, rows, slots, summed);
    let mut writer = PartWriter::<E, N>::new(layout);

    let mut block = select(CUBE_POS < cubes, CUBE_POS, blocks);
    let mut prefetch = Prefetch::<E, N>::new(layout);
    prefetch.load::<P, I>(inputs, rows, block);
    while block < blocks {
        let row = rows.row(block);
        let held = prefetch.terms::<P, A, I>(inputs, rows, row);
        prefetch.load::<P, I>(inputs, rows, block + cubes);
        let mut values = Array::<Vector<A, N>>::new(items);
        let mut scaled = Array::<Vector<A, N>>::new(items);
        #[unroll(unroll)]
        for item in 0..rows.items.get() {
            let terms = inputs.terms::<A>(&held, rows, row, item);
            let scale = Vector::<A, N>::cast_from(inputs.gamma.vector(rows.vector(item)));
            values[item] = terms.value;
            scaled[item] = rows.within::<A, N>(item, terms.adjoint * scale);
        }
        let moments = Moments::<A>::of::<N>(&mut values, &scaled, rows);
        let (factor, mean, along) = (
            Vector::<A, N>::new(moments.factor),
            Vector::<A, N>::new(moments.mean),
            Vector::<A, N>::new(moments.along),
        );
        #[unroll(unroll)]
        for item in 0..rows.items.get() {
            let terms = inputs.terms::<A>(&held, rows, row, item);
            // Centring takes the mean out of the gradient, and scaling its part along the row itself.
            let standard = values[item] * factor;
            let adjoint = (scaled[item] - mean - standard * along) * factor * terms.slope;
            if rows.exists(row, item) {
                sums.add_to_norm(
                    partials,
                    rows,
                    item,
                    terms.adjoint * standard,
                    terms.adjoint,
                );
                #[unroll(unroll_pieces)]
                for part in 0..rows.pieces.get() {
                    let of_part = spread::<A, N>(adjoint, terms.chosen, part, pieces);
                    sums.add_to_bias(partials, rows, item, part, of_part);
                    #[comptime]
                    if let Optional::Some(of_x) = of_x {
                        let total = Vector::cast_from(of_part + Vector::cast_from(terms.bypassing));
                        writer.put(of_x, rows, rows.index(row, item), part, total);
                    }
                }
            }
            #[comptime]
            if let Optional::Some(of_x) = of_x {
                writer.flush(of_x, rows, row, item);
            }
        }
        block += cubes;
    }
    if comptime!(!summed.spills) {
        #[comptime]
        if let Optional::Some(partials) = partials {
            sums.write(partials, rows, slots);
        }
    }
}
