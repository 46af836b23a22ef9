//! Bags of embeddings: rows of a table, looked up and pooled in one step.
//!
//! A bag is a run of consecutive ids, such as the words of one text. [`embedding_bag`] looks up
//! each id's row in a table and pools the rows of each bag into one, without ever storing the rows
//! in between. The bags either all have one size or follow a [`Segments`](crate::Segments).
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
mod bags;
#[cfg(feature = "_cube")]
mod cube;
mod ids;
mod options;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{DType, Tensor};
pub use kindling_kernels::embedding::BagMode;
use kindling_kernels::embedding::LIMIT;

use crate::check::{addressable, companion, require, runs_kernels_for, same_device, types};
use backend::{BagSpec, BaggedIds, EmbeddingOps};
pub use bags::Bags;
pub use ids::{Ids, IdsError};
pub use options::BagOptions;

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
    named_embedding_bag(
        "embedding_bag",
        table,
        ids,
        bags.into(),
        BagOptions::new(mode),
    )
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
    let options = BagOptions::new(mode).with_weights(weights);
    named_embedding_bag("weighted_embedding_bag", table, ids, bags.into(), options)
}

/// Like [`embedding_bag`], with any of weights, a padding id and a half result from an f32 table.
///
/// # Panics
///
/// Panics in the same cases as [`weighted_embedding_bag`], if the padding id is not a row of the
/// table, or if the table cannot give the type that is asked for.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{DType, Device, Tensor};
/// # use burn_kindling::{BagMode, BagOptions, Ids, embedding_bag_with};
/// # let device = Device::flex();
/// let table = Tensor::<2>::from_floats([[1.0], [10.0], [100.0]], &device);
/// // Two bags of three, which are padded with id 0.
/// let ids = Ids::from_slice(&[1, 2, 0, 2, 0, 0], 3, &device)?;
/// let options = BagOptions::new(BagMode::Mean)
///     .with_weights(Tensor::from_floats([1.0, 1.0, 1.0, 2.0, 1.0, 1.0], &device))
///     .with_padding_id(0)
///     .with_dtype(DType::BF16);
/// let means = embedding_bag_with(table, &ids, 3, options);
/// assert_eq!(means.dtype(), DType::BF16);
/// assert_eq!(means.into_data().iter::<f32>().collect::<Vec<_>>(), [55.0, 200.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn embedding_bag_with<'a>(
    table: Tensor<2>,
    ids: &Ids,
    bags: impl Into<Bags<'a>>,
    options: BagOptions,
) -> Tensor<2> {
    named_embedding_bag("embedding_bag_with", table, ids, bags.into(), options)
}

#[track_caller]
pub(crate) fn named_embedding_bag(
    op: &str,
    table: Tensor<2>,
    ids: &Ids,
    bags: Bags,
    options: BagOptions,
) -> Tensor<2> {
    let BagOptions {
        weights,
        mode,
        padding_id,
        dtype,
    } = options;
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
    if let Some(id) = padding_id {
        assert!(
            id < rows,
            "{op}: the padding id is {id}, but `table` has only {rows} rows"
        );
    }
    let spec = BagSpec {
        mode,
        padding_id,
        dtype: result_dtype(op, &table, dtype),
    };
    same_device(op, "ids", &ids.device(), &table.device());
    let count = count_bags(op, ids, bags);
    if runs_kernels_for(op, &table, &[count, width]) {
        // The backward pass sorts pairs of an id and its position.
        addressable(op, &ids.device(), 2 * ids.len());
        let ids = ids.to_tensor().into_dispatch();
        let bagged = match bags {
            Bags::OfSize(size) => BaggedIds::OfSize(ids, size),
            Bags::Ragged(segments) => BaggedIds::Ragged(ids, segments.bounds()),
        };
        Tensor::from_dispatch(Dispatch::embedding_bag(
            table.into_dispatch(),
            bagged,
            weights.into(),
            spec,
        ))
    } else {
        stock::embedding_bag(op, table, ids, weights, bags, count, spec)
    }
}

#[track_caller]
fn result_dtype(op: &str, table: &Tensor<2>, wanted: Option<DType>) -> DType {
    let own = table.dtype();
    let Some(wanted) = wanted.filter(|&wanted| wanted != own) else {
        return own;
    };
    assert!(
        own == DType::F32 && types::is_half(wanted),
        "{op}: a table of type {own:?} cannot give {wanted:?}; only an F32 table gives another type, F16 or BF16"
    );
    require(op, types::computable(&table.device(), wanted));
    wanted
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
