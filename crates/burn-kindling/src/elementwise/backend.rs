use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Shape, TensorMetadata, backend_extension};
use kindling_kernels::elementwise::Formula;

use crate::backend::autodiff::{Node, resized};
use crate::backend::burn;
use crate::backend::optional::{MaybeFloat, MaybeFloatMetadata};
use crate::check::require;

pub(super) const OP: &str = "an element-wise op";

/// The shape of each of `x`, `y` and `z` that wants a gradient.
pub(super) type Wanted = [Option<Shape>; 3];

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait ElementwiseOps: Backend {
    /// There is a `z` only if there is a `y`.
    #[fusion(dtype = x, shape = Shape::from(require(OP, formula.output_shape(x, y.shape()))))]
    fn elementwise(
        x: FloatTensor<Self>,
        #[extension_type] y: MaybeFloat<Self>,
        #[extension_type] z: MaybeFloat<Self>,
        formula: Formula,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait ElementwiseGradOps: Backend {
    #[fusion(meta = |_x, _y, grad, _formula, wanted| {
        let spec = |shape: Shape| MaybeFloatMetadata::Present(TensorSpec::new(shape, grad.dtype));
        <(_, _, _)>::from(wanted.clone().map(|shape| shape.map_or(MaybeFloatMetadata::Absent, spec)))
    })]
    fn elementwise_backward(
        #[extension_type] x: MaybeFloat<Self>,
        #[extension_type] y: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        formula: Formula,
        wanted: Wanted,
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>, MaybeFloat<Self>);
}

impl<B: ElementwiseOps + ElementwiseGradOps, C: CheckpointStrategy> ElementwiseOps
    for Autodiff<B, C>
{
    fn elementwise(
        x: FloatTensor<Self>,
        y: MaybeFloat<Self>,
        z: MaybeFloat<Self>,
        formula: Formula,
    ) -> FloatTensor<Self> {
        match (y.get(), z.get()) {
            (Some(y), Some(z)) => record::<B, C, 3>([x, y, z], formula),
            (Some(y), None) => record::<B, C, 2>([x, y], formula),
            (None, _) => record::<B, C, 1>([x], formula),
        }
    }
}

fn record<B: ElementwiseOps + ElementwiseGradOps, C: CheckpointStrategy, const N: usize>(
    operands: [FloatTensor<Autodiff<B, C>>; N],
    formula: Formula,
) -> FloatTensor<Autodiff<B, C>> {
    let wanted: Wanted = resized(
        operands
            .each_ref()
            .map(|operand| operand.is_tracked().then(|| operand.shape())),
    );
    let reads = formula.backward_reads([wanted[0].is_some(), wanted[1].is_some()]);
    let keep = std::array::from_fn(|operand| reads.get(operand) == Some(&true));
    Node::<B, C, N>::new(operands).keeping(keep).recomputable(
        move |operands| {
            let [x, y, z] = resized(operands.map(Some));
            B::elementwise(
                x.expect("there is always an x"),
                MaybeFloat::new(y),
                MaybeFloat::new(z),
                formula,
            )
        },
        move |pass| {
            let [x, y] = resized(pass.inputs).map(MaybeFloat::new);
            let grads: [_; 3] = B::elementwise_backward(x, y, pass.grad, formula, wanted).into();
            resized(grads.map(MaybeFloat::get))
        },
    )
}
