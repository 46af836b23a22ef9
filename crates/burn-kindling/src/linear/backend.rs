//! Each pass is one op to Fusion, whose cost on the host is far more than a launch's.

use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, ExtensionType, Shape, TensorMetadata, backend_extension};

use crate::backend::autodiff::Node;
use crate::backend::bounds::Bounds;
use crate::backend::burn;
use crate::backend::optional::{MaybeFloat, MaybeFloatMetadata};

/// What the weight multiplies: the rows themselves, or their windows within some segments.
#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Rows<B: Backend> {
    Plain,
    Windows(#[extension_type] Bounds<B>, usize),
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait LinearOps: Backend {
    /// `x` is a matrix, unless it or `weight` is empty.
    #[fusion(dtype = x, shape = projected(x, weight))]
    fn project(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        #[extension_type] rows: Rows<Self>,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait LinearGradOps: Backend {
    /// The gradient of `x` if `weight` is given, and that of `weight` if `x` is.
    #[fusion(meta = |x, weight, grad, _rows, shapes| {
        let like = |input: usize| TensorSpec::new(shapes[input].clone(), grad.dtype);
        (
            MaybeFloatMetadata::present_if(weight.shape().is_some(), like(0)),
            MaybeFloatMetadata::present_if(x.shape().is_some(), like(1)),
        )
    })]
    fn project_backward(
        #[extension_type] x: MaybeFloat<Self>,
        #[extension_type] weight: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] rows: Rows<Self>,
        shapes: [Shape; 2],
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>);
}

pub(super) fn projected(x: &Shape, weight: &Shape) -> Shape {
    Shape::from([&x[..x.len() - 1], &weight[1..]].concat())
}

impl<B: LinearOps + LinearGradOps, C: CheckpointStrategy> LinearOps for Autodiff<B, C> {
    fn project(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        rows: Rows<Self>,
    ) -> FloatTensor<Self> {
        let rows = match rows {
            Rows::Plain => Rows::<B>::Plain,
            Rows::Windows(bounds, window) => Rows::Windows(bounds.inner(), window),
        };
        let (keep, kept_rows) = ([weight.is_tracked(), x.is_tracked()], rows.clone());
        let shapes = [x.shape(), weight.shape()];
        Node::<B, C, 2>::new([x, weight]).keeping(keep).retained(
            |[x, weight]| B::project(x, weight, rows),
            move |pass| {
                let [x, weight] = pass.inputs.map(MaybeFloat::new);
                let (of_x, of_weight) =
                    B::project_backward(x, weight, pass.grad, kept_rows, shapes);
                [of_x.get(), of_weight.get()]
            },
        )
    }
}
