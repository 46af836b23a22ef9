//! What to compute, and on what.

use cubecl::prelude::Scalar;

use crate::launch::{KernelError, TensorHandle, check};
use crate::primitives::activation::clipped::ClippedLinear;
use crate::primitives::activation::maxout;
use crate::primitives::activation::mish::SATURATION;
use crate::primitives::activation::pointwise::Pointwise;

/// One cube holds a whole row, and several sums for each of its elements.
#[doc(hidden)]
pub const WIDEST_ROW: usize = 1 << 16;

/// What comes between a block's linear layer and its normalisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Activation {
    /// Maxout.
    Maxout {
        /// The linear pieces that each output is the maximum of.
        pieces: usize,
    },
    /// Mish.
    Mish,
    /// GELU, which is `x` times the normal distribution function of `x`.
    Gelu,
    /// GELU's approximation by `tanh`.
    GeluTanh,
    /// Swish, also called SiLU, which is `x * sigmoid(x)`.
    Swish,
    /// Dish, which is `x * (1 + x / sqrt(1 + x^2)) / 2`.
    Dish,
    /// Thinc's hard swish, which is `x * clamp(x / 5 + 1 / 2, 0, 1)`.
    HardSwish,
    /// The hard swish of MobileNet and PyTorch, which is `x * clamp(x / 6 + 1 / 2, 0, 1)`.
    HardSwishMobilenet,
    /// A line that is clipped at both ends, such as ReLU or the hard sigmoid.
    ClippedLinear(ClippedLinear),
}

impl Activation {
    /// The number of inputs that each output takes, which is 1 for all but maxout.
    pub fn pieces(&self) -> usize {
        match *self {
            Self::Maxout { pieces } => pieces,
            _ => 1,
        }
    }

    /// The function of each element, unless this is maxout.
    #[doc(hidden)]
    pub fn pointwise(&self) -> Option<Pointwise> {
        Some(match *self {
            Self::Maxout { .. } => return None,
            Self::Mish => Pointwise::Mish {
                threshold: SATURATION,
            },
            Self::Gelu => Pointwise::Gelu,
            Self::GeluTanh => Pointwise::GeluTanh,
            Self::Swish => Pointwise::Swish,
            Self::Dish => Pointwise::Dish,
            Self::HardSwish => Pointwise::HARD_SWISH,
            Self::HardSwishMobilenet => Pointwise::HARD_SWISH_MOBILENET,
            Self::ClippedLinear(line) => Pointwise::ClippedLinear(line),
        })
    }
}

/// The settings of a pass.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct NormSpec {
    /// The activation.
    pub activation: Activation,
    /// This is added to each row's variance before its square root is taken.
    pub epsilon: f64,
    /// The probability of dropping each value. It applies only if [`NormInputs::seed`] is given.
    pub dropout: f64,
}

impl NormSpec {
    /// Settings with no dropout, and an `epsilon` of 1e-5, as in Burn's and PyTorch's layer norms.
    pub fn new(activation: Activation) -> Self {
        Self {
            activation,
            epsilon: 1e-5,
            dropout: 0.0,
        }
    }

    /// Checks the settings, and gives the shape of the result for an `x` of `shape`.
    ///
    /// ```
    /// # use kindling_kernels::norm::{Activation, NormSpec};
    /// let spec = NormSpec::new(Activation::Maxout { pieces: 3 });
    /// assert_eq!(spec.output_shape(&[5, 24])?, [5, 8]);
    /// # Ok::<(), kindling_kernels::KernelError>(())
    /// ```
    pub fn output_shape(&self, shape: &[usize]) -> Result<[usize; 2], KernelError> {
        let dropout = self.dropout;
        check_epsilon(self.epsilon)?;
        self.activation
            .pointwise()
            .map_or(Ok(()), |function| function.check())?;
        if !(0.0..1.0).contains(&dropout) {
            let message = format!("`dropout` must be at least 0 and below 1, not {dropout}");
            return Err(KernelError::Argument(message));
        }
        let narrowed = maxout::output_shape(shape, self.activation.pieces())?;
        let expected = || format!("a matrix of at most {WIDEST_ROW} columns");
        let fitting = narrowed.try_into().ok().filter(|_| shape[1] <= WIDEST_ROW);
        fitting.ok_or_else(|| check::wrong_shape("x", shape, expected()))
    }

    pub(super) fn steps(&self) -> Steps {
        Steps {
            pieces: self.activation.pieces(),
            pointwise: self.activation.pointwise(),
            centres: true,
            epsilon: self.epsilon,
            dropout: self.dropout,
        }
    }
}

pub(super) fn check_epsilon(epsilon: f64) -> Result<(), KernelError> {
    if (0.0..f64::INFINITY).contains(&epsilon) {
        return Ok(());
    }
    let message = format!("`epsilon` must be finite and at least 0, not {epsilon}");
    Err(KernelError::Argument(message))
}

/// What the kernels do to a row, besides the steps that an optional tensor asks for.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    pub pieces: usize,
    pub pointwise: Option<Pointwise>,
    /// Whether the row's mean is taken out, as it is in all but the RMS norm.
    pub centres: bool,
    pub epsilon: f64,
    pub dropout: f64,
}

/// The tensors that both passes read, besides the rows themselves.
///
/// The parameters all have one type. Beside f16 or bf16 rows that may be f32, and their gradients
/// are then f32 too.
#[derive(Clone, Copy, Debug)]
pub struct NormInputs<'a> {
    /// The `[pieces * width]` vector that is added before the activation.
    pub bias: &'a TensorHandle,
    /// The `[width]` vector that scales each normalised row.
    pub gamma: &'a TensorHandle,
    /// Two random f32 values, whose bits decide what is dropped. Without them, nothing is dropped.
    pub seed: Option<&'a TensorHandle>,
}

impl NormInputs<'_> {
    pub(super) fn check(
        &self,
        rows: &TensorHandle,
        width: usize,
        spec: &NormSpec,
    ) -> Result<(), KernelError> {
        let wide = width.saturating_mul(spec.activation.pieces());
        check::parameter("gamma", self.gamma, rows.dtype)?;
        check::dtype("bias", self.bias, self.gamma.dtype)?;
        for (argument, tensor, len) in [("bias", self.bias, wide), ("gamma", self.gamma, width)] {
            check::shape(argument, tensor, &[len])?;
        }
        self.seed.map_or(Ok(()), |seed| {
            check::dtype("seed", seed, f32::elem_type_native())?;
            check::shape("seed", seed, &[2])
        })
    }
}
