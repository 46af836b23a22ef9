//! One call of a public function, on inputs of any ranks and layouts.
//!
//! It uses no stock reduction, because each new shape of one is autotuned for seconds.

use burn::tensor::{Device, Gradients, Tensor};

use super::view::{View, swapped};
use crate::harness::{Array, Setting, download, upload};

/// A result, and the gradient of each input.
pub type Outcome = (Array, Vec<Array>);

/// The gradient to send back.
#[derive(Clone, Copy)]
pub struct Backward<'a> {
    pub grad: &'a Array,
    /// Whether it arrives with its first and last dims swapped in memory.
    pub transposed: bool,
}

pub struct Run<'a> {
    setting: &'a Setting,
    inputs: &'a [Array],
    views: &'a [View],
    backward: Option<Backward<'a>>,
    leaves: Vec<Leaf>,
}

/// Reads one input's gradient.
type Leaf = Box<dyn Fn(&Gradients) -> Array>;

impl<'a> Run<'a> {
    /// With no `backward` this is inference, in which the op owns its inputs.
    pub fn new(
        setting: &'a Setting,
        inputs: &'a [Array],
        views: &'a [View],
        backward: Option<Backward<'a>>,
    ) -> Self {
        Self {
            setting,
            inputs,
            views,
            backward,
            leaves: Vec::new(),
        }
    }

    pub fn device(&self) -> Device {
        let device = self.setting.device.clone();
        if self.backward.is_some() {
            device.autodiff()
        } else {
            device
        }
    }

    /// The next input. The view itself is the leaf, so its gradient is the op's own, unsummed.
    pub fn input<const D: usize>(&mut self) -> Tensor<D> {
        let next = self.leaves.len();
        let view = self.views[next].tensor(&self.inputs[next], self.setting.dtype, &self.device());
        if self.backward.is_none() {
            self.leaves
                .push(Box::new(|_| unreachable!("inference has no gradients")));
            return view;
        }
        let leaf = view.detach().require_grad();
        let kept = leaf.clone();
        self.leaves.push(Box::new(move |grads| {
            download(kept.grad(grads).expect("a gradient"))
        }));
        leaf
    }

    pub fn finish<const D: usize>(self, result: Tensor<D>) -> Outcome {
        assert_eq!(self.leaves.len(), self.inputs.len(), "inputs taken");
        assert_eq!(result.dtype(), self.setting.dtype);
        let value = download(result.clone());
        let Some(Backward { grad, transposed }) = self.backward else {
            return (value, Vec::new());
        };
        // Burn 0.22's Fusion misreads a product through `swap_dims` if one of those dims has size 1.
        let swappable = grad.shape[0] > 1 && grad.shape[D - 1] > 1;
        let other = if transposed && swappable { D - 1 } else { 0 };
        let weight: Tensor<D> =
            upload(&swapped(grad, 0, other), self.setting.dtype, &self.device());
        // `backward` starts from ones, whatever the shape.
        let grads = (result.swap_dims(0, other) * weight).backward();
        (value, self.leaves.iter().map(|leaf| leaf(&grads)).collect())
    }
}
