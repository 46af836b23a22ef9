//! Each pass is one op to Fusion, whose cost on the host is far more than a launch's.

use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, ExtensionType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::MatmulPrecision;

use crate::backend::autodiff::{Grads, Node, Slots, narrowest_index};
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

/// What the backward pass starts from.
#[derive(ExtensionType)]
#[extension_type(fusion)]
pub(super) struct Incoming<B: Backend> {
    pub grad: FloatTensor<B>,
    #[extension_type]
    pub winners: Winners<B>,
    /// The gradient that `x` has from other ops, to which this one's is added.
    #[extension_type]
    pub of_x: MaybeFloat<B>,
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

    /// As `project`, in the chain of a [`Fork`](super::Fork). It also passes `rest` on.
    #[fusion(default)]
    fn project_shared(
        x: FloatTensor<Self>,
        rest: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        #[extension_type] bias: MaybeFloat<Self>,
        #[extension_type] rows: Rows<Self>,
        form: Form,
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        (Self::project(x, weight, bias, rows, form), rest)
    }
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
    #[fusion(meta = |x, weight, incoming, _rows, _form, inputs| {
        let of_x = TensorSpec::new(inputs.x.clone(), incoming.grad.dtype);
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
        #[extension_type] incoming: Incoming<Self>,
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
        let (node, product) = Product::<B>::with_node::<C>(x, weight, bias, rows, form);
        let again = product.clone();
        let (y, _) = node.retained_with(
            |factors| product.forward(factors),
            move |pass| again.backward(pass.inputs, pass.saved, pass.grad, None),
        );
        y
    }

    fn project_shared(
        x: FloatTensor<Self>,
        rest: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: MaybeFloat<Self>,
        rows: Rows<Self>,
        form: Form,
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        if !x.is_tracked() {
            return (Self::project(x, weight, bias, rows, form), rest);
        }
        let (node, product) = Product::<B>::with_node::<C>(rest, weight, bias, rows, form);
        let again = product.clone();
        let outputs = node.with_original(x).retained_pair(
            |factors| {
                let rest = factors.0[0].clone();
                let (y, winners) = product.forward(factors);
                ([y, rest], winners)
            },
            move |pass| {
                let [grad, of_rest] = pass.grad;
                let grad = grad.expect("the loss depends on every product of a fork");
                again.backward(pass.inputs, pass.saved, grad, of_rest)
            },
        );
        outputs.into()
    }
}

/// `x` and the weight, and the bias if there is one.
type Factors<B> = ([FloatTensor<B>; 2], Slots<B, 1>);

/// A product under autodiff, apart from its float tensors.
#[derive(Clone)]
struct Product<B: Backend> {
    rows: Rows<B>,
    form: Form,
    inputs: Inputs,
    is_tracked: bool,
}

impl<B: LinearOps + LinearGradOps> Product<B> {
    fn with_node<C: CheckpointStrategy>(
        x: FloatTensor<Autodiff<B, C>>,
        weight: FloatTensor<Autodiff<B, C>>,
        bias: MaybeFloat<Autodiff<B, C>>,
        rows: Rows<Autodiff<B, C>>,
        form: Form,
    ) -> (Node<B, C, 3, Factors<B>>, Self) {
        let rows = match rows {
            Rows::Plain => Rows::Plain,
            Rows::Windows(bounds, window) => Rows::Windows(bounds.inner(), window),
            Rows::Segments(bounds) => Rows::Segments(bounds.inner()),
        };
        let (shapes, parameters) = ([x.shape(), weight.shape()], weight.dtype());
        let node = Node::<B, C, 3, _>::with_optional([x, weight], [bias.get()]);
        let tracked @ [wants_x, wants_weight, wants_bias] = node.tracked();
        let [x, weight] = shapes;
        let product = Self {
            rows,
            form,
            inputs: Inputs {
                x,
                weight,
                parameters,
                wants_bias,
            },
            is_tracked: tracked.contains(&true),
        };
        (node.keeping([wants_weight, wants_x, false]), product)
    }

    /// The result, and the winners if the backward pass will need them.
    fn forward(self, ([x, weight], [bias]): Factors<B>) -> (FloatTensor<B>, Option<IntTensor<B>>) {
        let (bias, rows, form) = (MaybeFloat::new(bias), self.rows, self.form);
        if form.pieces == 1 || !self.is_tracked {
            return (B::project(x, weight, bias, rows, form), None);
        }
        // Tiles store nothing narrower than 16 bits.
        let index = narrowest_index::<B>(&x.device(), 1 << 16);
        let (y, winners) = B::project_with_winners(x, weight, bias, rows, form, index);
        (y, Some(winners))
    }

    fn backward(
        self,
        kept: Slots<B, 3>,
        winners: Option<IntTensor<B>>,
        grad: FloatTensor<B>,
        of_x: Option<FloatTensor<B>>,
    ) -> Grads<B, 3> {
        let [x, weight, _] = kept.map(MaybeFloat::new);
        let incoming = Incoming {
            grad,
            winners: winners.map_or(Winners::Absent, Winners::Present),
            of_x: MaybeFloat::new(of_x),
        };
        let grads = B::project_backward(x, weight, incoming, self.rows, self.form, self.inputs);
        <[_; 3]>::from(grads).map(MaybeFloat::get)
    }
}
