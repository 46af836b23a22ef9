//! The three results that one walk can give.

use crate::primitives::segments::SegmentCounts;

/// What is made of the exponentials of each column of each segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SoftmaxForm {
    /// Each over their sum.
    Weights,
    /// The logarithm of each weight.
    Logs,
    /// The logarithm of their sum, so one row for each segment.
    LogSum,
}

impl SoftmaxForm {
    /// The rows in the result.
    pub fn rows(self, counts: &SegmentCounts) -> usize {
        match self {
            Self::Weights | Self::Logs => counts.rows(),
            Self::LogSum => counts.segments(),
        }
    }
}
