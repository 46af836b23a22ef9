//! The ops that copy whole rows, as direct loops for backends without CubeCL.

use burn::tensor::{Bool, Tensor, TensorData, kind::Basic};
use kindling_kernels::ragged::{End, RowCopy};

use crate::backend::direct::{self, Backward, Loops, Real};
use crate::check::{read, require};
use crate::ragged::Segments;
use crate::ragged::ranks::as_kind;
use crate::stock::check_scratch;

#[track_caller]
pub(super) fn copy_rows<const D: usize, const R: usize, K: Basic>(
    op: &str,
    x: Tensor<D, K>,
    segments: &Segments,
    copy: RowCopy,
    shape: [usize; R],
) -> Tensor<R, K> {
    let (device, dtype) = (x.device(), x.dtype());
    let copier = Copier {
        segments: segments.clone(),
        input: x.dims().to_vec(),
        copy,
    };
    if dtype.is_float() {
        let x: Tensor<D> = as_kind(x);
        return as_kind(direct::run(op, copier, [x.into()], (shape, dtype)));
    }
    // Integers and booleans have no gradient, so they are copied as bytes.
    let fill = TensorData::from([copier.fill()]).convert_dtype(dtype);
    let mut bytes = fill.as_bytes().repeat(shape.iter().product());
    let data = require(op, read(x));
    copier.apply(copy, data.as_bytes(), &mut bytes, dtype.size());
    Tensor::from_data(
        TensorData::from_bytes_vec(bytes, shape, dtype),
        (&device, dtype),
    )
}

struct Copier {
    segments: Segments,
    /// The input's shape.
    input: Vec<usize>,
    copy: RowCopy,
}

impl Copier {
    fn fill(&self) -> f64 {
        match self.copy {
            RowCopy::Pad { value, .. } => value,
            _ => 0.0,
        }
    }

    /// Makes `copy`, which is this one or its adjoint. An element takes `size` items.
    fn apply<T: Copy>(&self, copy: RowCopy, x: &[T], y: &mut [T], size: usize) {
        let width = size * self.input[self.input.len() - 1];
        let length = match self.copy {
            RowCopy::Pad { length, .. } => length,
            _ => self.input[1],
        };
        let mut run = |from: usize, to: usize, rows: usize| {
            y[to * width..][..rows * width].copy_from_slice(&x[from * width..][..rows * width]);
        };
        let spans = self.segments.spans().enumerate();
        for (id, span) in spans.filter(|(_, span)| !span.is_empty() && width > 0) {
            let row_at = |end| match end {
                End::First => span.start,
                End::Last => span.end - 1,
            };
            match copy {
                RowCopy::Pad { .. } => run(span.start, id * length, span.len().min(length)),
                RowCopy::Unpad => run(id * length, span.start, span.len().min(length)),
                RowCopy::FromEnd(end) => run(row_at(end), id, 1),
                RowCopy::ToEnd(end) => run(id, row_at(end), 1),
                RowCopy::Broadcast => span.for_each(|row| run(id, row, 1)),
            }
        }
    }
}

impl Loops<1> for Copier {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [y]: [&mut [R]; 1]) {
        // Zeros are there already, and pages of them need never be touched.
        if self.fill().to_bits() != 0 {
            y.fill(R::of(self.fill()));
        }
        self.apply(self.copy, x, y, 1);
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 1>, [dx]: [&mut [R]; 1]) {
        let adjoint = self.copy.adjoint(&self.input);
        self.apply(
            adjoint.expect("floats have a broadcast of their own"),
            pass.grads[0],
            dx,
            1,
        );
    }
}

#[track_caller]
pub(super) fn padding_mask(op: &str, segments: &Segments, length: usize) -> Tensor<2, Bool> {
    check_scratch(op, &[(3 * size_of::<bool>(), segments.len() * length)]);
    let mut marks = vec![true; segments.len() * length];
    for (row, &len) in marks
        .chunks_exact_mut(length.max(1))
        .zip(segments.lengths())
    {
        row[..len.min(length)].fill(false);
    }
    Tensor::from_data(
        TensorData::new(marks, [segments.len(), length]),
        &segments.device(),
    )
}
