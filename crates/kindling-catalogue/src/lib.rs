//! Each op described once, for the op tests, the property tests, `cross_backend`, conformance and
//! the op benchmark.
//!
//! An op's description has two parts. A type that implements [`Op`] stands for one call, with its
//! sizes and options: it names the inputs, applies the public function, and gives the f64 oracle,
//! the stock baselines, the kernel calls and the cost. An [`Entry`] lists the calls worth making.
//!
//! To add an op, write both in its family's module, add a line to [`for_each_op`], and write a
//! function of the same name in the Python package `twins`. No driver needs an edit.

pub mod activation;
mod array;
pub mod attention;
mod baseline;
mod case;
pub mod elementwise;
pub mod embedding;
mod entry;
mod graph;
pub mod linear;
pub mod norm;
mod op;
mod operand;
mod optim;
pub mod patches;
pub mod ragged;
pub mod recurrent;
pub mod samples;
pub mod scan;
mod sizes;
mod sort;
mod tensor;
pub mod tolerance;
pub mod transformer;
mod variant;

pub use array::Array;
pub use baseline::Baseline;
pub use case::{Case, Tier};
pub use entry::{Benchmark, Class, Entry, FLOATS};
pub use op::{Backward, Cost, Function, KernelContext, Launched, Op, Outcome, Settings};
pub use operand::{Element, Operand, Storage};
pub use sizes::Scale;
pub use tensor::{AnyTensor, backward, download, upload};
pub use variant::{Force, Layout, Variant};

/// Calls the macro `$each` on every op, as `family::name`.
#[macro_export]
macro_rules! for_each_op {
    ($each:ident) => {
        $each!(ragged::seq2col);
        $each!(ragged::segment_sum);
        $each!(ragged::segment_mean);
        $each!(ragged::segment_max);
        $each!(ragged::segment_min);
        $each!(ragged::segment_softmax);
        $each!(ragged::segment_log_softmax);
        $each!(ragged::segment_logsumexp);
        $each!(ragged::segment_broadcast);
        $each!(ragged::segment_first);
        $each!(ragged::segment_last);
        $each!(ragged::pad);
        $each!(ragged::unpad);
        $each!(activation::maxout);
        $each!(activation::mish);
        $each!(activation::pointwise);
        $each!(activation::swiglu);
        $each!(activation::geglu);
        $each!(scan::cumsum);
        $each!(scan::cumprod);
        $each!(scan::cummax);
        $each!(scan::cummin);
        $each!(scan::logcumsumexp);
        $each!(scan::linear_recurrence);
        $each!(scan::gated_recurrence);
        $each!(scan::scan_with);
        $each!(recurrent::causal_conv1d);
        $each!(recurrent::selective_scan);
        $each!(recurrent::ssd);
        $each!(recurrent::gated_delta_rule);
        $each!(patches::im2col);
        $each!(patches::col2im);
        $each!(sort::sort);
        $each!(sort::top_k);
        $each!(elementwise::scale_bias);
        $each!(elementwise::affine);
        $each!(elementwise::pairwise);
        $each!(elementwise::pairwise_scalar);
        $each!(embedding::embedding_bag);
        $each!(embedding::selection_gather);
        $each!(graph::aggregate);
        $each!(graph::scatter_pool);
        $each!(graph::weighted_aggregate);
        $each!(graph::edge_softmax);
        $each!(graph::edge_dot);
        $each!(graph::graph_attention);
        $each!(norm::activation_norm);
        $each!(norm::rms_norm);
        $each!(norm::layer_norm);
        $each!(transformer::rotary);
        $each!(transformer::rotary_at);
        $each!(transformer::cross_entropy);
        $each!(transformer::linear_cross_entropy);
        $each!(attention::attention);
        $each!(attention::cross_attention);
        $each!(optim::fused_adamw);
        $each!(linear::linear);
        $each!(linear::tall_linear);
        $each!(linear::segment_linear);
        $each!(linear::window_linear);
        $each!(linear::window_maxout);
        $each!(linear::window_encoder);
        $each!(linear::convolution);
    };
}

/// Every op's entry, in the order of [`for_each_op`].
pub fn entries() -> Vec<Entry> {
    entries_where(|_| true)
}

/// The entry of the op with this name, if there is one.
pub fn entry(name: &str) -> Option<Entry> {
    entries_where(|other| other == name).pop()
}

fn entries_where(wanted: impl Fn(&str) -> bool) -> Vec<Entry> {
    let mut entries = Vec::new();
    macro_rules! add {
        ($family:ident::$op:ident) => {
            let name = stringify!($op);
            if wanted(name) {
                entries.push(Entry {
                    name,
                    ..$family::$op()
                });
            }
        };
    }
    for_each_op!(add);
    entries
}

/// The index of the maximum: the first NaN if there is one, or else the first of the largest.
fn first_max(values: impl Iterator<Item = f64>) -> Option<usize> {
    let beats = |new: f64, old: f64| !old.is_nan() && (new.is_nan() || new > old);
    let best = values
        .enumerate()
        .reduce(|old, new| if beats(new.1, old.1) { new } else { old });
    best.map(|(index, _)| index)
}

/// What an op's description is written with.
mod prelude {
    pub use burn::tensor::{DType, Device, Tensor};
    pub use kindling_kernels::{KernelError, TensorHandle};
    pub use proptest::prelude::{Just, Strategy, any, prop_oneof};
    pub use proptest::sample::select;
    pub use serde::{Deserialize, Serialize};

    pub(crate) use crate::Class::*;
    pub(crate) use crate::op::unpack;
    pub(crate) use crate::{
        AnyTensor, Array, Backward, Baseline, Benchmark, Case, Cost, Entry, Force, Function,
        KernelContext, Launched, Layout, Op, Operand, Outcome, Scale, Storage, Variant, each_rank,
        with_rank,
    };
    pub(crate) use crate::{baseline, sizes};
}
