use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::adamw::{Step, Variant, step_variant};

use super::OP;
use super::backend::AdamWOps;
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

impl AdamWOps for CubeBackend {
    fn adamw_step(
        parameter: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        first: MaybeFloat<Self>,
        second: MaybeFloat<Self>,
        largest: MaybeFloat<Self>,
        step: Step,
        variant: Variant,
    ) -> (
        FloatTensor<Self>,
        FloatTensor<Self>,
        FloatTensor<Self>,
        MaybeFloat<Self>,
    ) {
        let context = LaunchContext::of(OP, &parameter);
        let moments = [first, second, largest].map(MaybeFloat::handle);
        let (grad, moments) = (&handle(grad), moments.each_ref().map(Option::as_ref));
        let (updated, largest) =
            context.launch(|on| step_variant(on, handle(parameter), grad, moments, &step, variant));
        let [parameter, first, second] = updated.map(|tensor| context.tensor(tensor));
        (parameter, first, second, context.maybe(largest))
    }
}
