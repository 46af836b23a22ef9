//! Sorting by loops on the host.

use std::iter;
use std::ops::Range;

use burn::tensor::{DType, Int, Tensor, TensorData, kind::Numeric};
use kindling_kernels::sort::SortSpec;

use crate::Segments;
use crate::backend::direct::{self, Backward, Loops, Real};
use crate::check::{integers, read, require};
use crate::stock::{INDEX, check_scratch};

/// A key above its position. No two are equal, so any sort of them is stable.
type Entry = u128;

/// `shape` is that of the results, and `index` the type of the indices.
#[track_caller]
pub(super) fn sort<const D: usize, K: Numeric>(
    op: &str,
    x: Tensor<D, K>,
    spec: SortSpec,
    segments: Option<&Segments>,
    (shape, index): ([usize; D], DType),
) -> (Tensor<D, K>, Tensor<D, Int>) {
    let (dims, dtype, device) = (x.dims(), x.dtype(), x.device());
    let (len, elements) = (dims[spec.dim], x.shape().num_elements());
    check_scratch(
        op,
        &[
            (size_of::<Entry>(), len.min(elements)),
            (2 * INDEX, elements),
        ],
    );
    let lines = Lines {
        len,
        keep: shape[spec.dim],
        inner: dims[spec.dim + 1..].iter().product(),
        descending: spec.descending,
        pieces: segments.map_or_else(
            || iter::once(0..len).collect(),
            |segments| segments.spans().collect(),
        ),
    };
    let indices = |indices: &[u32]| -> Tensor<D, Int> {
        Tensor::from_data(TensorData::new(indices.to_vec(), shape), (&device, index))
    };

    let x = x.into_dispatch();
    let (values, indices) = if dtype.is_float() {
        let inputs = [Tensor::<D>::from_dispatch(x).into()];
        let (values, order) = direct::run_saving(op, lines, inputs, (shape, dtype));
        (values.into_dispatch(), indices(&order))
    } else {
        let data = require(op, read(Tensor::<D, Int>::from_dispatch(x)));
        let (values, order) = lines.sort_integers(&data);
        let values = match dtype {
            DType::U64 => TensorData::new(values, shape),
            _ => TensorData::new(
                Vec::from_iter(values.into_iter().map(u64::cast_signed)),
                shape,
            ),
        };
        let values = Tensor::<D, Int>::from_data(values, (&device, dtype));
        (values.into_dispatch(), indices(&order))
    };
    (Tensor::from_dispatch(values), indices)
}

/// An input of `[outer, len, inner]`, whose results are `[outer, keep, inner]`.
struct Lines {
    len: usize,
    keep: usize,
    inner: usize,
    descending: bool,
    /// The ranges of a line that are sorted on their own.
    pieces: Vec<Range<usize>>,
}

impl Lines {
    /// Visits each piece of each line of `results` results, as the place of its first element, the
    /// place of its first result, and its length.
    fn for_each_piece(&self, results: usize, mut visit: impl FnMut(usize, usize, usize)) {
        for line in 0..results / self.keep.max(1) {
            let (outer, inner) = (line / self.inner, line % self.inner);
            for piece in &self.pieces {
                let first = |size: usize| (outer * size + piece.start) * self.inner + inner;
                visit(first(self.len), first(self.keep), piece.len());
            }
        }
    }

    /// Fills `sorted` from `x` in the order of their `key`s, and gives the indices.
    fn sort<T: Copy>(&self, x: &[T], key: impl Fn(T) -> u64, sorted: &mut [T]) -> Vec<u32> {
        let flip = if self.descending { u64::MAX } else { 0 };
        let (mut indices, mut entries) = (vec![0; sorted.len()], Vec::new());
        self.for_each_piece(sorted.len(), |from, to, len| {
            let value = |position: usize| x[from + position * self.inner];
            let entry =
                |position| Entry::from(key(value(position)) ^ flip) << 64 | position as Entry;
            entries.clear();
            entries.extend((0..len).map(entry));
            if self.keep < len {
                entries.select_nth_unstable(self.keep);
                entries.truncate(self.keep);
            }
            entries.sort_unstable();
            for (rank, &entry) in entries.iter().enumerate() {
                let (place, position) = (to + rank * self.inner, entry as u32);
                (sorted[place], indices[place]) = (value(position as usize), position);
            }
        });
        indices
    }

    /// Gives each value as its low 64 bits.
    fn sort_integers(&self, data: &TensorData) -> (Vec<u64>, Vec<u32>) {
        let x = Vec::from_iter(integers(data).map(|value| value as u64));
        let sign = u64::from(data.dtype() != DType::U64) << 63;
        let mut sorted = vec![0; x.len() / self.len.max(1) * self.keep];
        let indices = self.sort(&x, |value| value ^ sign, &mut sorted);
        (sorted, indices)
    }
}

/// A key that rises with `value`, in which both zeros are equal and NaN is the largest.
fn float_key<R: Real>(value: R) -> u64 {
    let (value, middle) = (value.wide(), 1u64 << 63);
    let magnitude = value.abs().to_bits();
    match value {
        _ if value.is_nan() => u64::MAX,
        ..0.0 => middle - magnitude,
        _ => middle + magnitude,
    }
}

impl Loops<1> for Lines {
    type Saved = Vec<u32>;

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [sorted]: [&mut [R]; 1]) -> Vec<u32> {
        self.sort(x, float_key, sorted)
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, Vec<u32>, 1>, [of_x]: [&mut [R]; 1]) {
        let ([grad], indices) = (pass.grads, pass.saved);
        self.for_each_piece(grad.len(), |from, to, len| {
            for place in (0..len.min(self.keep)).map(|rank| to + rank * self.inner) {
                of_x[from + indices[place] as usize * self.inner] = grad[place];
            }
        });
    }
}
