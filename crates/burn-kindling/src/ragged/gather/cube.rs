use burn::backend::tensor::{BoolTensor, FloatTensor, IntTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::ragged::{self as kernels, RowCopy};

use super::backend::{GatherOps, UntrackedOps};
use crate::backend::bounds::Bounds;
use crate::backend::cube::{LaunchContext, handle};

fn copy_rows(x: CubeTensor, bounds: Bounds<CubeBackend>, copy: RowCopy) -> CubeTensor {
    let (dtype, segments) = (x.dtype, bounds.segments());
    let mut copied = LaunchContext::of("copying rows", &x)
        .run(|on| kernels::copy_rows(on, &handle(x), &segments, copy));
    // Kernels know only the integers that Burn stores booleans as.
    copied.dtype = dtype;
    copied
}

impl GatherOps for CubeBackend {
    fn copy_float_rows(
        x: FloatTensor<Self>,
        bounds: Bounds<Self>,
        copy: RowCopy,
    ) -> FloatTensor<Self> {
        copy_rows(x, bounds, copy)
    }
}

impl UntrackedOps for CubeBackend {
    fn copy_int_rows(x: IntTensor<Self>, bounds: Bounds<Self>, copy: RowCopy) -> IntTensor<Self> {
        copy_rows(x, bounds, copy)
    }

    fn copy_bool_rows(
        x: BoolTensor<Self>,
        bounds: Bounds<Self>,
        copy: RowCopy,
    ) -> BoolTensor<Self> {
        copy_rows(x, bounds, copy)
    }

    fn padding_mask(bounds: Bounds<Self>, length: usize, dtype: DType) -> BoolTensor<Self> {
        let stored = dtype_to_elem_type(dtype);
        let mut mask = LaunchContext::of("padding_mask", &bounds.table)
            .run(|on| kernels::truncated_padding_mask(on, &bounds.segments(), length, stored));
        mask.dtype = dtype;
        mask
    }
}
