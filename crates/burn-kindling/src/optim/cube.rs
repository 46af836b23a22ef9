use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::adamw::{self as kernels, Step};

use super::OP;
use super::backend::AdamWOps;
use crate::backend::cube::{Site, handle};
use crate::backend::optional::MaybeFloat;

impl AdamWOps for CubeBackend {
    fn adamw_step(
        parameter: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        first: MaybeFloat<Self>,
        second: MaybeFloat<Self>,
        step: Step,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>) {
        let site = Site::of(OP, &parameter);
        let moments = [first, second].map(MaybeFloat::handle);
        let moments = moments.each_ref().map(Option::as_ref);
        let updated =
            site.launch(|on| kernels::step(on, handle(parameter), &handle(grad), moments, &step));
        updated.map(|tensor| site.tensor(tensor)).into()
    }
}
