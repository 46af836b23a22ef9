use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::CubeBackend;
use kindling_kernels::maxout as kernels;

use super::backend::{MaxoutGradOps, MaxoutOps};
use crate::backend::cube::{LaunchContext, handle};

impl MaxoutOps for CubeBackend {
    fn maxout(x: FloatTensor<Self>, pieces: usize) -> FloatTensor<Self> {
        LaunchContext::of("maxout", &x).run(|on| kernels::forward(on, &handle(x), pieces))
    }

    fn maxout_with_indices(
        x: FloatTensor<Self>,
        pieces: usize,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        let (context, index) = (LaunchContext::of("maxout", &x), dtype_to_elem_type(index));
        let (maxima, winners) =
            context.launch(|on| kernels::forward_with_indices(on, &handle(x), pieces, index));
        (context.tensor(maxima), context.tensor(winners))
    }
}

impl MaxoutGradOps for CubeBackend {
    fn maxout_backward(
        winners: IntTensor<Self>,
        grad: FloatTensor<Self>,
        pieces: usize,
    ) -> FloatTensor<Self> {
        LaunchContext::of("maxout", &grad)
            .run(|on| kernels::backward(on, &handle(winners), &handle(grad), pieces))
    }
}
