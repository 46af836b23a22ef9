//! Tensors of any rank and kind, seen as the matrices that ragged ops take.

use burn::backend::Dispatch;
use burn::backend::ops::FloatTensorOps;
use burn::tensor::{Shape, Tensor, kind::Basic};

/// `x` with all its dims after the first merged into one.
pub(super) fn as_matrix<const D: usize, K: Basic>(x: Tensor<D, K>) -> Tensor<2, K> {
    let shape = x.dims();
    with_shape(x, [shape[0], shape[1..].iter().product()])
}

/// Burn's `reshape` would read a size of 0 as "unchanged". An empty result that has no gradient
/// may be asked of any `x`.
pub(crate) fn with_shape<const D: usize, const R: usize, K: Basic>(
    x: Tensor<D, K>,
    shape: [usize; R],
) -> Tensor<R, K> {
    if x.dims()[..] == shape[..] {
        Tensor::from_dispatch(x.into_dispatch())
    } else if !shape.contains(&0) {
        x.reshape(shape)
    } else if x.dtype().is_float() {
        Tensor::from_dispatch(Dispatch::float_reshape(
            x.into_dispatch(),
            Shape::new(shape),
        ))
    } else {
        Tensor::empty(shape, (&x.device(), x.dtype()))
    }
}

/// `x` as the kind that its type shows it to have.
pub(super) fn as_kind<const D: usize, K: Basic, Known: Basic>(x: Tensor<D, K>) -> Tensor<D, Known> {
    Tensor::from_dispatch(x.into_dispatch())
}
