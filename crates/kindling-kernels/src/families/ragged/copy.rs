//! Every op that only copies rows, for elements of any type.

use super::gather::{End, Route, gather};
use crate::launch::{KernelError, Launcher, TensorHandle, check};
use crate::primitives::segments::{DeviceSegments, SegmentCounts};

/// Which rows are copied where. Rows of the result that copy none are zeros, except in `Pad`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowCopy {
    /// `[rows, width]` to `[segments, length, width]`. It drops a segment's rows past `length`.
    Pad { length: usize, value: f64 },
    /// `[segments, length, width]` to `[rows, width]`, for any `length`.
    Unpad,
    /// `[rows, width]` to `[segments, width]`.
    FromEnd(End),
    /// `[segments, width]` to one row of each segment, in `[rows, width]`.
    ToEnd(End),
    /// `[segments, width]` to every row of each segment.
    Broadcast,
}

impl RowCopy {
    /// The shape of the result for an input of `shape`.
    pub fn shape(self, shape: &[usize], counts: &SegmentCounts) -> Result<Vec<usize>, KernelError> {
        let (rows, segments) = (counts.rows(), counts.segments());
        let result = match (self, shape) {
            (Self::Pad { length, .. }, _) => {
                let width = counts.packed_width("x", shape)?;
                check::elements(&[segments.max(1), length, width.max(1)])?;
                vec![segments, length, width]
            }
            (Self::Unpad, &[batch, _, width]) if batch == segments => vec![rows, width],
            (Self::Unpad, _) => {
                let expected = format!("a batch of the {segments} `segments`");
                return Err(check::wrong_shape("x", shape, expected));
            }
            (Self::FromEnd(_), _) => vec![segments, counts.packed_width("x", shape)?],
            (Self::ToEnd(_) | Self::Broadcast, _) => counts.broadcast_shape("x", shape)?.to_vec(),
        };
        check::elements(&result).map(|_| result)
    }

    /// The copy that is this one's gradient, given its input's `shape`. That of a broadcast is a
    /// sum, and no copy.
    pub fn adjoint(self, shape: &[usize]) -> Option<Self> {
        match self {
            Self::Pad { .. } => Some(Self::Unpad),
            Self::Unpad => Some(Self::Pad {
                length: shape[1],
                value: 0.0,
            }),
            Self::FromEnd(end) => Some(Self::ToEnd(end)),
            Self::ToEnd(end) => Some(Self::FromEnd(end)),
            Self::Broadcast => None,
        }
    }
}

/// Copies the rows of `x`, whose elements may be floats or integers. Their type must hold the
/// value of any padding.
pub fn copy_rows(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    copy: RowCopy,
) -> Result<TensorHandle, KernelError> {
    let shape = copy.shape(x.shape(), &segments.counts)?;
    let (route, fill) = match copy {
        RowCopy::Pad { value, .. } => (Route::Pad, value),
        RowCopy::Unpad if x.shape()[1] < segments.counts.longest() => (Route::UnpadTruncated, 0.0),
        RowCopy::Unpad => (Route::Unpad, 0.0),
        RowCopy::FromEnd(end) => (Route::FromEnd(end), 0.0),
        RowCopy::ToEnd(end) => (Route::ToEnd(end), 0.0),
        RowCopy::Broadcast => (Route::Broadcast, 0.0),
    };
    gather(launcher, x, segments, route, &shape, fill)
}
