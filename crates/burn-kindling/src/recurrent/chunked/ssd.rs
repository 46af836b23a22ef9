//! Mamba-2's state space duality (SSD).

use burn::tensor::Tensor;
use kindling_kernels::recurrent::Rule;

use super::Call;
use crate::Segments;

pub(super) const OP: &str = "ssd";

/// The tensors and options of an [`ssd`].
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, SsdInput, ssd};
/// # let device = Device::flex();
/// let row = |value: f32| Tensor::<3>::full([1, 1, 1], value, &device);
/// let of_head = |value: f32| Tensor::<1>::full([1], value, &device);
/// let delta = Tensor::full([1, 1], 25.0, &device);
/// let input = SsdInput::new(row(2.0), delta, of_head(0.0), row(1.0), row(1.0))
///     .with_delta_bias(of_head(5.0))
///     .with_softplus(true)
///     .with_initial(Tensor::ones([1, 1, 1, 1], &device))
///     .with_skip(of_head(4.0));
/// let (y, state) = ssd(input, &Segments::single(1, &device));
/// assert_eq!(state.into_scalar::<f32>(), 1.0 + 30.0 * 2.0);
/// assert_eq!(y.into_scalar::<f32>(), 61.0 + 4.0 * 2.0);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SsdInput {
    x: Tensor<3>,
    delta: Tensor<2>,
    a: Tensor<1>,
    b: Tensor<3>,
    c: Tensor<3>,
    skip: Option<Tensor<1>>,
    delta_bias: Option<Tensor<1>>,
    initial: Option<Tensor<4>>,
    softplus: bool,
}

impl SsdInput {
    /// Scans `x`, of shape `[rows, heads, dim]`, with `n` states for each channel.
    ///
    /// `delta`, of shape `[rows, heads]`, is the time step. `a`, of shape `[heads]`, is the rate at
    /// which a head's states grow, and is usually negative. `b` and `c`, of shape
    /// `[rows, groups, n]`, say how much of each row goes into each state, and how much of each
    /// state comes out. Head `i` uses group `i / (heads / groups)`.
    pub fn new(x: Tensor<3>, delta: Tensor<2>, a: Tensor<1>, b: Tensor<3>, c: Tensor<3>) -> Self {
        Self {
            x,
            delta,
            a,
            b,
            c,
            skip: None,
            delta_bias: None,
            initial: None,
            softplus: false,
        }
    }

    /// Adds `skip * x` to the result. `skip` has shape `[heads]`, and is Mamba's `D`.
    pub fn with_skip(mut self, skip: Tensor<1>) -> Self {
        self.skip = Some(skip);
        self
    }

    /// Adds `delta_bias`, of shape `[heads]`, to every row of `delta`.
    pub fn with_delta_bias(mut self, delta_bias: Tensor<1>) -> Self {
        self.delta_bias = Some(delta_bias);
        self
    }

    /// Takes the softplus of each time step, after its bias, so that it is positive.
    pub fn with_softplus(mut self, softplus: bool) -> Self {
        self.softplus = softplus;
        self
    }

    /// Starts each segment from these states instead of zeros. `initial` has shape
    /// `[segments, heads, dim, n]`.
    pub fn with_initial(mut self, initial: Tensor<4>) -> Self {
        self.initial = Some(initial);
        self
    }
}

/// Runs the state space model of Dao and Gu's Mamba-2 along each segment.
///
/// Each channel has `n` states. At each row, with `d` its head's time step, every state becomes
/// `h = exp(d * a) * h + d * x * b`, and the result is the sum of `h * c` over the channel's
/// states. The second result is each segment's [final states](crate::recurrences), of shape
/// `[segments, heads, dim, n]`. All the states of a head decay alike, which lets the kernels take a
/// chunk of rows at a time as matrix products.
///
/// # Panics
///
/// Panics if `n` is 0 or more than 256, if the groups do not divide the heads, if `segments` does
/// not have exactly the rows of `x`, or if the shapes, types or devices of the tensors do not
/// match.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, SsdInput, ssd};
/// # let device = Device::flex();
/// let (ones, delta) = (|| Tensor::ones([3, 1, 1], &device), Tensor::ones([3, 1], &device));
/// // At this rate, each step of 1 halves the state.
/// let a = Tensor::from_floats([0.5f32.ln()], &device);
/// let input = SsdInput::new(ones(), delta, a, ones(), ones());
/// let (y, states) = ssd(input, &Segments::from_lengths(&[2, 1], &device)?);
/// assert_eq!(y.into_data().try_to_vec::<f32>()?, [1.0, 1.5, 1.0]);
/// assert_eq!(states.into_data().try_to_vec::<f32>()?, [1.5, 1.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "mamba_chunk_scan_combined", alias = "mamba2")]
#[track_caller]
pub fn ssd(input: SsdInput, segments: &Segments) -> (Tensor<3>, Tensor<4>) {
    named_ssd(OP, input, segments)
}

#[track_caller]
pub(crate) fn named_ssd(op: &str, input: SsdInput, segments: &Segments) -> (Tensor<3>, Tensor<4>) {
    let call = Call {
        rule: Rule::Ssd {
            softplus: input.softplus,
        },
        q: input.c,
        k: input.b,
        v: input.x,
        gates: (input.delta, input.a),
        skip: input.skip,
        delta_bias: input.delta_bias,
        initial: input.initial,
    };
    call.run(op, segments)
}
