//! An input that several products share.
//!
//! Autodiff would add up their gradients of it in kernels of its own. Here the products form a
//! chain instead, in which each adds its gradient to that of the later ones as it stores it.

use burn::tensor::Tensor;

/// The input of several products, all of whose results the loss must depend on if one does.
pub(crate) struct Fork<const D: usize> {
    x: Tensor<D>,
    /// `x` again, as the last product passed it on.
    rest: Tensor<D>,
}

impl<const D: usize> Fork<D> {
    pub fn new(x: Tensor<D>) -> Self {
        let rest = x.clone();
        Self { x, rest }
    }

    /// The input, for one more op of any kind, such as a residual connection.
    pub fn into_rest(self) -> Tensor<D> {
        self.rest
    }
}

/// What a product multiplies. One that takes `x` alone stays out of the chain.
pub(crate) struct Input<'a, const D: usize> {
    pub x: Tensor<D>,
    /// The end of the chain, if `x` is a [`Fork`]'s.
    pub(super) rest: Option<&'a mut Tensor<D>>,
}

impl<const D: usize> From<Tensor<D>> for Input<'_, D> {
    fn from(x: Tensor<D>) -> Self {
        Self { x, rest: None }
    }
}

impl<'a, const D: usize> From<&'a mut Fork<D>> for Input<'a, D> {
    fn from(fork: &'a mut Fork<D>) -> Self {
        let (x, rest) = (fork.x.clone(), Some(&mut fork.rest));
        Self { x, rest }
    }
}
