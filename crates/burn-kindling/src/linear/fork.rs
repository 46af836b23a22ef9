//! An input that several products share.
//!
//! Autodiff would add up their gradients of it in kernels of its own. Here the products form a
//! chain instead, in which each adds its gradient to that of the later ones as it stores it.

use burn::tensor::Tensor;

/// The input of several products, all of whose results the loss must depend on if one does.
pub(crate) struct Fork<const D: usize> {
    pub(super) x: Tensor<D>,
    /// `x` again, as the last product passed it on.
    pub(super) rest: Tensor<D>,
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

/// What a product multiplies.
pub(crate) enum Input<'a, const D: usize> {
    Own(Tensor<D>),
    Shared(&'a mut Fork<D>),
}

impl<const D: usize> Input<'_, D> {
    pub fn tensor(&self) -> &Tensor<D> {
        match self {
            Self::Own(x) => x,
            Self::Shared(fork) => &fork.x,
        }
    }

    /// For a product that stays out of the chain.
    pub fn into_tensor(self) -> Tensor<D> {
        match self {
            Self::Own(x) => x,
            Self::Shared(fork) => fork.x.clone(),
        }
    }
}

impl<const D: usize> From<Tensor<D>> for Input<'_, D> {
    fn from(x: Tensor<D>) -> Self {
        Self::Own(x)
    }
}

impl<'a, const D: usize> From<&'a mut Fork<D>> for Input<'a, D> {
    fn from(fork: &'a mut Fork<D>) -> Self {
        Self::Shared(fork)
    }
}
