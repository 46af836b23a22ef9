//! The kernel, which takes every form in both directions but for the log sum's forward pass.

use cubecl::prelude::*;

use super::window::{Run, Windows, element};
use crate::families::ragged::policy::softmax::COLUMN_CUBES;
use crate::launch::{Optional, OptionalExpand, Strided, Target};
use crate::primitives::exchange::BlockExchange;
use crate::primitives::fast_math::{self, exp, ln, reciprocal};
use crate::primitives::online_softmax::weighted;
use crate::primitives::operator::Sum;
use crate::primitives::segments::Boundaries;
use crate::primitives::tile::leave_registers_for;

/// Adding this changes no sum but 0, which it makes fit to divide by. Selecting would be slower.
const VANISHING: f32 = 1e-30;

/// The sums are those of an online softmax, as the `P` lanes of a vector. With a `segment_grad`,
/// this is the log sum's gradient.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn softmax_column<E: Float, A: Float, N: Size, P: Size>(
    x: &Strided<E, N>,
    grad: &Optional<Strided<E, N>>,
    segment_grad: &Optional<Strided<E, Const<1>>>,
    segments: &Boundaries,
    out: &mut Target<E, N>,
    windows: &Windows,
    #[comptime] of_logs: bool,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let (exchange_shape, width) = (comptime!(windows.exchange_shape), N::value());
    let (rows, backward) = (comptime!(exchange_shape.items * width), grad.is_some());
    let fast = fast_math::suits::<E>();
    let pools = segment_grad.is_some();
    leave_registers_for::<A>(comptime!(COLUMN_CUBES[usize::from(backward || pools)]));
    let mut vectors = windows.fetch::<E, N>(x);
    let mut grads = #[comptime]
    match grad {
        Optional::Some(grad) => windows.fetch::<E, N>(grad),
        Optional::None => Array::new(comptime!(exchange_shape.items)),
    };
    let run = Run::new(segments, windows, width);
    #[comptime]
    if let Optional::Some(segment_grad) = segment_grad {
        grads = of_own_segments::<E, N>(
            segment_grad,
            segments,
            &run,
            comptime!(exchange_shape.items),
        );
    }
    let mut exchange = BlockExchange::<E, N>::new(exchange_shape);
    exchange.striped_to_blocked(&mut vectors);
    if backward {
        exchange.striped_to_blocked(&mut grads);
    }

    let largest = run.maxima::<E, A, N>(&vectors);
    // Each row keeps its `e`, or for a logarithm the exponent of that.
    let mut exps = Array::<Vector<A, Const<1>>>::new(rows);
    let mut sums = Array::<Vector<A, P>>::new(rows);
    #[unroll]
    for row in 0..rows {
        let exponent = element::<E, A, N>(&vectors, row) - largest[row];
        let e = exp::<A>(exponent.extract(0usize), fast);
        exps[row] = Vector::new(e);
        if comptime!(of_logs && !backward) {
            exps[row] = exponent;
        }
        let mut terms = Vector::<A, P>::new(e);
        if backward {
            let mut grad_sum = element::<E, A, N>(&grads, row);
            if comptime!(!of_logs) {
                grad_sum = weighted::<A, Const<1>>(exps[row], grad_sum);
            }
            terms.insert(1usize, grad_sum.extract(0usize));
        }
        sums[row] = terms;
    }
    run.total::<Sum, A, P>(&mut sums, A::new(0.0f32));

    #[unroll]
    for item in 0..comptime!(exchange_shape.items) {
        let mut results = Vector::<A, N>::empty();
        #[unroll]
        for lane in 0..width {
            let row = comptime!(item * width + lane);
            let sum = sums[row].extract(0usize) + A::new(VANISHING);
            let scale = reciprocal::<A>(sum, fast);
            let mut result = exps[row] * Vector::new(scale);
            if pools {
                result = weighted::<A, Const<1>>(result, element::<E, A, N>(&grads, row));
            } else if comptime!(of_logs && !backward) {
                result = exps[row] - Vector::new(ln::<A>(sum, fast));
            } else if of_logs {
                let grad_sum = Vector::new(sums[row].extract(1usize));
                result =
                    element::<E, A, N>(&grads, row) - weighted::<A, Const<1>>(result, grad_sum);
            } else if backward {
                let mean_grad = Vector::new(sums[row].extract(1usize) * scale);
                result =
                    weighted::<A, Const<1>>(result, element::<E, A, N>(&grads, row) - mean_grad);
            }
            results.insert(lane, result.extract(0usize));
        }
        vectors[item] = Vector::cast_from(results);
    }
    exchange.blocked_to_striped(&mut vectors);
    windows.store::<E, N>(&vectors, out);
}

/// For each row of the `run`, its segment's element of `values`. No segment may be empty.
#[cube]
fn of_own_segments<E: Float, N: Size>(
    values: &Strided<E, Const<1>>,
    segments: &Boundaries,
    run: &Run,
    #[comptime] items: usize,
) -> Array<Vector<E, N>> {
    let (first, width) = (run.first_rank(segments), N::value());
    let mut vectors = Array::new(items);
    #[unroll]
    for item in 0..items {
        let mut vector = Vector::<E, N>::empty();
        #[unroll]
        for lane in 0..width {
            let id = first + run.started_by(comptime!(item * width + lane));
            vector.insert(lane, values.vector(id).extract(0usize));
        }
        vectors[item] = vector;
    }
    vectors
}
