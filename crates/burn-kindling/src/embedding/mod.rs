//! Bags of embeddings: rows of a table, looked up and pooled in one step.
//!
//! A bag is a run of consecutive ids, such as the words of one text. [`embedding_bag`] looks up
//! each id's row in a table and pools the rows of each bag into one, without ever storing the rows
//! in between. The bags either all have one size or follow a [`Segments`].
//!
//! The ids come as [`Ids`], which are checked against the table's size once, when they are made.
//! [`Ids::hashed`] makes them from arbitrary keys on the device, so that a model needs no
//! vocabulary. The layers [`nn::EmbeddingBag`](crate::nn::EmbeddingBag) and
//! [`nn::HashEmbed`](crate::nn::HashEmbed) hold the table for you.
//!
//! # Examples
//!
//! A weighted sum of bags is the product of a sparse matrix and a dense one. Given a matrix in
//! compressed sparse row (CSR) form, the row offsets are the bags, the column indices are the ids,
//! and the values are the weights. Both matrices get gradients.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::Segments;
//! use burn_kindling::embedding::{BagMode, Ids, weighted_embedding_bag};
//!
//! let device = Device::flex();
//! // The sparse matrix is [[2, 0, 1],
//! //                       [0, 0, 0],
//! //                       [0, 3, 0]].
//! let rows = Segments::from_offsets(&[0, 2, 2, 3], &device)?;
//! let columns = Ids::from_slice(&[0, 2, 1], 3, &device)?;
//! let values = Tensor::from_floats([2.0, 1.0, 3.0], &device);
//! let dense = Tensor::from_floats([[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]], &device);
//!
//! let product = weighted_embedding_bag(dense, &columns, values, &rows, BagMode::Sum);
//! assert_eq!(product.into_data().try_to_vec::<f32>()?, [102.0, 204.0, 0.0, 0.0, 30.0, 60.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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
use crate::check::{addressable, companion, runs_kernels_for, same_device};
use backend::{BaggedIds, EmbeddingOps};
pub use ids::{Ids, IdsError};

/// How consecutive ids are grouped into bags.
///
/// You rarely need to name this type, because the functions that take it also take a `usize` or a
/// `&Segments`.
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

/// Looks up `ids` in `table`, and pools the rows of each bag into one row.
///
/// The table has shape `[rows, width]`, and the result has shape `[bags, width]`. For `bags`, pass
/// either the number of ids in every bag, or a `&Segments` with one segment for each bag. An empty
/// bag gives zeros, and bags of size 1 are a plain embedding.
///
/// The table's gradient is dense, with zeros in the rows that no id names. It has the same bits on
/// every run.
///
/// # Panics
///
/// Panics if the limit of `ids` is more than the table's rows, if the ids do not exactly fill the
/// bags, or if the arguments are not all on one device. It also panics if the table has more than
/// 2^31 - 1 rows, or if the result is [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{BagMode, Ids, Segments, embedding_bag};
/// # let device = Device::flex();
/// let table = Tensor::<2>::from_floats([[1.0], [10.0], [100.0]], &device);
/// let ids = Ids::from_slice(&[0, 2, 1, 1], 3, &device)?;
/// let pairs = embedding_bag(table.clone(), &ids, 2, BagMode::Sum);
/// assert_eq!(pairs.into_data().try_to_vec::<f32>()?, [101.0, 20.0]);
///
/// let segments = Segments::from_lengths(&[3, 0, 1], &device)?;
/// let ragged = embedding_bag(table, &ids, &segments, BagMode::Max);
/// assert_eq!(ragged.into_data().try_to_vec::<f32>()?, [100.0, 0.0, 10.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn embedding_bag<'a>(
    table: Tensor<2>,
    ids: &Ids,
    bags: impl Into<Bags<'a>>,
    mode: BagMode,
) -> Tensor<2> {
    named_embedding_bag("embedding_bag", table, ids, None, bags.into(), mode)
}

/// Like [`embedding_bag`], but multiplies each id's row by that id's weight before pooling.
///
/// The weights get a gradient too. [`BagMode::Mean`] divides by the number of ids, whatever their
/// weights. With [`BagMode::Sum`] this is a sparse matrix times `table`, as the [module's
/// example](crate::embedding#examples) shows.
///
/// # Panics
///
/// Panics in the same cases as [`embedding_bag`], and if `weights` does not hold one element of the
/// table's type for each id.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{BagMode, Ids, weighted_embedding_bag};
/// # let device = Device::flex();
/// let table = Tensor::<2>::from_floats([[1.0], [10.0], [100.0]], &device);
/// let ids = Ids::from_slice(&[0, 2], 3, &device)?;
/// let weights = Tensor::<1>::from_floats([3.0, 0.5], &device);
/// let pooled = weighted_embedding_bag(table, &ids, weights, 2, BagMode::Sum);
/// assert_eq!(pooled.into_data().try_to_vec::<f32>()?, [53.0]);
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
    named_embedding_bag(
        "weighted_embedding_bag",
        table,
        ids,
        Some(weights),
        bags.into(),
        mode,
    )
}

#[track_caller]
pub(crate) fn named_embedding_bag(
    op: &str,
    table: Tensor<2>,
    ids: &Ids,
    weights: Option<Tensor<1>>,
    bags: Bags,
    mode: BagMode,
) -> Tensor<2> {
    if let Some(weights) = &weights {
        companion(op, "weights", weights, &table, &[ids.len()]);
    }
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
    if runs_kernels_for(op, &table, &[count, width]) {
        // The backward pass sorts pairs of an id and its position.
        addressable(op, &ids.device(), 2 * ids.len());
        Tensor::from_dispatch(Dispatch::embedding_bag(
            table.into_dispatch(),
            BaggedIds::new(ids, bags),
            weights.into(),
            mode,
        ))
    } else {
        stock::embedding_bag(op, table, ids, weights, bags, count, mode)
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
