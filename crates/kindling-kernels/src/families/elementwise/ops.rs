//! The names of the binary ops. [`super::table`] defines them.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use crate::any_float;

/// An op on two numbers, `a` first and `b` second.
///
/// Those that give 1 or 0 have no gradient, and take any number but 0 as true.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum BinaryOp {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// `a / b`
    Div,
    /// `a` to the power `b`.
    Pow,
    /// The angle of the point `(b, a)`.
    Atan2,
    /// `b - a`
    ReverseSub,
    /// `b / a`
    ReverseDiv,
    /// `b` to the power `a`.
    ReversePow,
    /// [`FloorMod`](Self::FloorMod) of `b` by `a`.
    ReverseMod,
    /// The larger. NaN wins, and `a` wins a tie.
    Max,
    /// The smaller. NaN wins, and `a` wins a tie.
    Min,
    /// As [`Max`](Self::Max), by magnitude. The winner keeps its sign.
    AbsMax,
    /// As [`Min`](Self::Min), by magnitude. The winner keeps its sign.
    AbsMin,
    /// `b`
    Copy,
    /// `(a - b)^2`
    SquaredDiff,
    /// `a / b`, or 0 where `b` is 0.
    SafeDiv,
    /// `floor(a / b)`
    FloorDiv,
    /// `trunc(a / b)`
    TruncDiv,
    /// The remainder that has the sign of `b`.
    FloorMod,
    /// The remainder that has the sign of `a`.
    FMod,
    /// IEEE's remainder, the one nearest to zero: `(7, 2)` gives -1.
    Remainder,
    /// `a == b`
    Eq,
    /// `a != b`
    Ne,
    /// `a < b`
    Lt,
    /// `a <= b`
    Le,
    /// `a > b`
    Gt,
    /// `a >= b`
    Ge,
    /// Both are true.
    And,
    /// Either is true.
    Or,
    /// Just one is true.
    Xor,
    /// `alpha * a + b`
    Axpy {
        /// The factor of `a`.
        #[serde(with = "any_float")]
        alpha: f64,
    },
    /// `|a - b| <= epsilon`
    Close {
        /// The largest difference that counts as close.
        #[serde(with = "any_float")]
        epsilon: f64,
    },
    /// `|a - b| / (|a| + |b|)`, or 0 where both are 0.
    RelativeError,
    /// Whether [`RelativeError`](Self::RelativeError) exceeds `threshold`, and `|a - b| >= min_abs`.
    RelativeErrorAbove {
        /// The largest relative error that passes.
        #[serde(with = "any_float")]
        threshold: f64,
        /// Smaller differences always pass.
        #[serde(with = "any_float")]
        min_abs: f64,
    },
    /// `b * a^(b - 1)`
    PowDerivative,
    /// `e^b - a * b`: the Poisson loss of count `a` at log rate `b`.
    LogPoisson {
        /// Adds Stirling's approximation of `ln(a!)` where `a > 1`.
        full: bool,
    },
    /// `b` where `b` meets the condition, or else `a`.
    SetIf(Condition),
    /// `b` where `a` meets the condition, or else `a`.
    ReplaceIf(Condition),
    /// `b * a` where `a < 0`, or else `a`.
    LeakyRelu,
    /// `b * (e^a - 1)` where `a < 0`, or else `a`.
    Elu,
    /// `a` clamped to `-b..=b`.
    Clip,
}

/// A test of one number, for [`BinaryOp::SetIf`] and [`BinaryOp::ReplaceIf`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Condition {
    /// It equals this.
    Eq(#[serde(with = "any_float")] f64),
    /// It differs from this.
    Ne(#[serde(with = "any_float")] f64),
    /// It is below this.
    Lt(#[serde(with = "any_float")] f64),
    /// It is at most this.
    Le(#[serde(with = "any_float")] f64),
    /// It is above this.
    Gt(#[serde(with = "any_float")] f64),
    /// It is at least this.
    Ge(#[serde(with = "any_float")] f64),
    /// Its magnitude equals this.
    AbsEq(#[serde(with = "any_float")] f64),
    /// Its magnitude differs from this.
    AbsNe(#[serde(with = "any_float")] f64),
    /// Its magnitude is below this.
    AbsLt(#[serde(with = "any_float")] f64),
    /// Its magnitude is at most this.
    AbsLe(#[serde(with = "any_float")] f64),
    /// Its magnitude is above this.
    AbsGt(#[serde(with = "any_float")] f64),
    /// Its magnitude is at least this.
    AbsGe(#[serde(with = "any_float")] f64),
    /// It is at most `epsilon` from `value`.
    Within {
        /// The centre.
        #[serde(with = "any_float")]
        value: f64,
        /// The radius.
        #[serde(with = "any_float")]
        epsilon: f64,
    },
    /// It is more than `epsilon` from `value`.
    Outside {
        /// The centre.
        #[serde(with = "any_float")]
        value: f64,
        /// The radius.
        #[serde(with = "any_float")]
        epsilon: f64,
    },
    /// It is NaN.
    Nan,
    /// It is infinite, of either sign.
    Infinite,
}

impl BinaryOp {
    /// The op's own numbers, which kernels take at run time.
    pub(super) fn numbers(self) -> Option<[f64; 2]> {
        use Condition as C;
        Some(match self {
            Self::Axpy { alpha: number } | Self::Close { epsilon: number } => [number, 0.0],
            Self::RelativeErrorAbove { threshold, min_abs } => [threshold, min_abs],
            Self::SetIf(condition) | Self::ReplaceIf(condition) => match condition {
                C::Eq(n) | C::Ne(n) | C::Lt(n) | C::Le(n) | C::Gt(n) | C::Ge(n) => [n, 0.0],
                C::AbsEq(n)
                | C::AbsNe(n)
                | C::AbsLt(n)
                | C::AbsLe(n)
                | C::AbsGt(n)
                | C::AbsGe(n) => [n, 0.0],
                C::Within { value, epsilon } | C::Outside { value, epsilon } => [value, epsilon],
                C::Nan | C::Infinite => return None,
            },
            _ => return None,
        })
    }

    /// For the slope by `a` and that by `b`: whether it depends on `a`, and on `b`.
    pub(super) fn slopes_read(self) -> [[bool; 2]; 2] {
        match self {
            Self::Add | Self::Sub | Self::ReverseSub | Self::Copy | Self::Axpy { .. } => {
                [[false; 2]; 2]
            }
            Self::FloorDiv
            | Self::TruncDiv
            | Self::Close { .. }
            | Self::RelativeErrorAbove { .. } => [[false; 2]; 2],
            Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge => [[false; 2]; 2],
            Self::And | Self::Or | Self::Xor => [[false; 2]; 2],
            Self::Mul => [[false, true], [true, false]],
            Self::Div | Self::SafeDiv => [[false, true], [true, true]],
            _ => [[true; 2]; 2],
        }
    }

    /// Whether it calls a power, an angle or a logarithm.
    pub(super) fn is_transcendental(self) -> bool {
        use BinaryOp::{Atan2, LogPoisson, Pow, PowDerivative, ReversePow};
        matches!(
            self,
            Pow | ReversePow | PowDerivative | Atan2 | LogPoisson { full: true }
        )
    }
}

/// An op as a kernel's comptime argument: ops that differ only in their numbers are one kernel.
#[derive(Clone, Copy, Debug)]
pub(super) struct OpKind(pub BinaryOp);

impl OpKind {
    fn identity(&self) -> impl Eq + Hash + use<> {
        let condition = match &self.0 {
            BinaryOp::SetIf(condition) | BinaryOp::ReplaceIf(condition) => {
                Some(discriminant(condition))
            }
            _ => None,
        };
        (
            discriminant(&self.0),
            condition,
            self.0 == BinaryOp::LogPoisson { full: true },
        )
    }
}

impl PartialEq for OpKind {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for OpKind {}

impl Hash for OpKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
