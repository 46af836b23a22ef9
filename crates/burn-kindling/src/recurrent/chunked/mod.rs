//! Mamba-2's SSD and the gated delta rule, which are two rules of one recurrence.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod delta;
mod ssd;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::recurrent::{ChunkedSizes, Rule};

use super::from_dispatch;
use crate::Segments;
use crate::backend::direct;
use crate::check::types::widened;
use crate::check::{
    addressable, companion, element_count, other_result, parameter, require, runs_ragged_kernels,
};
use crate::stock::widen;
use backend::{ChunkedOps, Operands};
pub(crate) use delta::named_gated_delta_rule;
pub use delta::{DeltaInput, gated_delta_rule};
pub(crate) use ssd::named_ssd;
pub use ssd::{SsdInput, ssd};

/// A call of either op, under the names of [`kindling_kernels::recurrent::Chunked`]. The second
/// gate has `D` dims.
struct Call<const D: usize> {
    rule: Rule,
    q: Tensor<3>,
    k: Tensor<3>,
    v: Tensor<3>,
    gates: (Tensor<2>, Tensor<D>),
    skip: Option<Tensor<1>>,
    delta_bias: Option<Tensor<1>>,
    initial: Option<Tensor<4>>,
}

impl<const D: usize> Call<D> {
    #[track_caller]
    fn run(self, op: &str, segments: &Segments) -> (Tensor<3>, Tensor<4>) {
        let sizes = self.checked_sizes(op, segments);
        let Self {
            rule,
            q,
            k,
            v,
            gates: (first, second),
            skip,
            delta_bias,
            initial,
        } = self;
        let (shape, dtype, device) = (v.dims(), v.dtype(), v.device());
        let state_shape = sizes.state_shape();
        let accelerated = runs_ragged_kernels(op, &v, segments, &shape);
        other_result(op, &device, widened(dtype), &state_shape);
        if !accelerated {
            let loops = stock::Chunked {
                segments: segments.clone(),
                sizes,
            };
            let [v, q, k] = [v, q, k].map(direct::Input::from);
            let [skip, delta_bias] = [skip, delta_bias].map(direct::Input::from);
            let inputs = [
                v,
                q,
                k,
                first.into(),
                second.into(),
                skip,
                delta_bias,
                initial.into(),
            ];
            let finals = (state_shape, widened(dtype));
            return direct::run_pair(op, loops, inputs, (shape, dtype), finals);
        }
        // The keys may be a view that is larger than the values.
        addressable(op, &device, element_count(op, &k.dims()));
        #[cfg(feature = "_cube")]
        cube::check_scratch(op, sizes, &v);
        let first = if rule.corrects() { widen(first) } else { first };
        let operands = Operands {
            v: v.into_dispatch(),
            q: q.into_dispatch(),
            k: k.into_dispatch(),
            first_gate: first.into_dispatch(),
            second_gate: widen(second).into_dispatch(),
            skip: skip.map(widen).into(),
            delta_bias: delta_bias.map(widen).into(),
            initial: initial.map(widen).into(),
        };
        from_dispatch(Dispatch::chunked_scan(
            operands,
            segments.bounds(),
            rule,
            state_shape,
        ))
    }

    #[track_caller]
    fn checked_sizes(&self, op: &str, segments: &Segments) -> ChunkedSizes {
        let Self {
            rule,
            q,
            k,
            v,
            gates: (first, second),
            ..
        } = self;
        let sizes = require(
            op,
            ChunkedSizes::new(*rule, &k.dims(), &v.dims(), &segments.counts()),
        );
        let [of_q, of_k, _, of_first, of_second] = rule.names();
        let [rows, heads, _] = v.dims();
        companion(op, of_k, k, v, &k.dims());
        companion(op, of_q, q, v, &k.dims());
        if rule.corrects() {
            parameter(op, of_first, first, v, &[rows, heads]);
            parameter(op, of_second, second, v, &[rows, heads]);
        } else {
            companion(op, of_first, first, v, &[rows, heads]);
            parameter(op, of_second, second, v, &[heads]);
        }
        for (name, vector) in [("skip", &self.skip), ("delta_bias", &self.delta_bias)] {
            if let Some(vector) = vector {
                parameter(op, name, vector, v, &[heads]);
            }
        }
        if let Some(initial) = &self.initial {
            parameter(op, "initial", initial, v, &sizes.state_shape());
        }
        sizes
    }
}
