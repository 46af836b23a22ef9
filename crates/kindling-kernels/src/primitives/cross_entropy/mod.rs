//! The cross-entropy of rows of logits, in steps that can take the rows a chunk at a time.
//!
//! [`row_stats`] reads each row once, and leaves three numbers for it. From those, [`reduce`] gives
//! the loss, and [`logits_grad`] gives the gradient of each logit by itself.

mod grad;
mod options;
mod reduction;
mod stats;

use cubecl::prelude::*;

pub(crate) use self::grad::logits_grad;
pub use self::options::{LossOptions, LossReduction};
pub(crate) use self::reduction::reduce;
pub(crate) use self::stats::row_stats;
use crate::launch::{KernelError, Launcher, TensorHandle, accumulator, check, scratch};

/// The numbers that are kept for each row.
pub const STATS: usize = 3;
/// Their places: the row's loss, its largest logit, and `1 / sum(exp(logit - largest))`. The last
/// two are not joined into a logarithm, which large logits would round.
const LOSS: usize = 0;
const LARGEST: usize = 1;
const INVERSE: usize = 2;

/// Targets are read as i32, in which the largest stands for all that are larger.
pub const MOST_CLASSES: usize = i32::MAX as usize;

/// Room for the stats of `rows` rows of logits of this type.
pub(crate) fn new_stats(launcher: &Launcher, rows: usize, logits: ElemType) -> TensorHandle {
    scratch(launcher, &[rows, STATS], accumulator(logits))
}

/// Checks `stats` and `targets` against each other, and gives their rows.
fn check_stats(stats: &TensorHandle, targets: &TensorHandle) -> Result<usize, KernelError> {
    let rows = targets.shape().num_elements();
    check::shape("targets", targets, &[rows])?;
    check::index_type(targets.dtype, 0)?;
    check::float("stats", stats)?;
    check::shape("stats", stats, &[rows, STATS])?;
    if rows > 1 && stats.strides()[..] != [STATS, 1] {
        return Err(KernelError::Argument("`stats` must be dense".into()));
    }
    Ok(rows)
}

/// Checks a chunk of `logits` that starts at `first_row`, and gives its shape.
fn check_chunk(
    logits: &TensorHandle,
    targets: &TensorHandle,
    first_row: usize,
    stats: &TensorHandle,
    options: &LossOptions,
) -> Result<[usize; 2], KernelError> {
    options.check()?;
    check::float("logits", logits)?;
    check::dtype("stats", stats, accumulator(logits.dtype))?;
    let room = check_stats(stats, targets)?.saturating_sub(first_row);
    match logits.shape()[..] {
        [rows, classes] if rows <= room && classes <= MOST_CLASSES => Ok([rows, classes]),
        _ => {
            let expected = format!("a matrix of at most {room} rows and {MOST_CLASSES} classes");
            Err(check::wrong_shape("logits", logits.shape(), expected))
        }
    }
}

/// Label smoothing, as the probability that a row's labels give to each class.
#[derive(CubeType, CubeLaunch)]
struct Labels {
    /// What the target has, besides the share of every class.
    target: InputScalar,
    /// The share of every class.
    each: InputScalar,
    #[cube(comptime)]
    smooth: bool,
}

impl Labels {
    fn arg(options: &LossOptions, classes: usize, dtype: ElemType) -> LabelsLaunch {
        let smoothing = options.smoothing();
        let [target, each] = [1.0 - smoothing, smoothing / classes.max(1) as f64]
            .map(|share| InputScalar::new(share, accumulator(dtype)));
        LabelsLaunch::new(target, each, smoothing > 0.0)
    }
}
