//! What to scan, and how.

use crate::launch::{KernelError, check};
use crate::primitives::segments::{DeviceSegments, SegmentCounts};

/// The built-in operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum ScanOp {
    /// The running sum. Integers wrap.
    Sum,
    /// The running product. Integers wrap.
    Prod,
    /// The running maximum. NaN wins, and the earliest element wins a tie.
    Max,
    /// The running minimum. NaN wins, and the earliest element wins a tie.
    Min,
    /// The running `ln(sum(exp(x)))`, for floats only.
    LogSumExp,
}

/// What a recurrence's first tensor holds.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gating {
    /// The gates themselves: `h = gate * h + input`.
    Given,
    /// With `z = sigmoid(gate)`: `h = (1 - z) * h + z * input`.
    Logits,
}

/// How cubes share the work. Any strategy is right for any shape; the default picks the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Strategy {
    /// One unit walks each sequence from end to end. For an outer dim with very many lanes; it
    /// is the same as `RunningPrefix` when the scanned dim is innermost in memory.
    Serial,
    /// One cube walks each sequence, or several short ones. For many sequences.
    RunningPrefix,
    /// A decoupled look-back: cubes take a few tiles each, and pass their aggregates on. For a few
    /// long sequences.
    LookBack,
    /// `LookBack` on the worst schedule: the last tile starts first, and no cube waits. It gives
    /// the same bits far more slowly, and exists so that tests can show that.
    LookBackStalled,
    /// Cubes take a few tiles each, and first reduce as many before those as the longest sequence
    /// spans. For a few long rows of short segments.
    Halo,
}

/// The dims and direction of a scan.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ScanSpec<'a> {
    /// The dims to scan, in rising order. Several dims are scanned as one row-major sequence.
    pub dims: &'a [usize],
    /// Whether each result leaves its own element out.
    pub exclusive: bool,
    /// Whether the scan runs from the last element to the first.
    pub reverse: bool,
    /// If these are given, the scan starts afresh in each segment. It must then have only one dim.
    pub segments: Option<&'a DeviceSegments>,
    /// Overrides the choice of strategy.
    #[doc(hidden)]
    pub strategy: Option<Strategy>,
}

impl<'a> ScanSpec<'a> {
    /// An inclusive, forward scan over `dims`. Set the fields to change that, as the example of
    /// [`scan`](super::scan()) does.
    pub fn new(dims: &'a [usize]) -> Self {
        Self {
            dims,
            exclusive: false,
            reverse: false,
            segments: None,
            strategy: None,
        }
    }

    pub(super) fn counts(&self) -> Option<SegmentCounts> {
        self.segments.map(|segments| segments.counts)
    }
}

/// Checks that a tensor of `shape` can be scanned over `dims`, restarting at `segments`.
#[doc(hidden)]
pub fn check_dims(
    shape: &[usize],
    dims: &[usize],
    segments: Option<SegmentCounts>,
) -> Result<(), KernelError> {
    let refuse = |message| Err(KernelError::Argument(message));
    if let Some(dim) = dims.iter().find(|&&dim| dim >= shape.len()) {
        return refuse(format!("dim {dim} is out of range for shape {shape:?}"));
    }
    if let Some(pair) = dims.windows(2).find(|pair| pair[0] >= pair[1]) {
        let fault = if pair[0] == pair[1] {
            "is repeated"
        } else {
            "is out of order"
        };
        return refuse(format!("dim {} {fault} in {dims:?}", pair[1]));
    }
    match (dims, segments) {
        ([], _) => refuse("there are no dims to scan".to_owned()),
        (&[dim], Some(counts)) if shape[dim] != counts.rows() => refuse(format!(
            "dim {dim} of shape {shape:?} has size {}, but `segments` has {} rows",
            shape[dim],
            counts.rows()
        )),
        ([_, _, ..], Some(_)) => refuse(format!("`segments` go with one dim, not with {dims:?}")),
        _ => Ok(()),
    }
}

/// The shape of a recurrence's initial state, for inputs of `shape`. Each sequence has one state.
///
/// ```
/// # use kindling_kernels::ragged::SegmentTable;
/// # use kindling_kernels::scan::initial_shape;
/// assert_eq!(initial_shape(&[5, 8], &[0], None)?, [1, 8]);
/// let counts = SegmentTable::new(&[3, 2]).unwrap().counts();
/// assert_eq!(initial_shape(&[5, 8], &[0], Some(counts))?, [2, 8]);
/// # Ok::<(), kindling_kernels::KernelError>(())
/// ```
pub fn initial_shape(
    shape: &[usize],
    dims: &[usize],
    segments: Option<SegmentCounts>,
) -> Result<Vec<usize>, KernelError> {
    check_dims(shape, dims, segments)?;
    let mut shape = shape.to_vec();
    for &dim in dims {
        shape[dim] = segments.map_or(1, |counts| counts.segments());
    }
    check::elements(&shape)?;
    Ok(shape)
}
