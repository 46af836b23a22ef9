//! Attention within the sequences of a packed batch.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
pub use kindling_kernels::attention::AttentionOptions;

use crate::Segments;
use crate::check::{companion, require, runs_kernels, runs_kernels_for, same_device};
use backend::{AttentionOps, KeyBounds, Pattern};

/// Computes `softmax(scale * q k^T) v` for each head, within each sequence of a packed batch.
///
/// | Argument | Shape |
/// |---|---|
/// | `q` | `[rows, heads, dim]` |
/// | `k` | `[rows, key heads, dim]` |
/// | `v` | `[rows, key heads, value dim]` |
/// | The result | `[rows, heads, value dim]` |
///
/// Query head `h` uses key head `h / (heads / key heads)`. The tensors may have any strides, so the
/// three slices of one projection need no copy. The scores are never stored, so memory is linear in
/// the rows. An infinity or a NaN in one sequence reaches no other.
///
/// Dropout applies whenever `options` asks for it, so leave it at 0 for inference. Its mask comes
/// from the device's random seed.
///
/// # Panics
///
/// Panics if a shape, type or device does not match, if a dim is not from 1 to 256, or if an option
/// is out of range.
///
/// # Examples
///
/// Queries of zero weigh all their keys alike, so each row is the mean of the values up to it.
///
/// ```
/// use burn::tensor::Tensor;
/// use burn_kindling::{AttentionOptions, Segments, attention};
///
/// # let device = burn::tensor::Device::flex();
/// let segments = Segments::from_lengths(&[2, 2], &device)?;
/// let v = Tensor::<1>::from_floats([2.0, 4.0, 10.0, 30.0], &device).reshape([4, 1, 1]);
/// let (q, k) = (v.zeros_like(), v.ones_like());
/// let y = attention(q, k, v, &segments, AttentionOptions::new().with_causal(true));
/// assert_eq!(y.into_data().try_to_vec::<f32>()?, [2.0, 3.0, 10.0, 20.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "flash_attention", alias = "scaled_dot_product_attention")]
#[track_caller]
pub fn attention(
    q: Tensor<3>,
    k: Tensor<3>,
    v: Tensor<3>,
    segments: &Segments,
    options: AttentionOptions,
) -> Tensor<3> {
    named_attention("attention", [q, k, v], segments, segments, options)
}

/// As [`attention`], where the keys and values have segments of their own.
///
/// The queries of segment `s` of `queries` attend to the keys of segment `s` of `keys`, and align
/// with their end: query `i` of `m` has the position `i + n - m` among `n` keys. So a causal query
/// that follows a history of keys sees all of it. A query that sees no key gives 0, and passes no
/// gradient. A segment of keys that has no queries may hold anything, and gets a gradient of 0.
///
/// # Panics
///
/// Panics where [`attention`] does, and if `queries` and `keys` differ in their number of segments.
///
/// # Examples
///
/// ```
/// use burn::tensor::Tensor;
/// use burn_kindling::{AttentionOptions, Segments, cross_attention};
///
/// # let device = burn::tensor::Device::flex();
/// // Each sequence has one query. The first has two keys, and the second has none.
/// let queries = Segments::from_lengths(&[1, 1], &device)?;
/// let keys = Segments::from_lengths(&[2, 0], &device)?;
/// let v = Tensor::<1>::from_floats([2.0, 4.0], &device).reshape([2, 1, 1]);
/// let (q, k) = (v.zeros_like(), v.ones_like());
/// let y = cross_attention(q, k, v, &queries, &keys, AttentionOptions::new());
/// assert_eq!(y.into_data().try_to_vec::<f32>()?, [3.0, 0.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn cross_attention(
    q: Tensor<3>,
    k: Tensor<3>,
    v: Tensor<3>,
    queries: &Segments,
    keys: &Segments,
    options: AttentionOptions,
) -> Tensor<3> {
    named_attention("cross_attention", [q, k, v], queries, keys, options)
}

#[track_caller]
pub(crate) fn named_attention(
    op: &str,
    [q, k, v]: [Tensor<3>; 3],
    queries: &Segments,
    keys: &Segments,
    options: AttentionOptions,
) -> Tensor<3> {
    let own_keys = (!std::ptr::eq(queries, keys)).then_some(keys);
    let shapes = [&q.dims()[..], &k.dims(), &v.dims()];
    let key_counts = own_keys.map(Segments::counts);
    let shape = require(
        op,
        options.output_shape(shapes, queries.counts(), key_counts),
    );
    let device = q.device();
    for (argument, tensor) in [("k", &k), ("v", &v)] {
        companion(op, argument, tensor, &q, &tensor.dims());
        runs_kernels(op, tensor, 0);
    }
    let name = own_keys.map_or("segments", |_| "queries");
    same_device(op, name, &queries.device(), &device);
    same_device(op, "keys", &keys.device(), &device);

    if !runs_kernels_for(op, &q, &shape) {
        return stock::attention(op, [q, k, v], [queries, keys], options);
    }
    let seed = (options.dropout() > 0.0).then(|| crate::random::seed(&device));
    let pattern = Pattern {
        queries: queries.bounds(),
        keys: own_keys.map_or(KeyBounds::Same, |keys| KeyBounds::Own(keys.bounds())),
        seed: seed.into(),
    };
    let [q, k, v] = [q, k, v].map(Tensor::into_dispatch);
    Tensor::from_dispatch(Dispatch::packed_attention(q, k, v, pattern, options))
}
