//! Segment boundaries, in a form that answers any question about a row in constant time.
//!
//! The table is one buffer of `u32`:
//!
//! | Part | Holds |
//! |---|---|
//! | head flags | for each 32 rows, a bit set where a segment starts, then the count of earlier starts |
//! | offsets | each segment's first row, then the number of rows twice |
//! | used | the number of segments that are not spare |
//! | long | the segments of more than `LONG_SEGMENT` rows |
//! | occupied | the segments that have rows; left out if all do |
//!
//! Head flags cost two bits a row. A segment id for each row would cost as much as narrow data
//! itself.
//!
//! A table that is refilled, or built on the device, has [bounding](SegmentCounts::bounding) counts.
//! Its two lists then have room for the most that they could hold, and what they leave of it holds
//! the number of segments.

mod build;
mod counts;
mod device;
mod table;

pub use build::{Description, build_table};
pub use counts::SegmentCounts;
pub(crate) use device::Boundaries;
pub use device::DeviceSegments;
pub use table::SegmentTable;
