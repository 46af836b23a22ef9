use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, DType, FloatDType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::elementwise::Formula;

use crate::backend::autodiff::Node;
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
    #[fusion(meta = |_x, _y, grad, formula, wanted| {
        let of_parameters = if formula.f32_parameters { DType::F32 } else { grad.dtype };
        let spec = |operand: usize, dtype| match wanted[operand].clone() {
            Some(shape) => MaybeFloatMetadata::Present(TensorSpec::new(shape, dtype)),
            None => MaybeFloatMetadata::Absent,
        };
        (spec(0, grad.dtype), spec(1, of_parameters), spec(2, of_parameters))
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
        let (y, z) = (y.get(), z.get());
        let wanted: Wanted = [Some(&x), y.as_ref(), z.as_ref()].map(|operand| {
            let tracked = operand.filter(|operand| operand.is_tracked());
            tracked.map(|operand| operand.shape())
        });
        let [reads_x, reads_y] = formula.backward_reads([wanted[0].is_some(), wanted[1].is_some()]);
        let node = Node::<B, C, 3, _>::with_optional([x], [y, z]);
        node.keeping([reads_x, reads_y, false]).recomputable(
            move |([x], [y, z])| B::elementwise(x, MaybeFloat::new(y), MaybeFloat::new(z), formula),
            move |pass| {
                let [x, y, _] = pass.inputs.map(MaybeFloat::new);
                let grads = B::elementwise_backward(x, y, pass.grad, formula, wanted);
                <[_; 3]>::from(grads).map(MaybeFloat::get)
            },
        )
    }
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait WideSumOps: Backend {
    /// The sum of two halves in f32, from stock ops. They get one tensor as their gradient, where a
    /// cast of each would write it twice.
    #[fusion(default)]
    fn wide_sum(x: FloatTensor<Self>, y: FloatTensor<Self>) -> FloatTensor<Self> {
        let [x, y] = [x, y].map(|half| Self::float_cast(half, FloatDType::F32));
        Self::float_add(x, y)
    }
}

impl<B: WideSumOps, C: CheckpointStrategy> WideSumOps for Autodiff<B, C> {
    fn wide_sum(x: FloatTensor<Self>, y: FloatTensor<Self>) -> FloatTensor<Self> {
        let (dtype, node) = (x.dtype(), Node::<B, C, 2>::new([x, y]));
        let tracked = node.tracked();
        node.recomputable(
            |[x, y]| B::wide_sum(x, y),
            move |pass| {
                let grad = B::float_cast(pass.grad, dtype.into());
                tracked.map(|is_tracked| is_tracked.then(|| grad.clone()))
            },
        )
    }
}
