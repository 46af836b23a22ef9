use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::ragged::{self as kernels, SoftmaxForm};

use super::backend::{SoftmaxGradOps, SoftmaxOps};
use crate::backend::bounds::Bounds;
use crate::backend::cube::{LaunchContext, handle};

impl SoftmaxOps for CubeBackend {
    fn segment_softmax(
        x: FloatTensor<Self>,
        bounds: Bounds<Self>,
        form: SoftmaxForm,
    ) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("segment_softmax", &x)
            .run(|on| kernels::softmax_form(on, &handle(x), &segments, form))
    }
}

impl SoftmaxGradOps for CubeBackend {
    fn segment_softmax_backward(
        x: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        bounds: Bounds<Self>,
        form: SoftmaxForm,
    ) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("segment_softmax", &x).run(|on| {
            kernels::softmax_form_backward(on, &handle(x), &handle(grad), &segments, form)
        })
    }
}
