use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, backend_extension};
#[cfg(feature = "_cube")]
use burn_cubecl::CubeBackend;
use kindling_kernels::adamw::{self as kernels, Step};

use crate::backend::burn;
#[cfg(feature = "_cube")]
use crate::backend::cube::{Site, handle};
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

#[cfg(feature = "_cube")]
impl AdamWOps for CubeBackend {
    fn adamw_step(
        parameter: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        first: MaybeFloat<Self>,
        second: MaybeFloat<Self>,
        step: Step,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>) {
        let site = Site::of("FusedAdamW", &parameter);
        let moments = [first, second].map(|moment| moment.get().map(handle));
        let moments = moments.each_ref().map(Option::as_ref);
        let updated =
            site.launch(|on| kernels::step(on, handle(parameter), &handle(grad), moments, &step));
        updated.map(|tensor| site.tensor(tensor)).into()
    }
}
