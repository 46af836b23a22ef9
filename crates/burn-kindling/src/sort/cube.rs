use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn::tensor::Device;
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::Launcher;
use kindling_kernels::ragged::SegmentCounts;
use kindling_kernels::sort::{self as kernels, SortSpec, takes_radix_passes};

use super::backend::{SortGradOps, SortOps};
use crate::backend::bounds::MaybeBounds;
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::cube_client;
use crate::check::other_result;

/// Checks that `device` can hold the radix sort's entries, if it needs them.
#[track_caller]
pub(super) fn check_workspace(
    op: &str,
    device: &Device,
    shape: &[usize],
    dtype: DType,
    segments: Option<SegmentCounts>,
    spec: &SortSpec,
) {
    let dtype = dtype_to_elem_type(dtype);
    if let Some(client) = cube_client(device)
        && takes_radix_passes(&Launcher::new(&client), shape, dtype, segments, spec)
    {
        other_result(op, device, DType::U32, &[shape.iter().product(), 2]);
    }
}

fn sort(
    x: CubeTensor,
    segments: MaybeBounds<CubeBackend>,
    spec: SortSpec,
    index: DType,
) -> (CubeTensor, CubeTensor) {
    let (context, index) = (LaunchContext::of("sort", &x), dtype_to_elem_type(index));
    let segments = segments.segments();
    let (values, indices) =
        context.launch(|on| kernels::sort(on, &handle(x), segments.as_ref(), &spec, index));
    (context.tensor(values), context.tensor(indices))
}

impl SortOps for CubeBackend {
    fn sort_floats(
        x: FloatTensor<Self>,
        segments: MaybeBounds<Self>,
        spec: SortSpec,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        sort(x, segments, spec, index)
    }

    fn sort_ints(
        x: IntTensor<Self>,
        segments: MaybeBounds<Self>,
        spec: SortSpec,
        index: DType,
    ) -> (IntTensor<Self>, IntTensor<Self>) {
        sort(x, segments, spec, index)
    }
}

impl SortGradOps for CubeBackend {
    fn sort_backward(
        indices: IntTensor<Self>,
        grad: FloatTensor<Self>,
        segments: MaybeBounds<Self>,
        dim: usize,
        len: usize,
    ) -> FloatTensor<Self> {
        let segments = segments.segments();
        LaunchContext::of("sort", &grad).run(|on| {
            kernels::backward(
                on,
                &handle(indices),
                &handle(grad),
                segments.as_ref(),
                dim,
                len,
            )
        })
    }
}
