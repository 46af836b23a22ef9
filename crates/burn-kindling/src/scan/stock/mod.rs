//! Scans from stock ops, by Hillis and Steele's recursive doubling: round `k` joins each element
//! with the one `2^k` before it. That is `n log n` work in `log n` ops, and autodiff follows it.

mod product;
mod rows;

use burn::tensor::{Bool, DType, Int, Tensor, activation::sigmoid, kind::Basic};
use kindling_kernels::scan::{Gating, ScanOp};

use super::params::ScanParams;
use crate::Segments;
use crate::stock::{
    INDEX, check_scratch, degenerate, in_full_precision, replaces_extremum, widen, working_size,
};
use rows::Rows;

#[track_caller]
pub(super) fn float_scan<const D: usize>(
    name: &str,
    x: Tensor<D>,
    op: ScanOp,
    params: &ScanParams,
    segments: Option<&Segments>,
) -> Tensor<D> {
    if x.shape().num_elements() == 0 {
        return x;
    }
    let float = working_size(x.dtype());
    let (live, kept) = match op {
        ScanOp::Sum | ScanOp::Max | ScanOp::Min => (7 * float, 3 * size_of::<bool>()),
        ScanOp::Prod => (10 * float, 2 * float),
        ScanOp::LogSumExp => (7 * size_of::<f64>(), 4 * size_of::<f64>()),
    };
    let kept = if x.is_tracked() { kept } else { 0 };
    check_peak(name, &x, params, segments, live, kept);
    let rows = Rows::new(x.dims(), params, segments, &x.device());
    in_full_precision(x, |x| {
        let x = rows.arrange(x);
        let (scanned, identity) = match op {
            ScanOp::Sum => (rows.hillis_steele(x, |earlier, later| earlier + later), 0.0),
            ScanOp::Prod => (product::scan(&rows, x), 1.0),
            ScanOp::Max => (
                rows.hillis_steele(x, |earlier, later| pick(earlier, later, Tensor::greater)),
                f64::NEG_INFINITY,
            ),
            ScanOp::Min => (
                rows.hillis_steele(x, |earlier, later| pick(earlier, later, Tensor::lower)),
                f64::INFINITY,
            ),
            ScanOp::LogSumExp => {
                let vanishes = x.clone().equal_elem(f64::NEG_INFINITY);
                // The mask changes no value, but stops the gradient.
                let x = x.mask_fill(vanishes, f64::NEG_INFINITY);
                // Far from zero, a logarithm in f32 is too coarse to take the gradient from.
                let (dtype, has_doubles) = (x.dtype(), x.device().supports_dtype(DType::F64));
                let x = if has_doubles { x.cast(DType::F64) } else { x };
                (
                    rows.hillis_steele(x, log_add_exp).cast(dtype),
                    f64::NEG_INFINITY,
                )
            }
        };
        let before_all = scanned.full_like(identity);
        rows.finish(scanned, before_all)
    })
}

#[track_caller]
pub(super) fn int_scan<const D: usize>(
    name: &str,
    x: Tensor<D, Int>,
    op: ScanOp,
    params: &ScanParams,
    segments: Option<&Segments>,
) -> Tensor<D, Int> {
    if x.shape().num_elements() == 0 {
        return x;
    }
    check_peak(name, &x, params, segments, 7 * working_size(x.dtype()), 0);
    let rows = Rows::new(x.dims(), params, segments, &x.device());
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
    rows.finish(rows.hillis_steele(x, join), identity)
}

#[track_caller]
pub(super) fn linear_recurrence<const D: usize>(
    name: &str,
    gates: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    gating: Gating,
    params: &ScanParams,
    segments: Option<&Segments>,
) -> Tensor<D> {
    let shape = inputs.dims();
    if shape.contains(&0) {
        let others = [Some(gates), initial].into_iter().flatten();
        return others.fold(inputs, |states, other| states + degenerate(other, shape));
    }
    let tracked = [&gates, &inputs]
        .into_iter()
        .chain(&initial)
        .any(Tensor::is_tracked);
    let float = working_size(inputs.dtype());
    let kept = if tracked { 6 * float } else { 0 };
    check_peak(name, &inputs, params, segments, 9 * float, kept);
    let rows = Rows::new(shape, params, segments, &inputs.device());
    in_full_precision(inputs, |inputs| {
        let (gates, inputs) = (rows.arrange(widen(gates)), rows.arrange(inputs));
        let (gates, inputs) = match gating {
            Gating::Given => (gates, inputs),
            Gating::Logits => (sigmoid(-gates.clone()), sigmoid(gates) * inputs),
        };
        let starts = initial.map_or_else(
            || inputs.zeros_like(),
            |initial| rows.broadcast(widen(initial)),
        );
        let entering = starts.clone().mask_fill(rows.reaches_back(1), 0);
        let inputs = inputs + times(gates.clone(), entering);
        rows.finish(scan_recurrence(&rows, gates, inputs), starts)
    })
}

/// Checks the memory for a scan that holds `live` bytes for each element of `x`, while autodiff
/// keeps `kept` more from each round.
#[track_caller]
fn check_peak<const D: usize, K: Basic>(
    name: &str,
    x: &Tensor<D, K>,
    params: &ScanParams,
    segments: Option<&Segments>,
    live: usize,
    kept: usize,
) {
    let length: usize = params.dims.iter().map(|&dim| x.dims()[dim]).product();
    let longest = segments.map_or(length, Segments::longest);
    let rounds = longest.next_power_of_two().ilog2() as usize;
    let per_element = live + kept * (rounds + 1);
    let sequences = segments.map_or(1, Segments::len);
    check_scratch(
        name,
        &[
            (per_element, x.shape().num_elements()),
            (INDEX, length),
            (3 * INDEX, sequences),
        ],
    );
}

fn scan_recurrence(rows: &Rows, mut gates: Tensor<2>, mut states: Tensor<2>) -> Tensor<2> {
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
        .mask_where(replaces_extremum(later.clone(), earlier, beats), later)
}

fn log_add_exp(a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    let larger = pick(a.clone(), b.clone(), Tensor::greater).detach();
    // An infinity or a NaN is the result as it stands, and must not reach the gradient.
    let special = larger.clone().is_finite().bool_not();
    let weight = |value: Tensor<2>| (value - larger.clone()).mask_fill(special.clone(), 0).exp();
    (weight(a) + weight(b)).log() + larger
}
