//! Bags of embeddings: rows of a table, looked up and pooled in one step.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod ids;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
pub use kindling_kernels::embedding::BagMode;
use kindling_kernels::embedding::LIMIT;

use crate::Segments;
use crate::check::{companion, runs_kernels, same_device};
use backend::{BaggedIds, EmbeddingOps};
pub use ids::{Ids, IdsError};

/// How consecutive ids fall into bags. Functions take a `usize` or a `&Segments` in its place.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Bags<'a> {
    /// Every bag has this many ids.
    OfSize(usize),
    /// Each segment is a bag.
    Ragged(&'a Segments),
}

impl From<usize> for Bags<'_> {
    fn from(size: usize) -> Self {
        Self::OfSize(size)
    }
}

impl<'a> From<&'a Segments> for Bags<'a> {
    fn from(segments: &'a Segments) -> Self {
        Self::Ragged(segments)
    }
}

/// Looks up `ids` in `table`, `[rows, width]`, and pools each bag's rows: `[bags, width]`.
///
/// `bags` is the size of every bag, or [`Segments`] over the ids. An empty bag gives 0. The table's
/// gradient is dense, and has the same bits on every run.
///
/// # Panics
///
/// If the limit of `ids` is more than the table's rows, if the ids do not exactly fill the bags, or
/// if the arguments are not all on one device.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{BagMode, Ids, Segments, embedding_bag};
/// # let device = Device::flex();
/// let table = Tensor::<2>::from_floats([[1.0], [10.0], [100.0]], &device);
/// let ids = Ids::from_slice(&[0, 2, 1, 1], 3, &device)?;
/// let pairs = embedding_bag(table.clone(), &ids, 2, BagMode::Sum);
/// assert_eq!(pairs.into_data().to_vec::<f32>()?, [101.0, 20.0]);
///
/// let segments = Segments::from_lengths(&[3, 0, 1], &device)?;
/// let ragged = embedding_bag(table, &ids, &segments, BagMode::Max);
/// assert_eq!(ragged.into_data().to_vec::<f32>()?, [100.0, 0.0, 10.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn embedding_bag<'a>(
    table: Tensor<2>,
    ids: &Ids,
    bags: impl Into<Bags<'a>>,
    mode: BagMode,
) -> Tensor<2> {
    pool("embedding_bag", table, ids, None, bags.into(), mode)
}

/// As [`embedding_bag`], with each id's row multiplied by its weight before it is pooled. The
/// weights get a gradient too. A mean still divides by the number of ids.
///
/// # Panics
///
/// As [`embedding_bag`], and if `weights` is not one element of the table's type for each id.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{BagMode, Ids, weighted_embedding_bag};
/// # let device = Device::flex();
/// let table = Tensor::<2>::from_floats([[1.0], [10.0], [100.0]], &device);
/// let ids = Ids::from_slice(&[0, 2], 3, &device)?;
/// let weights = Tensor::<1>::from_floats([3.0, 0.5], &device);
/// let pooled = weighted_embedding_bag(table, &ids, weights, 2, BagMode::Sum);
/// assert_eq!(pooled.into_data().to_vec::<f32>()?, [53.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "per_sample_weights")]
#[track_caller]
pub fn weighted_embedding_bag<'a>(
    table: Tensor<2>,
    ids: &Ids,
    weights: Tensor<1>,
    bags: impl Into<Bags<'a>>,
    mode: BagMode,
) -> Tensor<2> {
    const OP: &str = "weighted_embedding_bag";
    companion(OP, "weights", &weights, &table, &[ids.len()]);
    pool(OP, table, ids, Some(weights), bags.into(), mode)
}

#[track_caller]
fn pool(
    op: &str,
    table: Tensor<2>,
    ids: &Ids,
    weights: Option<Tensor<1>>,
    bags: Bags,
    mode: BagMode,
) -> Tensor<2> {
    let ([rows, width], limit) = (table.dims(), ids.limit());
    assert!(
        limit <= rows,
        "{op}: `ids` has a limit of {limit}, but `table` has only {rows} rows"
    );
    assert!(
        rows <= LIMIT,
        "{op}: `table` has {rows} rows, which is more than the limit of {LIMIT}"
    );
    same_device(op, "ids", &ids.device(), &table.device());
    let count = count_bags(op, ids, bags);
    if runs_kernels(op, &table, count.saturating_mul(width).max(2 * ids.len())) {
        Tensor::from_dispatch(Dispatch::embedding_bag(
            table.into_dispatch(),
            BaggedIds::new(ids, bags),
            weights.into(),
            mode,
        ))
    } else {
        stock::embedding_bag(table, ids, weights, bags, count, mode)
    }
}

/// The number of bags, which `ids` must fill.
#[track_caller]
fn count_bags(op: &str, ids: &Ids, bags: Bags) -> usize {
    let len = ids.len();
    match bags {
        Bags::OfSize(size) => {
            assert!(
                size > 0 && len.is_multiple_of(size),
                "{op}: {len} `ids` do not make `bags` of {size}"
            );
            len / size
        }
        Bags::Ragged(segments) => {
            let rows = segments.rows();
            assert!(
                rows == len,
                "{op}: `bags` has room for {rows} ids, but there are {len} `ids`"
            );
            same_device(op, "bags", &segments.device(), &ids.device());
            segments.len()
        }
    }
}
