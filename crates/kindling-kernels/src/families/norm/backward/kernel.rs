//! The backward kernel, in which a group of units takes one row after another.

use cubecl::prelude::*;

use super::pieces::{PartWriter, chosen_biases, spread};
use super::sums::{ParameterSums, Summed};
use crate::families::norm::moments::Moments;
use crate::families::norm::row::Rows;
use crate::launch::{Optional, OptionalExpand, Strided, Target, read_or};
use crate::primitives::dropout::{Dropout, dropped};
use crate::primitives::tile::leave_registers_for;

/// This unit's share of a row's inputs, as they lie in memory.
#[derive(CubeType)]
struct Loaded<E: Float, N: Size> {
    grads: Array<Vector<E, N>>,
    values: Array<Vector<E, N>>,
    pieces: Array<Vector<u32, N>>,
    bypassing: Array<Vector<E, N>>,
}

#[cube]
impl<E: Float, N: Size> Loaded<E, N> {
    fn new(#[comptime] items: usize) -> Loaded<E, N> {
        Loaded::<E, N> {
            grads: Array::new(items),
            values: Array::new(items),
            pieces: Array::new(items),
            bypassing: Array::new(items),
        }
    }

    fn load<I: Int>(
        &mut self,
        grad: &Strided<E, N>,
        picked: &Strided<E, N>,
        picked_pieces: &Optional<Strided<I, N>>,
        bypass: &Optional<Strided<E, N>>,
        rows: &Rows,
        block: usize,
    ) {
        let unroll = comptime!(rows.layout.unrolls_items);
        #[unroll(unroll)]
        for item in 0..comptime!(rows.layout.items) {
            let index = rows.index(rows.row(block), item);
            self.grads[item] = grad.vector(index);
            self.values[item] = picked.vector(index);
            self.pieces[item] = read_or::<I, u32, N>(picked_pieces, index, 0u32);
            self.bypassing[item] = read_or::<E, E, N>(bypass, index, E::new(-0.0f32));
        }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn norm_backward<E: Float, P: Float, A: Float, I: Int, N: Size>(
    grad: &Strided<E, N>,
    picked: &Strided<E, N>,
    picked_pieces: &Optional<Strided<I, N>>,
    bias: &Optional<Strided<P, N>>,
    gamma: &Strided<P, N>,
    dropout: &Optional<Dropout>,
    bypass: &Optional<Strided<E, N>>,
    of_x: &mut Optional<Target<E, N>>,
    partials: &mut Optional<Target<A, N>>,
    rows: &Rows,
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
    let mut sums = ParameterSums::<A, N>::new(layout, summed);
    let mut writer = PartWriter::<E, N>::new(layout);

    let mut block = select(CUBE_POS < cubes, CUBE_POS, blocks);
    let mut loaded = Loaded::<E, N>::new(items);
    if comptime!(layout.unrolls_items) {
        loaded.load::<I>(grad, picked, picked_pieces, bypass, rows, block);
    }
    while block < blocks {
        if comptime!(!layout.unrolls_items) {
            loaded.load::<I>(grad, picked, picked_pieces, bypass, rows, block);
        }
        let row = rows.row(block);
        let mut values = Array::<Vector<A, N>>::new(items);
        let mut slopes = Array::<Vector<A, N>>::new(items);
        let mut adjoints = Array::<Vector<A, N>>::new(items);
        let mut chosen = Array::<Vector<u32, N>>::new(items);
        let mut bypassing = Array::<Vector<E, N>>::new(items);
        #[unroll(unroll)]
        for item in 0..items {
            let vector = rows.vector(item);
            let incoming = Vector::<A, N>::cast_from(loaded.grads[item]);
            adjoints[item] = dropped::<A, N>(incoming, dropout, row, vector);
            chosen[item] = loaded.pieces[item];
            bypassing[item] = loaded.bypassing[item];
            let biases = chosen_biases::<P, A, N>(bias, chosen[item], vector, pieces);
            let (value, slope) =
                rows.activate::<A, N>(Vector::cast_from(loaded.values[item]) + biases);
            values[item] = value;
            slopes[item] = slope;
        }
        if comptime!(layout.unrolls_items) {
            loaded.load::<I>(grad, picked, picked_pieces, bypass, rows, block + cubes);
        }
        let mut scaled = Array::<Vector<A, N>>::new(items);
        #[unroll(unroll)]
        for item in 0..items {
            let scale = Vector::<A, N>::cast_from(gamma.vector(rows.vector(item)));
            scaled[item] = rows.within::<A, N>(item, adjoints[item] * scale);
        }
        let moments = Moments::<A>::of::<N>(&mut values, &scaled, rows);
        let (factor, mean, along) = (
            Vector::<A, N>::new(moments.factor),
            Vector::<A, N>::new(moments.mean),
            Vector::<A, N>::new(moments.along),
        );
        #[unroll(unroll)]
        for item in 0..items {
            // Centring takes the mean out of the gradient, and scaling its part along the row itself.
            let standard = values[item] * factor;
            let adjoint = (scaled[item] - mean - standard * along) * factor * slopes[item];
            if rows.exists(row, item) {
                sums.add_to_norm(item, adjoints[item] * standard, adjoints[item]);
                #[unroll(unroll_pieces)]
                for part in 0..pieces {
                    let of_part = spread::<A, N>(adjoint, chosen[item], part, pieces);
                    sums.add_to_bias(item, part, of_part);
                    #[comptime]
                    if let Optional::Some(of_x) = of_x {
                        let total = Vector::cast_from(of_part + Vector::cast_from(bypassing[item]));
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
    #[comptime]
    if let Optional::Some(partials) = partials {
        sums.write(partials, rows);
    }
}
