//! Split-K around a caller's own matmul.
//!
//! A weight's gradient is small, and sums over all the rows, so one matmul would use only a few
//! cubes. The caller instead multiplies equal *splits* of the rows as a batch, and this finishes the
//! sum.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::policy::{MATMUL_TILE, MOST_SPLITS, SHORTEST_SPLIT, TILES_WANTED};
use crate::launch::{
    KernelError, Launcher, Output, Strided, Target, TensorHandle, accumulator, check,
};

/// How many splits to cut `rows` into, for a weight of `shape`. With 1, there is nothing to finish.
pub fn split_k_count(rows: usize, shape: [usize; 2]) -> usize {
    let tiles: usize = shape
        .iter()
        .map(|side| side.div_ceil(MATMUL_TILE))
        .product();
    let wanted = TILES_WANTED.div_ceil(tiles.max(1)).next_power_of_two();
    let affordable = (rows / SHORTEST_SPLIT).clamp(1, MOST_SPLITS);
    wanted.min(1 << affordable.ilog2())
}

/// `x^T * grad`, given `products`, `[splits, inputs, outputs]`: that product over each split of
/// `rows / splits` rows. Those of halves are f32. The few rows left over are multiplied here.
pub fn finish_weight_gradient(
    launcher: &Launcher,
    products: &TensorHandle,
    x: &TensorHandle,
    grad: &TensorHandle,
) -> Result<TensorHandle, KernelError> {
    check::float("x", x)?;
    check::dtype("products", products, accumulator(x.dtype))?;
    let &[splits @ 1..=usize::MAX, inputs, outputs] = &products.shape()[..] else {
        let expected = "[splits, inputs, outputs], with at least one split".to_owned();
        return Err(check::wrong_shape("products", products.shape(), expected));
    };
    let rows = x.shape().first().copied().unwrap_or(0);
    for (argument, tensor, columns) in [("x", x, inputs), ("grad", grad, outputs)] {
        check::dtype(argument, tensor, x.dtype)?;
        check::shape(argument, tensor, &[rows, columns])?;
    }
    let width = launcher.vector_width_dividing(products.dtype, outputs);
    let out = Output::row_major(launcher, &[inputs, outputs], x.dtype, width);
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [products, x, grad])?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor. With no rows, `x` and
        // `grad` are never read.
        unsafe {
            weight_gradient::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::row_major(products, width),
                Strided::row_major(x, 1),
                Strided::row_major(grad, width),
                out.arg(),
                SizesLaunch::new(
                    splits,
                    rows - rows % splits,
                    rows,
                    inputs,
                    outputs / width,
                    outputs / width,
                ),
                [x.dtype, accumulator(x.dtype)],
            );
        }
    }
    Ok(out.finish())
}

#[derive(CubeType, CubeLaunch)]
struct Sizes {
    splits: usize,
    first_left_over: usize,
    rows: usize,
    inputs: usize,
    /// The vectors in a row of the weight.
    vectors: usize,
    by_vectors: FastDivmod<usize>,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn weight_gradient<E: Float, A: Float, N: Size>(
    products: &Strided<A, N>,
    x: &Strided<E, Const<1>>,
    grad: &Strided<E, N>,
    out: &mut Target<E, N>,
    sizes: &Sizes,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let index = out.share(0usize, 1usize);
    let (input, vector) = sizes.by_vectors.div_mod(index);
    let mut sum = Vector::<A, N>::new(A::new(0.0f32));
    for split in 0..sizes.splits {
        sum += products.vector(split * out.vectors() + index);
    }
    for row in sizes.first_left_over..sizes.rows {
        let factor = A::cast_from(x.element(row * sizes.inputs + input));
        sum += Vector::new(factor) * Vector::cast_from(grad.vector(row * sizes.vectors + vector));
    }
    out.write(index, Vector::cast_from(sum));
}
