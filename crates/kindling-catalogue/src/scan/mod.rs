//! Scans and recurrences.

pub mod baselines;
mod cumulative;
mod custom;
pub mod oracle;
mod recurrence;

use burn_kindling::{ScanOp, ScanOptions};
use kindling_kernels::ragged::DeviceSegments;
use kindling_kernels::scan::{self as kernels, ScanSpec};
use proptest::sample::subsequence;

pub(crate) use self::cumulative::{cummax, cummin, cumprod, cumsum, logcumsumexp};
pub(crate) use self::custom::scan_with;
use self::oracle::Traversal;
pub(crate) use self::recurrence::{gated_recurrence, linear_recurrence};
use crate::prelude::*;
use crate::ragged::Batch;
use crate::samples::random_lengths;

/// Every operator.
pub const OPS: [ScanOp; 5] = [
    ScanOp::Sum,
    ScanOp::Prod,
    ScanOp::Max,
    ScanOp::Min,
    ScanOp::LogSumExp,
];

/// Mostly signs, so that a long product stays within even an f16's range.
pub fn tame_factor(sample: f64) -> f64 {
    match (sample * 32.0) as i32 {
        0 => 1.25,
        1 => 0.75,
        _ => sample.signum(),
    }
}

impl Traversal {
    /// The options that ask the public functions for this traversal.
    pub fn options(&self, device: &Device) -> ScanOptions {
        let options = ScanOptions::dims(self.dims.clone());
        let options = options
            .with_exclusive(self.exclusive)
            .with_reverse(self.reverse);
        match &self.lengths {
            Some(lengths) => options.with_segments(&Batch::new(&lengths[..], 0).segments(device)),
            None => options,
        }
    }

    /// The same, cut into segments of up to `longest` and then one that has the rest of `rows`.
    pub fn in_random_segments(self, longest: usize, rows: usize) -> Self {
        let wanted = random_lengths(rows.min(60), 0..=longest).into_iter();
        let mut lengths = sizes::covering(rows, wanted.chain([rows]));
        lengths.push(0);
        self.in_segments(&lengths)
    }

    /// Forwards and backwards, each inclusive and exclusive.
    fn every_way(self) -> [Self; 4] {
        let exclusive = self.clone().exclusive();
        [
            self.clone(),
            exclusive.clone().reversed(),
            exclusive,
            self.reversed(),
        ]
    }
}

/// The sizes and options that scans and recurrences share.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sequences {
    shape: Vec<usize>,
    /// The strategy to force on the kernels.
    #[serde(skip)]
    strategy: Option<kernels::Strategy>,
    #[serde(flatten)]
    traversal: Traversal,
}

impl Sequences {
    fn new(shape: &[usize], traversal: Traversal) -> Self {
        Self {
            shape: shape.into(),
            strategy: None,
            traversal,
        }
    }

    fn along(shape: &[usize], dim: usize) -> Self {
        Self::new(shape, Traversal::along(&[dim]))
    }

    /// `way` picks among [`Traversal::every_way`]. Cases take different ways, as each is a kernel to
    /// compile.
    fn forced(
        shape: &[usize],
        dim: usize,
        strategy: Option<kernels::Strategy>,
        way: usize,
    ) -> Self {
        let traversal = Traversal::along(&[dim]).every_way()[way].clone();
        Self {
            strategy,
            ..Self::new(shape, traversal)
        }
    }

    fn segmented(self, longest: usize) -> Self {
        let rows = self.shape[self.traversal.dims[0]];
        Self {
            traversal: self.traversal.in_random_segments(longest, rows),
            ..self
        }
    }

    /// A benchmark's shape as `[outer, len, inner]`, which the baselines scan along dim 1.
    fn folded(scale: Scale, shape: [usize; 3]) -> Self {
        Self::along(&scale.shape(shape), 1)
    }

    fn drawn() -> impl Strategy<Value = Self> {
        let whole = (sizes::shape(), subsequence(vec![0, 1, 2], 1..=3))
            .prop_map(|(shape, dims)| (shape, Traversal::along(&dims)));
        let packed = ([1..=4usize, 1..=4, 1..=4], 0..3usize, sizes::lengths());
        let packed = packed.prop_map(|(mut shape, dim, lengths)| {
            shape[dim] = lengths.iter().sum();
            (shape, Traversal::along(&[dim]).in_segments(&lengths))
        });
        (prop_oneof![whole, packed], 0..4usize).prop_map(|((shape, traversal), way)| {
            Self::new(&shape, traversal.every_way()[way].clone())
        })
    }

    /// One case for each regime of the kernels, with the variant that it runs in.
    fn regimes() -> [(Self, [Variant; 1]); 11] {
        use DType::{BF16, F16, F32, F64};
        use Force::{Nothing, OtherCollectives};
        let serial = Some(kernels::Strategy::Serial);
        let dense = |dtype, force| [Variant(dtype, Layout::Dense, force)];
        [
            // Short rows, whole and packed.
            (Self::forced(&[901, 7], 1, None, 1), dense(F32, Nothing)),
            (
                Self::forced(&[301, 21], 1, None, 2).segmented(5),
                dense(F16, OtherCollectives),
            ),
            // Long rows, of whole vectors and not.
            (
                Self::forced(&[2, 8192], 1, RUNNING_PREFIX, 3),
                dense(BF16, Nothing),
            ),
            (
                Self::forced(&[5, 4099], 1, RUNNING_PREFIX, 1),
                dense(F32, OtherCollectives),
            ),
            // One huge row, whole and packed.
            (
                Self::forced(&[20_001], 0, LOOK_BACK, 0),
                dense(F32, Nothing),
            ),
            (
                Self::forced(&[9001], 0, LOOK_BACK, 3).segmented(200),
                dense(F64, Nothing),
            ),
            // Segments that reach back over several tiles, in one row and in a few lanes.
            (
                Self::forced(&[30_001], 0, HALO, 1).segmented(5000),
                dense(F32, Nothing),
            ),
            (
                Self::forced(&[2, 1501, 8], 1, HALO, 2).segmented(300),
                dense(F32, OtherCollectives),
            ),
            // Many lanes, an odd number of them, and a few very long ones.
            (
                Self::forced(&[3, 37, 200], 1, serial, 1),
                dense(F32, Nothing),
            ),
            (
                Self::forced(&[600, 5], 0, RUNNING_PREFIX, 2),
                dense(F32, Nothing),
            ),
            (
                Self::forced(&[2501, 16], 0, LOOK_BACK, 3),
                dense(F32, OtherCollectives),
            ),
        ]
    }

    fn segments(&self, on: &KernelContext) -> Option<DeviceSegments> {
        self.traversal
            .lengths
            .as_ref()
            .map(|lengths| on.segments(lengths))
    }

    fn spec<'a>(&'a self, segments: &'a Option<DeviceSegments>) -> ScanSpec<'a> {
        let mut spec = ScanSpec::new(&self.traversal.dims);
        (spec.exclusive, spec.reverse) = (self.traversal.exclusive, self.traversal.reverse);
        (spec.segments, spec.strategy) = (segments.as_ref(), self.strategy);
        spec
    }

    /// The cost of moving this many whole tensors, and a 32-bit offset for each segment.
    fn moving(&self, tensors: usize, dtype: DType) -> Cost {
        let offsets = self.traversal.lengths.as_ref().map_or(0, Vec::len) * size_of::<u32>();
        Cost::moving(tensors * self.shape.iter().product::<usize>() * dtype.size() + offsets)
    }
}

const RUNNING_PREFIX: Option<kernels::Strategy> = Some(kernels::Strategy::RunningPrefix);
const HALO: Option<kernels::Strategy> = Some(kernels::Strategy::Halo);
const LOOK_BACK: Option<kernels::Strategy> = Some(kernels::Strategy::LookBack);
