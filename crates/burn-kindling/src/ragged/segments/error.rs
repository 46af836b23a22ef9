//! What can be wrong with segments.

/// The reason that [`Segments`](crate::Segments) could not be made or refilled, or failed their
/// check.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SegmentsError {
    /// A length is below 0.
    #[error("length {length} at index {index} is negative")]
    NegativeLength {
        /// Its index among the lengths.
        index: usize,
        /// The length.
        length: i64,
    },
    /// There is not even the leading 0.
    #[error("offsets are empty, but need at least the leading 0")]
    NoOffsets,
    /// The offsets do not start at 0.
    #[error("offsets must start at 0, not {first}")]
    FirstOffset {
        /// What they start at.
        first: usize,
    },
    /// An offset is below the one before.
    #[error("offsets fall from {previous} to {offset} at index {index}")]
    FallingOffsets {
        /// Its index among the offsets.
        index: usize,
        /// The one before.
        previous: usize,
        /// The offset.
        offset: usize,
    },
    /// An id is below the one before.
    #[error("ids are not sorted: {id} follows {previous} at index {index}")]
    UnsortedIds {
        /// Its index among the ids.
        index: usize,
        /// The one before.
        previous: usize,
        /// The id.
        id: usize,
    },
    /// An id names no segment.
    #[error("id {id} at index {index} is out of range for {segments} segments")]
    IdOutOfRange {
        /// Its index among the ids.
        index: usize,
        /// The id.
        id: usize,
        /// The number of segments.
        segments: usize,
    },
    /// There are too many rows or segments.
    #[error("{count} rows or segments are more than the limit of {limit}")]
    TooLarge {
        /// The larger of the two numbers.
        count: u128,
        /// The most that is allowed.
        limit: usize,
    },
    /// The tensor could not be read back.
    #[error("the lengths could not be read from the device: {cause}")]
    Unreadable {
        /// The device's message.
        cause: String,
    },
    /// The host or the device has too little memory for the boundaries.
    #[error("the boundaries of {segments} segments are too large to store: {cause}")]
    OutOfMemory {
        /// The number of segments.
        segments: usize,
        /// How much memory they need, and the limit that this is past.
        cause: String,
    },
    /// A batch has more rows than there is room for.
    #[error("the batch has {rows} rows, but the capacity is {capacity}")]
    TooManyRows {
        /// The rows in the batch.
        rows: u128,
        /// The most that fit.
        capacity: usize,
    },
    /// A batch has more segments than there is room for.
    #[error("the batch has {segments} segments, but the capacity is {capacity}")]
    TooManySegments {
        /// The segments in the batch.
        segments: usize,
        /// The most that fit.
        capacity: usize,
    },
    /// The segments were not made to be refilled.
    #[error("only segments from `Segments::with_capacity` can be refilled")]
    NoCapacity,
    /// There are rows, but no segment to hold them.
    #[error("{rows} rows need at least one segment")]
    NoSegments {
        /// The number of rows.
        rows: usize,
    },
    /// The lengths do not add up to the number of rows.
    #[error("the lengths add up to {total}, but there are {rows} rows")]
    WrongTotal {
        /// The sum of the lengths.
        total: u128,
        /// The number of rows.
        rows: usize,
    },
    /// An id is below 0.
    #[error("id {id} at index {index} is negative")]
    NegativeId {
        /// Its index among the ids.
        index: usize,
        /// The id.
        id: i64,
    },
}
