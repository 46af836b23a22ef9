//! The ways to pool a bag.

use crate::primitives::pooling::Pooling;

/// How a bag's rows become one. An empty bag always gives zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum BagMode {
    /// The sum of each column.
    Sum,
    /// The sum of each column, over the number of ids in the bag.
    Mean,
    /// The maximum of each column. NaN wins, and the first id in the bag wins a tie.
    Max,
}

impl BagMode {
    pub(super) fn pooling(self) -> Pooling {
        match self {
            Self::Sum => Pooling::Sum,
            Self::Mean => Pooling::Mean,
            Self::Max => Pooling::Max,
        }
    }
}
