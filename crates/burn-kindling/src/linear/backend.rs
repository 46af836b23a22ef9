//! Each pass is one op to Fusion, whose cost on the host is far more than a launch's.

use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, ExtensionType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::MatmulPrecision;

use crate::backend::autodiff::{Node, narrowest_index};
use crate::backend::bounds::Bounds;
use crate::backend::burn;
use crate::backend::optional::{MaybeFloat, MaybeFloatMetadata};

/// What the weight multiplies: the rows, their windows, or each segment's rows apart.
#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Rows<B: Backend> {
    Plain,
    Windows(#[extension_type] Bounds<B>, usize),
    Segments(#[extension_type] Bounds<B>),
}

/// Which piece of each maxout won, if there was a maxout.
#[derive(ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Winners<B: Backend> {
    Absent,
    Present(IntTensor<B>),
}

/// A product's options. With several `pieces`, a maxout follows it.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub pieces: usize,
    pub precision: MatmulPrecision,
    pub has_fixed_rows: bool,
}

/// What the backward pass needs to know of the inputs, whichever it is given.
#[derive(Clone)]
pub(super) struct Inputs {
    pub x: Shape,
    pub weight: Shape,
    pub parameters: DType,
    pub wants_bias: bool,
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait LinearOps: Backend {
    #[fusion(dtype = x, shape = projected(x, weight, form))]
    fn project(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        #[extension_type] bias: MaybeFloat<Self>,
        #[extension_type] rows: Rows<Self>,
        form: Form,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait LinearGradOps: Backend {
    /// As `project`, for several pieces. The winners come as a matrix.
    #[fusion(meta = |x, weight, _bias, _rows, form, index| {
        let shape = projected(&x.shape, &weight.shape, form);
        let winners = TensorSpec::new(as_matrix(&shape).into(), *index);
        (TensorSpec::new(shape, x.dtype), winners)
    })]
    fn project_with_winners(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        #[extension_type] bias: MaybeFloat<Self>,
        #[extension_type] rows: Rows<Self>,
        form: Form,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>);

    /// The gradient of `x` if `weight` is given, that of `weight` if `x` is, and the bias's.
    #[fusion(meta = |x, weight, grad, _winners, _rows, _form, inputs| {
        let of_x = TensorSpec::new(inputs.x.clone(), grad.dtype);
        let of_weight = TensorSpec::new(inputs.weight.clone(), inputs.parameters);
        let of_bias = TensorSpec::new([as_matrix(&inputs.weight)[1]].into(), inputs.parameters);
        (
            MaybeFloatMetadata::present_if(weight.shape().is_some(), of_x),
            MaybeFloatMetadata::present_if(x.shape().is_some(), of_weight),
            MaybeFloatMetadata::present_if(inputs.wants_bias, of_bias),
        )
    })]
    fn project_backward(
        #[extension_type] x: MaybeFloat<Self>,
        #[extension_type] weight: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] winners: Winners<Self>,
        #[extension_type] rows: Rows<Self>,
        form: Form,
        inputs: Inputs,
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>, MaybeFloat<Self>);
}

/// The rows and the columns of a tensor, all of whose dims but the last count as rows.
pub(super) fn as_matrix(shape: &[usize]) -> [usize; 2] {
    let (rows, columns) = shape.split_at(shape.len() - 1);
    [rows.iter().product(), columns[0]]
}

pub(super) fn projected(x: &Shape, weight: &Shape, form: &Form) -> Shape {
    Shape::from([&x[..x.len() - 1], &[as_matrix(weight)[1] / form.pieces]].concat())
}

impl<B: LinearOps + LinearGradOps, C: CheckpointStrategy> LinearOps for Autodiff<B, C> {
    fn project(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: MaybeFloat<Self>,
        rows: Rows<Self>,
        form: Form,
    ) -> FloatTensor<Self> {
        let rows = match rows {
            Rows::Plain => Rows::<B>::Plain,
            Rows::Windows(bounds, window) => Rows::Windows(bounds.inner(), window),
            Rows::Segments(bounds) => Rows::Segments(bounds.inner()),
        };
        let (shapes, parameters) = ([x.shape(), weight.shape()], weight.dtype());
        let node = Node::<B, C, 3, _>::with_optional([x, weight], [bias.get()]);
        let tracked @ [wants_x, wants_weight, wants_bias] = node.tracked();
        let [x, weight] = shapes;
        let inputs = Inputs {
            x,
            weight,
            parameters,
            wants_bias,
        };
        let kept_rows = rows.clone();
        let (y, _) = node.keeping([wants_weight, wants_x, false]).retained_with(
            |([x, weight], [bias])| {
                let bias = MaybeFloat::new(bias);
                if form.pieces == 1 || !tracked.contains(&true) {
                    return (B::project(x, weight, bias, rows, form), None);
                }
                // Tiles store nothing narrower than 16 bits.
                let index = narrowest_index::<B>(&x.device(), 1 << 16);
                let (y, winners) = B::project_with_winners(x, weight, bias, rows, form, index);
                (y, Some(winners))
            },
            move |pass| {
                let [x, weight, _] = pass.inputs.map(MaybeFloat::new);
                let winners = pass.saved.map_or(Winners::Absent, Winners::Present);
                let (of_x, of_weight, of_bias) =
                    B::project_backward(x, weight, pass.grad, winners, kept_rows, form, inputs);
                [of_x, of_weight, of_bias].map(MaybeFloat::get)
            },
        );
        y
    }
}
