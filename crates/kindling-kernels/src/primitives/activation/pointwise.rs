//! The choice among the activations that map each element by itself.

use cubecl::prelude::*;

use super::clipped::ClippedLinear;
use super::curves::{GELU_TANH, clipped_linear, dish, gelu, gelu_tanh, hard_swish, swish};
use super::mish::{SATURATION, mish};
use crate::launch::{KernelError, accumulator};
use crate::primitives::fast_math;

/// An activation that maps each element by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pointwise {
    /// From `threshold` up, an element passes through unchanged.
    Mish {
        threshold: f64,
    },
    Gelu,
    GeluTanh,
    Swish,
    Dish,
    /// Its gate rises from 0 at `-reach` to 1 at `reach`.
    HardSwish {
        reach: f64,
    },
    ClippedLinear(ClippedLinear),
}

impl Pointwise {
    pub const HARD_SWISH: Self = Self::HardSwish { reach: 2.5 };
    pub const HARD_SWISH_MOBILENET: Self = Self::HardSwish { reach: 3.0 };

    /// The numbers in the gate of `GeluTanh`, which is `(1 + tanh(scale * (x + cubic * x^3))) / 2`.
    pub const GELU_TANH: [f64; 2] = GELU_TANH;

    /// Checks the numbers that a user chooses.
    pub fn check(&self) -> Result<(), KernelError> {
        match self {
            Self::ClippedLinear(line) => line.check(),
            _ => Ok(()),
        }
    }

    pub(crate) fn arg(&self, dtype: ElemType) -> CurveLaunch {
        let (kind, own): (_, &[f64]) = match *self {
            Self::Mish { threshold } => (Kind::Mish, &[threshold.min(SATURATION)]),
            Self::Gelu => (Kind::Gelu, &[]),
            Self::GeluTanh => (Kind::GeluTanh, &[]),
            Self::Swish => (Kind::Swish, &[]),
            Self::Dish => (Kind::Dish, &[]),
            Self::HardSwish { reach } => (Kind::HardSwish, &[reach, 0.5 / reach]),
            Self::ClippedLinear(line) => (Kind::ClippedLinear, &line.numbers()),
        };
        let mut numbers = SequenceArg::new();
        for &number in own {
            numbers.push(InputScalar::new(number, accumulator(dtype)));
        }
        CurveLaunch::new(numbers, kind, dtype)
    }
}

/// What a kernel is compiled for. An activation's numbers are run-time arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Mish,
    Gelu,
    GeluTanh,
    Swish,
    Dish,
    HardSwish,
    ClippedLinear,
}

/// A [`Pointwise`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Curve {
    numbers: Sequence<InputScalar>,
    #[cube(comptime)]
    kind: Kind,
    /// The type that results are rounded to.
    #[cube(comptime)]
    stored: ElemType,
}

#[cube]
impl Curve {
    /// The values and the slopes at `x`. What a kernel does not use of them is never computed.
    pub fn at<A: Float, N: Size>(&self, x: Vector<A, N>) -> (Vector<A, N>, Vector<A, N>) {
        let mut values = Vector::<A, N>::empty();
        let mut slopes = Vector::<A, N>::empty();
        #[unroll]
        for lane in 0..N::value() {
            let (value, slope) = self.point::<A>(x.extract(lane));
            values.insert(lane, value);
            slopes.insert(lane, slope);
        }
        (values, slopes)
    }

    fn point<A: Float>(&self, x: A) -> (A, A) {
        let fast = fast_math::suits_type(comptime!(self.stored));
        match comptime!(self.kind) {
            Kind::Mish => mish::<A>(x, self.number::<A>(0usize), fast),
            Kind::Gelu => gelu::<A>(x, fast),
            Kind::GeluTanh => gelu_tanh::<A>(x, fast),
            Kind::Swish => swish::<A>(x, fast),
            Kind::Dish => dish::<A>(x, fast),
            Kind::HardSwish => {
                hard_swish::<A>(x, self.number::<A>(0usize), self.number::<A>(1usize))
            }
            Kind::ClippedLinear => clipped_linear::<A>(
                x,
                self.number::<A>(0usize),
                self.number::<A>(1usize),
                self.number::<A>(2usize),
                self.number::<A>(3usize),
            ),
        }
    }

    fn number<A: Float>(&self, #[comptime] index: usize) -> A {
        self.numbers[index].get::<A>()
    }
}
