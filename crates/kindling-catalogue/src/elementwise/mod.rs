//! The binary ops, with broadcasting.

mod affine;
pub mod oracle;
mod pairwise;
mod scale_bias;

use kindling_kernels::elementwise::{self as kernels, Formula};

pub(crate) use self::affine::affine;
pub(crate) use self::pairwise::{pairwise, pairwise_scalar};
pub(crate) use self::scale_bias::scale_bias;
use crate::prelude::*;

/// `inputs` are `x`, then `y` and `z` if the formula has them.
fn forward_kernels(
    on: &KernelContext,
    formula: Formula,
    mut inputs: Vec<TensorHandle>,
) -> Launched {
    let x = inputs.remove(0);
    Ok(vec![kernels::forward(
        on,
        &formula,
        x,
        inputs.first(),
        inputs.get(1),
    )?])
}

/// As in autodiff, the kernels are handed only the operands that they read.
fn backward_kernels<'a>(
    on: &'a KernelContext,
    formula: Formula,
    inputs: Vec<TensorHandle>,
) -> Result<Option<Backward<'a>>, KernelError> {
    let reads = formula.backward_reads([true, inputs.len() > 1]);
    Backward::found(vec![], move |[grad]| {
        let operands = [0, 1].map(|number| inputs.get(number).filter(|_| reads[number]));
        let wanted = [0, 1, 2].map(|number| inputs.get(number).map(|input| &input.shape()[..]));
        let grads = kernels::backward(on, &formula, operands, wanted, grad)?;
        Ok(grads.into_iter().flatten().collect())
    })
}
