//! Our linear kernels, for Burn's products by one matrix.

use burn::backend::ir::{FloatOperationIr, MatmulOpIr, OperationIr};
use burn::backend::ops::FloatTensorOps;
use burn::backend::{DType, TensorMetadata};
use burn_cubecl::fusion::CubeFusionHandle;
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use burn_fusion::stream::Context;
use kindling_kernels::linear::{Rows, forward, parameter_gradients};
use kindling_kernels::{KernelError, Launcher, TensorHandle};

use super::stand_in::{StandIn, input, set_output};
use crate::backend::cube::LaunchContext;
use crate::linear::cube::{matrix, reshaped};
use crate::matmul_precision;

/// Fewer rows than this leave most of a tile empty, and Burn has kernels that are made for them.
const FEWEST_ROWS: usize = 64;
/// Fusion's relative form numbers the sizes, and always gives this number to a size of 1.
const RELATIVE_ONE: usize = 0;

pub(super) const STAND_IN: StandIn = StandIn {
    takes: |operation| by_one_matrix(operation).is_some(),
    run,
};

fn by_one_matrix(operation: &OperationIr) -> Option<&MatmulOpIr> {
    let OperationIr::Float(_, FloatOperationIr::Matmul(product)) = operation else {
        return None;
    };
    let MatmulOpIr { lhs, rhs, out } = product;
    let is_one_matrix = rhs
        .shape
        .iter()
        .rev()
        .skip(2)
        .all(|&size| size == RELATIVE_ONE);
    let has_our_type = matches!(out.dtype, DType::F32 | DType::F16 | DType::BF16);
    (is_one_matrix && has_our_type && [lhs.dtype, rhs.dtype] == [out.dtype; 2]).then_some(product)
}

fn run(context: &mut Context<CubeFusionHandle>, operation: &OperationIr) {
    let product = by_one_matrix(operation).expect("it takes only such products");
    let (left, right) = (input(context, &product.lhs), input(context, &product.rhs));
    set_output(context, &product.out, multiply(left, right));
}

fn multiply(left: CubeTensor, right: CubeTensor) -> CubeTensor {
    let (mut shape, last) = (left.shape(), left.rank() - 1);
    let (rows, depth) = (shape[..last].iter().product::<usize>(), shape[last]);
    // Burn works out a weight's gradient as the transposed input times the incoming gradient.
    let sums_over_rows = last == 1 && left.meta.strides()[0] == 1 && depth > rows;
    if FEWEST_ROWS > if sums_over_rows { depth } else { rows } {
        return CubeBackend::float_matmul(left, right);
    }
    shape[last] = right.shape()[last];
    let launch = LaunchContext::of("matmul", &left);
    launch.run(|on| {
        let on = on.clone().with_matmul_precision(matmul_precision());
        let product = match sums_over_rows {
            true => contract(&on, CubeBackend::float_swap_dims(left, 0, 1), right),
            false => forward(&on, &matrix(left), &matrix(right), None, Rows::Plain),
        };
        Ok(reshaped(product?, shape))
    })
}

fn contract(on: &Launcher, x: CubeTensor, grad: CubeTensor) -> Result<TensorHandle, KernelError> {
    let (x, grad) = (matrix(x), matrix(grad));
    let [product, _] = parameter_gradients(on, Some(&x), &grad, Rows::Plain, x.dtype, false)?;
    Ok(product.expect("`x` was given"))
}
