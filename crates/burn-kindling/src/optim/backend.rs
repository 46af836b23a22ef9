use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, backend_extension};
use kindling_kernels::adamw::Step;

use crate::backend::burn;
use crate::backend::optional::MaybeFloat;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait AdamWOps: Backend {
    /// The new parameter, and its new moments.
    #[fusion(meta = |parameter, _grad, _first, _second, _step| (parameter.clone(), parameter.clone(), parameter.clone()))]
    fn adamw_step(
        parameter: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] first: MaybeFloat<Self>,
        #[extension_type] second: MaybeFloat<Self>,
        step: Step,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>);
}
