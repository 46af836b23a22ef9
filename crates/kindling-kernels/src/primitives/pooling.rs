//! The ways that many rows become one.

/// How a segment's rows become one. An empty segment always gives zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Pooling {
    /// The sum of each column.
    Sum,
    /// The mean of each column.
    Mean,
    /// The maximum of each column. NaN wins, and the first row wins a tie.
    Max,
    /// The minimum of each column. NaN wins, and the first row wins a tie.
    Min,
}

impl Pooling {
    /// Whether each result is one row's value, so that it has an index.
    #[doc(hidden)]
    pub fn has_winner(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }
}
