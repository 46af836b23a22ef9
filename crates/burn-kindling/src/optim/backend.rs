use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, backend_extension};
use kindling_kernels::adamw::{Step, Variant};

use crate::backend::burn;
use crate::backend::optional::{MaybeFloat, MaybeFloatMetadata};
use crate::check::types::widened;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait AdamWOps: Backend {
    /// The new parameter, and its new moments.
    #[fusion(meta = |parameter, _grad, _first, _second, _largest, _step, variant| {
        let moment = TensorSpec::new(parameter.shape.clone(), widened(parameter.dtype));
        let largest = MaybeFloatMetadata::present_if(variant.amsgrad, moment.clone());
        (parameter.clone(), moment.clone(), moment, largest)
    })]
    fn adamw_step(
        parameter: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] first: MaybeFloat<Self>,
        #[extension_type] second: MaybeFloat<Self>,
        #[extension_type] largest: MaybeFloat<Self>,
        step: Step,
        variant: Variant,
    ) -> (
        FloatTensor<Self>,
        FloatTensor<Self>,
        FloatTensor<Self>,
        MaybeFloat<Self>,
    );
}
