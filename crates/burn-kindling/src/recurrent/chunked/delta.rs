//! The gated delta rule.

use burn::tensor::Tensor;
use kindling_kernels::recurrent::Rule;

use super::Call;
use crate::Segments;

pub(super) const OP: &str = "gated_delta_rule";

/// The tensors and options of a [`gated_delta_rule`].
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{DeltaInput, Segments, gated_delta_rule};
/// # let device = Device::flex();
/// let row = |value: f32| Tensor::<3>::full([1, 1, 1], value, &device);
/// let (log_decay, beta) = (Tensor::zeros([1, 1], &device), Tensor::full([1, 1], 0.5, &device));
/// let input = DeltaInput::new(row(32.0), row(64.0), row(6.0), log_decay, beta)
///     .with_l2_norm(true)
///     .with_initial(Tensor::full([1, 1, 1, 1], 2.0, &device))
///     .with_scale(10.0);
/// let (y, state) = gated_delta_rule(input, &Segments::single(1, &device));
/// // The state goes half of the way from 2 to 6.
/// assert_eq!(state.into_scalar::<f32>(), 4.0);
/// assert_eq!(y.into_scalar::<f32>(), 40.0);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeltaInput {
    q: Tensor<3>,
    k: Tensor<3>,
    v: Tensor<3>,
    log_decay: Tensor<2>,
    beta: Tensor<2>,
    initial: Option<Tensor<4>>,
    scale: Option<f64>,
    l2_norm: bool,
}

impl DeltaInput {
    /// Writes the values `v`, of shape `[rows, heads, value dim]`, under the keys `k`, and reads
    /// them with the queries `q`. Both of those have shape `[rows, heads, key dim]`.
    ///
    /// `log_decay` is the logarithm of how much of the state each row keeps, so it is usually
    /// negative. `beta` is how far a row moves what its key holds towards its value, usually from 0
    /// to 1. Both have shape `[rows, heads]`, and may be f32 beside f16 or bf16 rows.
    pub fn new(
        q: Tensor<3>,
        k: Tensor<3>,
        v: Tensor<3>,
        log_decay: Tensor<2>,
        beta: Tensor<2>,
    ) -> Self {
        Self {
            q,
            k,
            v,
            log_decay,
            beta,
            initial: None,
            scale: None,
            l2_norm: false,
        }
    }

    /// Sets the finite number that multiplies the result. The default is `1 / sqrt(key dim)`.
    pub fn with_scale(mut self, scale: f64) -> Self {
        self.scale = Some(scale);
        self
    }

    /// First divides each query and each key by `sqrt(sum of its squares + 1e-6)`. Without this,
    /// the state can grow without bound wherever `beta` times a key's squared length is above 2.
    pub fn with_l2_norm(mut self, l2_norm: bool) -> Self {
        self.l2_norm = l2_norm;
        self
    }

    /// Starts each segment from these states instead of zeros. `initial` has shape
    /// `[segments, heads, key dim, value dim]`.
    pub fn with_initial(mut self, initial: Tensor<4>) -> Self {
        self.initial = Some(initial);
        self
    }
}

/// Runs the gated delta rule of Yang, Kautz and Hatamizadeh's Gated DeltaNet along each segment.
///
/// Each head's state `S` is a matrix that maps keys to values. At each row it decays, is corrected
/// towards the row's value, and is then read:
///
/// ```text
/// S = exp(log_decay) * S
/// S = S + k (beta * (v - S^T k))^T
/// y = scale * S^T q
/// ```
///
/// The second result is each segment's [final states](crate::recurrences), of shape
/// `[segments, heads, key dim, value dim]`.
///
/// # Panics
///
/// Panics if the key dim is 0 or more than 256, if the scale is not finite, if `segments` does not
/// have exactly the rows of `v`, or if the shapes, types or devices of the tensors do not match.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{DeltaInput, Segments, gated_delta_rule};
/// # let device = Device::flex();
/// let ones = || Tensor::<3>::ones([3, 1, 1], &device);
/// // Nothing decays, and each row takes the state half of the way to its value.
/// let (log_decay, beta) = (Tensor::zeros([3, 1], &device), Tensor::full([3, 1], 0.5, &device));
/// let input = DeltaInput::new(ones(), ones(), ones(), log_decay, beta);
/// let (y, states) = gated_delta_rule(input, &Segments::from_lengths(&[2, 1], &device)?);
/// assert_eq!(y.into_data().try_to_vec::<f32>()?, [0.5, 0.75, 0.5]);
/// assert_eq!(states.into_data().try_to_vec::<f32>()?, [0.75, 0.5]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(
    alias = "chunk_gated_delta_rule",
    alias = "fused_recurrent_gated_delta_rule"
)]
#[track_caller]
pub fn gated_delta_rule(input: DeltaInput, segments: &Segments) -> (Tensor<3>, Tensor<4>) {
    named_gated_delta_rule(OP, input, segments)
}

#[track_caller]
pub(crate) fn named_gated_delta_rule(
    op: &str,
    input: DeltaInput,
    segments: &Segments,
) -> (Tensor<3>, Tensor<4>) {
    let key_dim = input.k.dims()[2] as f64;
    let scale = input.scale.unwrap_or(key_dim.sqrt().recip());
    let call = Call {
        rule: Rule::Delta {
            scale,
            l2_norm: input.l2_norm,
        },
        q: input.q,
        k: input.k,
        v: input.v,
        gates: (input.log_decay, input.beta),
        skip: None,
        delta_bias: None,
        initial: input.initial,
    };
    call.run(op, segments)
}
