use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::{Backend, backend_extension, tensor::FloatTensor};

use crate::backend::autodiff::Node;
use crate::backend::burn;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait DropoutOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn kindling_dropout(
        x: FloatTensor<Self>,
        seed: FloatTensor<Self>,
        probability: f64,
    ) -> FloatTensor<Self>;
}

impl<B: DropoutOps, C: CheckpointStrategy> DropoutOps for Autodiff<B, C> {
    fn kindling_dropout(
        x: FloatTensor<Self>,
        seed: FloatTensor<Self>,
        probability: f64,
    ) -> FloatTensor<Self> {
        // With one seed it is a diagonal map, and so is its own gradient.
        let seed = seed.into_primitive();
        let mask = move |x| B::kindling_dropout(x, seed.clone(), probability);
        let again = mask.clone();
        Node::<B, C, 1>::new([x])
            .recomputable(move |[x]| mask(x), move |pass| [Some(again(pass.grad))])
    }
}
