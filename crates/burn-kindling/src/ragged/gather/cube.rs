use burn::backend::tensor::{BoolTensor, FloatTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::CubeBackend;
use kindling_kernels::ragged::{self as kernels, End};

use super::backend::{GatherOps, UntrackedOps};
use crate::backend::bounds::Bounds;
use crate::backend::cube::{LaunchContext, handle};

impl GatherOps for CubeBackend {
    fn segment_end(x: FloatTensor<Self>, bounds: Bounds<Self>, end: End) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("segment ends", &x)
            .run(|on| kernels::end_rows(on, &handle(x), &segments, end))
    }

    fn pad_segments(
        x: FloatTensor<Self>,
        bounds: Bounds<Self>,
        length: usize,
        value: f64,
    ) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("pad", &x)
            .run(|on| kernels::pad(on, &handle(x), &segments, length, value))
    }

    fn unpad_segments(x: FloatTensor<Self>, bounds: Bounds<Self>) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("unpad", &x).run(|on| kernels::unpad(on, &handle(x), &segments))
    }
}

impl UntrackedOps for CubeBackend {
    fn segment_end_backward(
        grad: FloatTensor<Self>,
        bounds: Bounds<Self>,
        end: End,
    ) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("segment ends", &grad)
            .run(|on| kernels::end_rows_backward(on, &handle(grad), &segments, end))
    }

    fn padding_mask(bounds: Bounds<Self>, length: usize, dtype: DType) -> BoolTensor<Self> {
        let (context, segments) = (
            LaunchContext::of("padding_mask", &bounds.table),
            bounds.segments(),
        );
        let stored = dtype_to_elem_type(dtype);
        let mut mask = context.run(|on| kernels::padding_mask(on, &segments, length, stored));
        // The kernel knows only the integers that Burn stores booleans as.
        mask.dtype = dtype;
        mask
    }
}
