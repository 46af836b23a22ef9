//! What the layers that hold parameters share: checking their sizes, and applying them.

use burn::module::Param;
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{DType, Device, Tensor};

use crate::check::{element_count, memory, require, runs_kernels_for, same_device, types};
use crate::linear::{Input, maxout_of, named_linear_maxout};

/// Checks that `device` can hold `copies` of the parameters that have these shapes. Burn allocates
/// a parameter at its first use, which is far from the config that made it too large.
#[track_caller]
pub(super) fn check_sizes(layer: &str, device: &Device, shapes: &[&[usize]], copies: usize) {
    // Asking a device for its type starts it, which a small layer need not do until its first use.
    let elements = shapes.iter().map(|shape| element_count(layer, shape));
    let at_most = memory::bytes(elements.sum(), copies).saturating_mul(size_of::<f64>() as u128);
    if at_most <= memory::SMALL_BUFFER {
        return;
    }
    let size = DType::from(device.settings().float_dtype).size();
    let mut total = 0;
    for shape in shapes {
        let bytes = memory::bytes(size, element_count(layer, shape));
        if let Err(shortage) = memory::on_device(device, bytes) {
            panic!("{layer}: a parameter of shape {shape:?} is too large: {shortage}");
        }
        total += bytes;
    }
    if let Err(shortage) = memory::in_total(device, total.saturating_mul(copies as u128)) {
        panic!("{layer}: the parameters together are too large: {shortage}");
    }
}

/// As [`check_sizes`], for linear layers with a bias.
#[track_caller]
pub(super) fn check_linear_sizes(layer: &str, device: &Device, shape: [usize; 2], copies: usize) {
    check_sizes(layer, device, &[&shape, &shape[1..]], copies);
}

pub(super) fn linear(inputs: usize, outputs: usize, bias: bool, device: &Device) -> Linear {
    let config = LinearConfig::new(inputs, outputs);
    config.with_bias(bias).init(device)
}

pub(super) fn is_quantized<const D: usize>(weight: &Tensor<D>) -> bool {
    matches!(weight.dtype(), DType::QFloat(_))
}

/// The value of `parameter` as floats, since no op here takes quantized tensors.
pub(super) fn floats<const D: usize>(parameter: &Param<Tensor<D>>) -> Tensor<D> {
    parameter.val().dequantize()
}

#[track_caller]
pub(super) fn check_width<const D: usize>(layer: &str, x: &Tensor<D>, needed: usize) {
    let found = x.dims()[D - 1];
    assert!(
        found == needed,
        "{layer}: `x` has width {found}, but {needed} is needed"
    );
}

/// Checks that `x` has the type of the layer's `weight`, or is a half beside an f32 weight. An op
/// would blame the weight.
#[track_caller]
pub(super) fn check_type<const D: usize, const P: usize>(
    layer: &str,
    x: &Tensor<D>,
    weight: &Tensor<P>,
) {
    let (found, needed) = (x.dtype(), weight.dtype());
    let mixed = types::is_half(found) && needed == DType::F32;
    if found != needed && !mixed && !is_quantized(weight) {
        require(layer, types::computable(&x.device(), found));
        require(layer, types::computable(&weight.device(), needed));
        panic!("{layer}: `x` has type {found:?}, but the layer's parameters have type {needed:?}");
    }
}

/// Checks what Burn's own linear op would refuse under its own name, or not at all.
#[track_caller]
pub(super) fn check_stock_linear<const D: usize>(layer: &str, x: &Tensor<D>, weight: &Tensor<2>) {
    same_device(layer, "weight", &weight.device(), &x.device());
    let mut shape = x.dims();
    shape[D - 1] = weight.dims()[1];
    runs_kernels_for(layer, x, &shape);
}

/// What `linear.forward` gives, on Kindling's matmul.
#[track_caller]
pub(super) fn project<'a, const D: usize>(
    layer: &str,
    linear: &Linear,
    x: impl Into<Input<'a, D>>,
) -> Tensor<D> {
    project_with_maxout(layer, linear, x.into(), 1)
}

/// As [`project`], followed by a maxout if there are several `pieces`.
#[track_caller]
pub(super) fn project_with_maxout<const D: usize>(
    layer: &str,
    linear: &Linear,
    input: Input<D>,
    pieces: usize,
) -> Tensor<D> {
    let (x, weight) = (&input.x, linear.weight.val());
    check_width(layer, x, weight.dims()[0]);
    check_type(layer, x, &weight);
    if is_quantized(&weight) {
        check_stock_linear(layer, x, &weight);
        return maxout_of(layer, linear.forward(input.x), pieces);
    }
    let bias = linear.bias.as_ref().map(floats);
    named_linear_maxout(layer, input, weight, bias, pieces)
}
