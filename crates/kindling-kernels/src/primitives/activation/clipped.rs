//! The settings of the clipped linear activation.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::launch::KernelError;

/// The activation `clamp(slope * x + offset, min, max)`.
///
/// ReLU, ReLU6, the hard sigmoid and the hard tanh are all cases of it. Its slope is 0 wherever the
/// line has reached a bound.
///
/// ```
/// # use kindling_kernels::norm::ClippedLinear;
/// let hard_sigmoid = ClippedLinear::new(0.0, 1.0).with_slope(0.2).with_offset(0.5);
/// assert_eq!((hard_sigmoid.slope, hard_sigmoid.max), (0.2, 1.0));
/// ```
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ClippedLinear {
    /// The line's slope, which must be finite.
    pub slope: f64,
    /// The line's value at 0, which must be finite.
    pub offset: f64,
    /// The least result. It may be negative infinity.
    #[serde(with = "crate::any_float")]
    pub min: f64,
    /// The greatest result, which must be at least `min`. It may be infinity.
    #[serde(with = "crate::any_float")]
    pub max: f64,
}

impl ClippedLinear {
    /// Clips `x` itself between `min` and `max`.
    pub fn new(min: f64, max: f64) -> Self {
        Self {
            slope: 1.0,
            offset: 0.0,
            min,
            max,
        }
    }

    /// Sets [`Self::slope`].
    pub fn with_slope(self, slope: f64) -> Self {
        Self { slope, ..self }
    }

    /// Sets [`Self::offset`].
    pub fn with_offset(self, offset: f64) -> Self {
        Self { offset, ..self }
    }

    pub(super) fn numbers(&self) -> [f64; 4] {
        [self.slope, self.offset, self.min, self.max]
    }

    pub(super) fn check(&self) -> Result<(), KernelError> {
        let [slope, offset, min, max] = self.numbers();
        let message = if !(slope.is_finite() && offset.is_finite()) {
            format!("`slope` and `offset` must be finite, not {slope} and {offset}")
        } else if min <= max {
            return Ok(());
        } else {
            format!("`min` ({min}) must be at most `max` ({max})")
        };
        Err(KernelError::Argument(message))
    }
}

/// Settings are equal if their bits are, so that an `Activation` can be the key of a map.
impl PartialEq for ClippedLinear {
    fn eq(&self, other: &Self) -> bool {
        self.numbers().map(f64::to_bits) == other.numbers().map(f64::to_bits)
    }
}

impl Eq for ClippedLinear {}

impl Hash for ClippedLinear {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.numbers().map(f64::to_bits).hash(state);
    }
}
