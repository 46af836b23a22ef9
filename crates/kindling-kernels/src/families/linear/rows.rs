//! What a weight multiplies.

use cubecl::ir::ElemType;

use crate::launch::{KernelError, Launcher, Output, TensorHandle, check};
use crate::primitives::matmul::{Left, Windows};
use crate::primitives::segments::DeviceSegments;
use crate::primitives::tile::Matrices;

/// How a linear op takes the rows of its input.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    /// As they are.
    Plain,
    /// Each with this many neighbours on either side, within its segment.
    Windows(&'a DeviceSegments, usize),
    /// Each segment's by a matrix of its own.
    Segments(&'a DeviceSegments),
}

impl<'a> Rows<'a> {
    /// Checks that `matrix` is a float matrix of these rows, and gives its sizes.
    pub(super) fn check(
        self,
        argument: &'static str,
        matrix: &TensorHandle,
    ) -> Result<[usize; 2], KernelError> {
        check::float(argument, matrix)?;
        if let Self::Windows(segments, _) | Self::Segments(segments) = self {
            segments.counts.packed_width(argument, matrix.shape())?;
        }
        let sizes = matrix.shape()[..].try_into();
        sizes.map_err(|_| check::wrong_shape(argument, matrix.shape(), "a matrix".into()))
    }

    /// The rows of the input that one row of the result depends on.
    pub(super) fn taps(self) -> usize {
        match self {
            Self::Windows(_, reach) => reach.saturating_mul(2).saturating_add(1),
            _ => 1,
        }
    }

    /// The shape of the weight that takes rows of `width` to `outputs`.
    pub(super) fn weight_shape(self, width: usize, outputs: usize) -> Vec<usize> {
        let batches = self.segments().map(|segments| segments.counts.segments());
        let matrix = [self.taps().saturating_mul(width), outputs];
        batches.into_iter().chain(matrix).collect()
    }

    /// A weight as its matrices: one for each segment or tap.
    pub(super) fn matrices(self, weight: &TensorHandle) -> Matrices<'_> {
        Matrices::of(weight).with_rows_cut_in(self.taps())
    }

    pub(super) fn segments(self) -> Option<&'a DeviceSegments> {
        match self {
            Self::Segments(segments) => Some(segments),
            _ => None,
        }
    }

    pub(super) fn left(self, matrix: &'a TensorHandle, mirrored: bool) -> Left<'a> {
        let windows = match self {
            Self::Windows(segments, reach @ 1..) => Some(Windows {
                segments,
                reach,
                mirrored,
            }),
            _ => None,
        };
        Left { matrix, windows }
    }
}

/// Zeros of `shape` and `dtype` that take no memory. They stand in for a factor that has no columns,
/// where a bias or its gradient is still to be found.
pub(super) fn zeros(
    launcher: &Launcher,
    shape: [usize; 2],
    dtype: ElemType,
) -> Result<TensorHandle, KernelError> {
    let zero = Output::row_major(launcher, &[1], dtype, launcher.vector_width(dtype));
    zero.clear(launcher)?;
    Ok(TensorHandle::new(zero.tensor.handle, shape, [0, 0], dtype))
}

/// A result of `shape`, which `compute` fills unless it is empty or a sum of no `terms`.
pub(super) fn result(
    launcher: &Launcher,
    shape: &[usize],
    dtype: ElemType,
    terms: usize,
    compute: impl FnOnce(&TensorHandle) -> Result<(), KernelError>,
) -> Result<TensorHandle, KernelError> {
    check::elements(shape)?;
    let out = Output::row_major(launcher, shape, dtype, launcher.vector_width(dtype));
    match (out.is_empty(), terms) {
        (true, _) => {}
        (false, 0) => out.clear(launcher)?,
        (false, _) => compute(&out.tensor)?,
    }
    Ok(out.finish())
}
