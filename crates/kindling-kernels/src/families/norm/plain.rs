//! The RMS norm and the layer norm over a tensor's last dim, optionally of a sum.

use super::backward::Backward;
use super::forward::Forward;
use super::policy::{PLAIN_BACKWARD, PLAIN_FORWARD};
use super::spec::{Steps, WIDEST_ROW, check_epsilon};
use crate::launch::{KernelError, Launcher, Output, TensorHandle, check};

/// The settings of both passes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlainNorm {
    /// Whether each row's mean is taken out first, which makes this the layer norm.
    pub centres: bool,
    pub epsilon: f64,
}

impl PlainNorm {
    pub fn rms(epsilon: f64) -> Self {
        Self {
            centres: false,
            epsilon,
        }
    }

    pub fn layer(epsilon: f64) -> Self {
        Self {
            centres: true,
            epsilon,
        }
    }

    /// Checks the settings, and gives the length of the rows of an `x` of `shape`.
    pub fn width(&self, shape: &[usize]) -> Result<usize, KernelError> {
        check_epsilon(self.epsilon)?;
        let width = shape.last().copied().filter(|&width| width <= WIDEST_ROW);
        let expected = || format!("a last dim of at most {WIDEST_ROW}");
        width.ok_or_else(|| check::wrong_shape("x", shape, expected()))
    }

    fn checked(&self, x: &TensorHandle, weight: &TensorHandle) -> Result<Steps, KernelError> {
        check::float("x", x)?;
        check::shape("weight", weight, &[self.width(x.shape())?])?;
        check::parameter("weight", weight, x.dtype)?;
        Ok(Steps {
            pieces: 1,
            pointwise: None,
            centres: self.centres,
            epsilon: self.epsilon,
            dropout: 0.0,
        })
    }
}

/// The norm of `x`. With a `residual`, it is the norm of their sum, and that sum comes second.
pub fn forward(
    launcher: &Launcher,
    x: &TensorHandle,
    residual: Option<&TensorHandle>,
    weight: &TensorHandle,
    bias: Option<&TensorHandle>,
    norm: &PlainNorm,
) -> Result<(TensorHandle, Option<TensorHandle>), KernelError> {
    let steps = norm.checked(x, weight)?;
    bias.map_or(Ok(()), |bias| check::like("bias", bias, weight))?;
    residual.map_or(Ok(()), |residual| check::like("residual", residual, x))?;
    let pass = Forward {
        x,
        bias: None,
        gamma: weight,
        beta: bias,
        residual,
        seed: None,
        steps,
        tuning: &PLAIN_FORWARD,
    };
    let new = || pass.output(launcher, x.shape(), x.dtype);
    let (out, sum) = (new(), residual.map(|_| new()));
    pass.launch(launcher, &out, None, sum.as_ref())?;
    Ok((out.finish(), sum.map(Output::finish)))
}

/// The gradients of `x`, the weight and the bias, each if it is `wanted`.
///
/// After a forward pass with a residual, `x` is the sum and `sum_grad` is that output's gradient.
/// Both terms of the sum then have the gradient that this gives for `x`.
pub fn backward(
    launcher: &Launcher,
    x: &TensorHandle,
    weight: &TensorHandle,
    grad: &TensorHandle,
    sum_grad: Option<&TensorHandle>,
    norm: &PlainNorm,
    wanted: [bool; 3],
) -> Result<[Option<TensorHandle>; 3], KernelError> {
    let steps = norm.checked(x, weight)?;
    check::like("grad", grad, x)?;
    sum_grad.map_or(Ok(()), |sum_grad| check::like("sum_grad", sum_grad, x))?;
    let [for_x, for_weight, for_bias] = wanted;
    let pass = Backward {
        grad,
        values: x,
        pieces: None,
        bias: None,
        gamma: weight,
        has_beta: for_bias,
        seed: None,
        bypass: sum_grad.filter(|_| for_x),
        steps,
        tuning: &PLAIN_BACKWARD,
    };
    let (of_x, parameters) = pass.run(launcher, x.shape(), [for_x, for_weight || for_bias])?;
    let mut parameters = parameters.into_iter();
    Ok([
        of_x,
        parameters.next().filter(|_| for_weight),
        parameters.next(),
    ])
}
