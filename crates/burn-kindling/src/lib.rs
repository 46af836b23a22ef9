//! Ragged sequences, scans and fused ops for [Burn](https://burn.dev), each with its own gradient.
//! On the same packed batches there are also transformers, Mamba, graph networks and sorting.
//!
//! Every op is a plain function on Burn's [`Tensor`](burn::tensor::Tensor), and works with Burn's
//! autodiff. On a CubeCL device, such as CUDA or wgpu, it runs Kindling's kernels forward and
//! backward. On any other backend, such as Flex, it computes the same values and gradients by plain
//! loops on the host, or from Burn's own ops. [`is_accelerated`] tells you which a device does.
//!
//! # A first example
//!
//! A batch of sequences needs no padding here. Its rows lie end to end in one tensor, and a
//! [`Segments`] says how many rows each sequence has. This program averages the words of each
//! sentence, and then takes the gradient.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::{Segments, segment_mean};
//!
//! let device = Device::flex().autodiff(); // Or `Device::cuda(0).autodiff()`.
//! // The first sentence has two words, and the second has one.
//! let sentences = Segments::from_lengths(&[2, 1], &device)?;
//! let words = Tensor::<2>::from_floats([[1.0], [2.0], [7.0]], &device).require_grad();
//!
//! let means = segment_mean(words.clone(), &sentences);
//! assert_eq!(means.to_data().try_to_vec::<f32>()?, [1.5, 7.0]);
//!
//! let grads = means.sum().backward();
//! let grad = words.grad(&grads).ok_or("the words are tracked")?;
//! assert_eq!(grad.into_data().try_to_vec::<f32>()?, [0.5, 0.5, 1.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Where to find things
//!
//! Each family of ops has a module, which opens with an introduction and a worked example. Every op
//! is also exported from the crate root, so `burn_kindling::cumsum` and
//! `burn_kindling::scans::cumsum` are the same function.
//!
//! | Module | What it holds |
//! |---|---|
//! | [`ragged`] | Pooling, windows, softmax and padding over packed sequences |
//! | [`scans`] | Running sums, products and extrema, and linear recurrences |
//! | [`activations`] | Maxout, mish, GELU and other activations |
//! | [`patches`] | Signals, images and volumes to columns of patches, and back |
//! | [`elementwise`] | Scale and bias for each channel, and fused binary ops |
//! | [`embedding`] | Table look-ups pooled into bags, and hashed ids |
//! | [`normalization`] | Bias, activation, layer norm, dropout and residual as one op |
//! | [`matmuls`] | Linear maps of rows, of their windows, and of each segment apart |
//! | [`transformers`] | Attention, norms, rotary positions, gated activations and the cross-entropy loss |
//! | [`recurrences`] | The causal convolution, Mamba's two scans and the gated delta rule, which carry a state |
//! | [`graphs`] | Message passing on graphs, and pooling of unsorted groups |
//! | [`sorting`] | Stable sorts, along a dim or within segments, and the largest few values |
//! | [`nn`] | Layers built from these ops, which save and load like Burn's |
//! | [`optim`] | AdamW as one op for each parameter, or a few for a whole model |
//! | [`training_steps`] | Steps that are recorded once and replayed, and dropout |
//!
//! [`install()`] makes Burn's own `cumsum`, `cumprod`, `cummax` and `cummin` run on Kindling's
//! scan. [`install_matmul`] and [`install_top_k`] do the same for its `matmul` and `topk`.
//!
//! Items that are hidden from these docs serve Kindling's own crates and tests, and may change.
//!
//! # What holds for every op
//!
//! - Tensors may have any strides, and may be empty.
//! - Floats may be f32, f16, bf16 or f64. An op on f16 or bf16 computes in f32 and rounds once. Only
//!   the factors of a matrix product may be [rounded first](matmuls).
//! - Parameters may stay f32 beside f16 or bf16 activations, and then get f32 gradients.
//! - On one device, the same input in the same layout gives the same bits on every run. The
//!   exception is dropout.
//! - No op reads its input back from the device. Only [`pad`] and its relatives may read the lengths
//!   of segments that were made there.
//! - A wrong argument panics at the call, as in Burn. The message names the function or layer that
//!   you called, the argument and the numbers. Constructors that take data, such as
//!   [`Segments::from_lengths`], return an error instead.
//!
//! # Cargo features
//!
//! The features `wgpu`, `vulkan`, `metal`, `cuda`, `cuda-cpp`, `rocm` and `cpu` each add a CubeCL
//! runtime, and `fusion` adds Burn's Fusion. The defaults are `wgpu` and `fusion`. Cargo adds them
//! to your whole build of Burn, where they change what `Device::default()` picks. The repository's
//! `docs/backends.md` explains each feature, and says what has been run on which hardware.
//!
//! # Limits
//!
//! Every op and layer checks the following before it launches or allocates anything, and panics if
//! one fails.
//!
//! - The device must be able to compute in the tensor's type. For example, wgpu's default compiler
//!   has no bf16, i8 or i16. [`Device::supports_dtype`](burn::tensor::Device::supports_dtype) tells
//!   you beforehand. Ops do not take quantized tensors, though layers take quantized weights.
//! - On a CubeCL device, the result must fit in the device's largest buffer. That is a quarter of
//!   the card's memory on CUDA, and the adapter's largest storage buffer on wgpu.
//! - On a CubeCL device, a tensor of 2^31 elements or more needs 64-bit indices. CUDA has them, and
//!   most wgpu adapters do not.
//! - On any other backend, the process must be able to allocate the result and the intermediate
//!   tensors of the forward pass, which may come to at most 1 TiB. The op estimates their size on
//!   the high side, and tries to reserve that much. This respects `ulimit -v`, but cannot see a
//!   container's limit on memory.
//! - A layer's parameters must fit the device in the same way, which its config's `init` checks.
//!
//! These checks refuse a size that can never work. A device can still run out of memory because of
//! what else it holds, or in the backward pass.

// With no runtime, every op takes its stock path and the rest goes unused.
#![cfg_attr(not(feature = "_cube"), allow(unused))]

// Programs import `burn_kindling::*` beside Burn's own globs, so a public module must not share a
// name with one of Burn's (`activation`, `norm`, `linear`). Nor may it share one with a function
// here (`scan`), whose importers would get the module too.
pub mod activations;
pub mod elementwise;
pub mod embedding;
pub mod graphs;
pub mod matmuls;
pub mod nn;
pub mod normalization;
pub mod optim;
pub mod patches;
pub mod ragged;
pub mod recurrences;
pub mod scans;
pub mod sorting;
pub mod training_steps;
pub mod transformers;

mod attend;
mod backend;
mod capture;
mod check;
mod cross_entropy;
mod dropout;
mod gated;
mod graph;
mod install;
mod linear;
mod linear_cross_entropy;
#[cfg(doctest)]
mod manual;
mod maxout;
mod mish;
mod norm;
mod parameter;
mod pointwise;
mod random;
mod recurrent;
mod rotary;
mod scan;
mod scoped;
mod sort;
mod stock;

pub use backend::{is_accelerated, kernel_launches};
pub use install::{InstallError, install, install_matmul, install_top_k};

#[doc(no_inline)]
pub use self::{
    activations::{
        ClippedLinear, clipped_linear, dish, gelu, gelu_tanh, hard_swish, hard_swish_mobilenet,
        maxout, maxout_with_indices, mish, mish_with_threshold, swish,
    },
    elementwise::{
        BinaryOp, Condition, affine, bias, pairwise, pairwise_scalar, scale, scale_bias,
    },
    embedding::{
        BagMode, BagOptions, Bags, Ids, IdsError, embedding_bag, embedding_bag_with,
        weighted_embedding_bag,
    },
    graphs::{
        Graph, GraphError, aggregate, edge_dot, edge_softmax, scatter_pool, weighted_aggregate,
    },
    matmuls::{
        MatmulPrecision, linear, matmul_precision, segment_linear, set_matmul_precision,
        tall_linear, window_linear, window_maxout,
    },
    normalization::{Activation, NormOptions, activation_norm},
    patches::{PatchOptions, col2im, col2im1d, col2im3d, im2col, im2col1d, im2col3d},
    ragged::{
        PadOptions, Pooling, RaggedExt, RaggedFloatExt, Segments, SegmentsError, Selection, pad,
        padding_mask, padding_mask_truncated, segment_broadcast, segment_first, segment_last,
        segment_log_softmax, segment_logsumexp, segment_max, segment_max_with_indices,
        segment_mean, segment_min, segment_min_with_indices, segment_softmax, segment_sum, seq2col,
        seq2col_with_reach, unpad, unpad_truncated,
    },
    recurrences::{
        CausalConvInput, DeltaInput, SelectiveInput, SsdInput, causal_conv1d, gated_delta_rule,
        selective_scan, ssd,
    },
    scans::{
        CustomScanOp, ScanOp, ScanOptions, Term, cummax, cummin, cumprod, cumsum, gated_recurrence,
        gated_recurrence_with_state, linear_recurrence, linear_recurrence_with_state, logcumsumexp,
        scan, scan_with,
    },
    sorting::{SortOptions, sort, top_k},
    transformers::{
        AttentionOptions, LossOptions, LossReduction, RotaryOptions, add_layer_norm, add_rms_norm,
        attention, cross_attention, cross_entropy, geglu, geglu_tanh, layer_norm,
        linear_cross_entropy, rms_norm, rotary, rotary_at, swiglu,
    },
};

#[doc(no_inline)]
pub use self::{
    optim::{FusedAdamW, FusedAdamWConfig, LossScaling, MultiTensorAdamW, StepReport},
    training_steps::{
        CaptureStatus, RefillError, RowBuffer, StepInputs, StepOutput, TrainingStep, dropout,
        seeded,
    },
};

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
