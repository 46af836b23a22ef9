use burn::backend::tensor::{BoolTensor, IntTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::CubeBackend;
use kindling_kernels::ragged::{self as kernels, Description, Property};

use super::backend::TableOps;
use crate::backend::bounds::Bounds;
use crate::backend::cube::{LaunchContext, handle};

impl TableOps for CubeBackend {
    fn build_table(
        values: IntTensor<Self>,
        description: Description,
        rows: usize,
        segments: usize,
    ) -> IntTensor<Self> {
        LaunchContext::of("Segments", &values)
            .run(|on| kernels::build_table(on, &handle(values), description, rows, segments))
    }

    fn table_numbers(bounds: Bounds<Self>, property: Property, dtype: DType) -> IntTensor<Self> {
        let stored = dtype_to_elem_type(dtype);
        LaunchContext::of("Segments", &bounds.table)
            .run(|on| kernels::property(on, &bounds.segments(), property, stored))
    }

    fn table_mask(bounds: Bounds<Self>, property: Property, dtype: DType) -> BoolTensor<Self> {
        let mut mask = Self::table_numbers(bounds, property, dtype);
        // The kernel knows only the integers that Burn stores booleans as.
        mask.dtype = dtype;
        mask
    }
}
