//! Scans from stock ops, by doubling: round `k` joins each element with the one `2^k` before it.
//! That is `n log n` work in `log n` ops, and autodiff follows it.

mod product;
mod rows;

use burn::tensor::{Bool, DType, Int, Tensor, activation::sigmoid};
use kindling_kernels::scan::{Gating, ScanOp};

use super::course::Course;
use crate::Segments;
use crate::stock::{degenerate, displaces, in_full_precision, widen};
use rows::Rows;

pub(super) fn float_scan<const D: usize>(
    x: Tensor<D>,
    op: ScanOp,
    course: &Course,
    segments: Option<&Segments>,
) -> Tensor<D> {
    if x.shape().num_elements() == 0 {
        return x;
    }
    let rows = Rows::new(x.dims(), course, segments, &x.device());
    in_full_precision(x, |x| {
        let x = rows.arrange(x);
        let (scanned, identity) = match op {
            ScanOp::Sum => (rows.double(x, |earlier, later| earlier + later), 0.0),
            ScanOp::Prod => (product::scan(&rows, x), 1.0),
            ScanOp::Max => (
                rows.double(x, |earlier, later| pick(earlier, later, Tensor::greater)),
                f64::NEG_INFINITY,
            ),
            ScanOp::Min => (
                rows.double(x, |earlier, later| pick(earlier, later, Tensor::lower)),
                f64::INFINITY,
            ),
            ScanOp::LogSumExp => {
                let vanishes = x.clone().equal_elem(f64::NEG_INFINITY);
                // The mask changes no value, but stops the gradient.
                let x = x.mask_fill(vanishes, f64::NEG_INFINITY);
                // Far from zero, a logarithm in f32 is too coarse to take the gradient from.
                let (dtype, has_doubles) = (x.dtype(), x.device().supports_dtype(DType::F64));
                let x = if has_doubles { x.cast(DType::F64) } else { x };
                (rows.double(x, log_add_exp).cast(dtype), f64::NEG_INFINITY)
            }
        };
        let before_all = scanned.full_like(identity);
        rows.finish(scanned, before_all)
    })
}

pub(super) fn int_scan<const D: usize>(
    x: Tensor<D, Int>,
    op: ScanOp,
    course: &Course,
    segments: Option<&Segments>,
) -> Tensor<D, Int> {
    if x.shape().num_elements() == 0 {
        return x;
    }
    let rows = Rows::new(x.dims(), course, segments, &x.device());
    let (x, dtype) = (rows.arrange(x.clone()), x.dtype());
    let unused_bits = 64 - 8 * dtype.size();
    let (identity, join): (_, fn(_, _) -> _) = match op {
        ScanOp::Sum => (x.zeros_like(), Tensor::add),
        ScanOp::Prod => (x.ones_like(), Tensor::mul),
        ScanOp::Max if dtype.is_uint() => (x.zeros_like(), Tensor::max_pair),
        ScanOp::Max => (x.full_like(i64::MIN >> unused_bits), Tensor::max_pair),
        ScanOp::Min if dtype.is_uint() => (x.full_like(u64::MAX >> unused_bits), Tensor::min_pair),
        ScanOp::Min => (x.full_like(i64::MAX >> unused_bits), Tensor::min_pair),
        ScanOp::LogSumExp => unreachable!("refused at the call"),
    };
    rows.finish(rows.double(x, join), identity)
}

pub(super) fn linear_recurrence<const D: usize>(
    gates: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    gating: Gating,
    course: &Course,
    segments: Option<&Segments>,
) -> Tensor<D> {
    let shape = inputs.dims();
    if shape.contains(&0) {
        let others = [Some(gates), initial].into_iter().flatten();
        return others.fold(inputs, |states, other| states + degenerate(other, shape));
    }
    let rows = Rows::new(shape, course, segments, &inputs.device());
    in_full_precision(inputs, |inputs| {
        let (gates, inputs) = (rows.arrange(widen(gates)), rows.arrange(inputs));
        let (gates, inputs) = match gating {
            Gating::Given => (gates, inputs),
            Gating::Logits => (sigmoid(-gates.clone()), sigmoid(gates) * inputs),
        };
        let starts = initial.map_or_else(
            || inputs.zeros_like(),
            |initial| rows.spread(widen(initial)),
        );
        let entering = starts.clone().mask_fill(rows.reaches_back(1), 0);
        let inputs = inputs + times(gates.clone(), entering);
        rows.finish(recur(&rows, gates, inputs), starts)
    })
}

fn recur(rows: &Rows, mut gates: Tensor<2>, mut states: Tensor<2>) -> Tensor<2> {
    for distance in rows.distances() {
        let out_of_reach = rows.reaches_back(distance).bool_not();
        let earlier = |values: &Tensor<2>| {
            rows::shift(values.clone(), distance).mask_fill(out_of_reach.clone(), 0)
        };
        states = times(gates.clone(), earlier(&states)) + states;
        gates = times(gates.clone(), earlier(&gates));
    }
    states
}

/// `a * b`, except that a zero wins over an infinity or a NaN, in the gradient too.
fn times(a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    let largest = if a.dtype() == DType::F64 {
        f64::MAX
    } else {
        f64::from(f32::MAX)
    };
    let against = |value: Tensor<2>, other: &Tensor<2>| {
        let constant = value.clone().detach();
        let finite = constant
            .clone()
            .mask_fill(constant.is_nan(), 0)
            .clamp(-largest, largest);
        value.mask_where(other.clone().equal_elem(0), finite)
    };
    against(a.clone(), &b) * against(b, &a)
}

fn pick(
    earlier: Tensor<2>,
    later: Tensor<2>,
    beats: fn(Tensor<2>, Tensor<2>) -> Tensor<2, Bool>,
) -> Tensor<2> {
    earlier
        .clone()
        .mask_where(displaces(later.clone(), earlier, beats), later)
}

fn log_add_exp(a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    let larger = pick(a.clone(), b.clone(), Tensor::greater).detach();
    // An infinity or a NaN is the result as it stands, and must not reach the gradient.
    let special = larger.clone().is_finite().bool_not();
    let weight = |value: Tensor<2>| (value - larger.clone()).mask_fill(special.clone(), 0).exp();
    (weight(a) + weight(b)).log() + larger
}
