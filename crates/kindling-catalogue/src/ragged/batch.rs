//! The packed batch that every ragged op takes, and the batches that they are all tried on.

use burn_kindling::Segments;

use super::oracle::spans;
use crate::prelude::*;
use crate::samples::random_lengths;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    #[serde(default)]
    pub width: usize,
    pub lengths: Vec<usize>,
}

impl Batch {
    pub fn new(lengths: impl Into<Vec<usize>>, width: usize) -> Self {
        Self {
            width,
            lengths: lengths.into(),
        }
    }

    pub fn drawn() -> impl Strategy<Value = Self> {
        (sizes::lengths(), sizes::width()).prop_map(|(lengths, width)| Self::new(lengths, width))
    }

    pub fn uneven() -> Self {
        Self::new([0, 3, 1, 0, 0, 40, 7, 0], 24)
    }

    /// Batches with no segments, no rows and no columns.
    pub fn empties() -> [Self; 3] {
        [Self::new([], 3), Self::new([0, 0], 3), Self::new([2, 1], 0)]
    }

    /// More than 65,535 segments, and as many rows in one of them.
    pub fn many(width: usize) -> Self {
        let mut lengths = random_lengths(70_000, 0..=2);
        lengths[30_000] = 70_000;
        Self::new(lengths, width)
    }

    /// Rows of whole vectors and rows that vectors straddle, with and without empty segments.
    pub fn for_copying() -> [Self; 4] {
        [
            Self::new(random_lengths(70, 0..=9), 16),
            Self::new([1, 300, 2], 16),
            Self::new(random_lengths(70, 1..=9), 1),
            Self::new([0, 31, 0, 1, 33, 0], 13),
        ]
    }

    /// It has no empty segment, on which other libraries differ from ours.
    pub fn example() -> Self {
        Self::new([31, 1, 17, 60, 8, 25, 44, 2, 39, 13, 52, 28], 32)
    }

    pub fn for_conformance() -> Self {
        Self::new([4, 1, 150, 2], 6)
    }

    pub fn equal(scale: Scale, [rows, width]: [usize; 2], len: usize) -> Self {
        Self::new(vec![len; scale.rows(rows) / len], scale.size(width))
    }

    pub fn up_to(scale: Scale, [rows, width]: [usize; 2], longest: usize) -> Self {
        Self::new(sizes::up_to(longest, scale.rows(rows)), scale.size(width))
    }

    /// The benchmarks' usual batch, with its name.
    pub fn in_32s(scale: Scale) -> (&'static str, Self) {
        (
            "262144x256, lengths 32",
            Self::equal(scale, [262_144, 256], 32),
        )
    }

    /// The benchmarks' batch of sentences, with its name.
    pub fn in_sentences(scale: Scale) -> (&'static str, Self) {
        (
            "262144x256, lengths 1 to 80",
            Self::up_to(scale, [262_144, 256], 80),
        )
    }

    /// The benchmarks' skewed batch, with its name.
    pub fn half_in_one(scale: Scale) -> (&'static str, Self) {
        let mut batch = Self::equal(scale, [131_072, 256], 16);
        batch.lengths.insert(0, batch.rows());
        ("262144x256, half in one segment, the rest in 16s", batch)
    }

    /// The benchmarks' narrowest batch, with its name.
    pub fn one_column(scale: Scale) -> (&'static str, Self) {
        (
            "64Mx1, lengths 1 to 80",
            Self::up_to(scale, [1 << 26, 1], 80),
        )
    }

    pub fn rows(&self) -> usize {
        self.lengths.iter().sum()
    }

    pub fn longest(&self) -> usize {
        self.lengths.iter().copied().max().unwrap_or(0)
    }

    pub fn packed_shape(&self) -> [usize; 2] {
        [self.rows(), self.width]
    }

    pub fn pooled_shape(&self) -> [usize; 2] {
        [self.lengths.len(), self.width]
    }

    pub fn segments(&self, device: &Device) -> Segments {
        Segments::from_lengths(&self.lengths, device).expect("the lengths are within the limit")
    }

    /// A public function that takes nothing but a tensor and these segments.
    pub fn function<const D: usize, const R: usize>(
        &self,
        device: &Device,
        op: impl Fn(Tensor<D>, &Segments) -> Tensor<R> + Send + Sync + 'static,
    ) -> Function {
        let segments = self.segments(device);
        Function::unary(move |x| op(x, &segments))
    }

    /// The cost of moving this many rows, and a 32-bit offset for each segment.
    pub fn moving(&self, rows: usize, dtype: DType) -> Cost {
        Cost::moving(rows * self.width * dtype.size() + self.lengths.len() * size_of::<u32>())
    }

    /// The shape of each run of segments of one length. Stock ops can reshape such a run.
    pub fn runs(&self) -> Vec<[usize; 3]> {
        let runs = self.lengths.chunk_by(usize::eq);
        runs.map(|run| [run.len(), run[0], self.width]).collect()
    }

    /// Each row's segment.
    pub fn ids(&self) -> impl Iterator<Item = usize> {
        let numbered = self.lengths.iter().enumerate();
        numbered.flat_map(|(id, &len)| std::iter::repeat_n(id, len))
    }

    /// Applies `op` to each run, reshaped, if there are at most two. A skilled user would take a
    /// huge first segment apart from the rest.
    pub fn by_runs(
        &self,
        op: impl Fn(Tensor<3>) -> Tensor<2> + Send + Sync + 'static,
    ) -> Option<Function> {
        match self.runs()[..] {
            [only] => Some(Function::unary(move |x: Tensor<2>| op(x.reshape(only)))),
            [head, tail] => Some(Function::unary(move |x: Tensor<2>| {
                let cut = head[0] * head[1];
                let head = op(x.clone().slice_dim(0, ..cut).reshape(head));
                Tensor::cat(vec![head, op(x.slice_dim(0, cut..).reshape(tail))], 0)
            })),
            _ => None,
        }
    }

    /// `pad` in stock ops, for segments that are not empty.
    pub fn stock_pad(
        &self,
        length: usize,
        value: f64,
        device: &Device,
    ) -> impl Fn(Tensor<2>) -> Tensor<3> + use<> {
        let (spans, width) = (spans(&self.lengths), self.width);
        let places = || {
            let spans = spans.iter();
            spans.flat_map(|span| (span.start..span.start + length).map(|row| (row, span.end)))
        };
        let sources = places().map(|(row, end)| row.min(end - 1));
        let sources = baseline::row_indices(sources, width, device);
        let padding = baseline::row_mask(places().map(|(row, end)| row >= end), width, device);
        let shape = [spans.len(), length, width];
        move |x| {
            let rows = x.gather(0, sources.clone());
            rows.mask_fill(padding.clone(), value).reshape(shape)
        }
    }

    /// `unpad` in stock ops.
    pub fn stock_unpad(
        &self,
        length: usize,
        device: &Device,
    ) -> impl Fn(Tensor<3>) -> Tensor<2> + use<> {
        let numbered = self.lengths.iter().enumerate();
        let slots = numbered.flat_map(|(id, len)| id * length..id * length + len);
        let slots = baseline::row_indices(slots, self.width, device);
        move |padded| padded.flatten::<2>(0, 1).gather(0, slots.clone())
    }
}
