use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{BoolTensor, IntTensor};
use burn::backend::{Backend, DType, Shape, backend_extension};
use kindling_kernels::ragged::{Description, Property, SegmentCounts};

use crate::backend::bounds::Bounds;
use crate::backend::burn;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait TableOps: Backend {
    #[fusion(meta = |_values, _description, rows, segments| {
        let words = SegmentCounts::bounding(*rows, *segments).table_words();
        TensorSpec::new(Shape::new([words]), DType::U32)
    })]
    fn build_table(
        values: IntTensor<Self>,
        description: Description,
        rows: usize,
        segments: usize,
    ) -> IntTensor<Self>;

    #[fusion(meta = |bounds, property, dtype| TensorSpec::new(Shape::new([property.count(&bounds.counts)]), *dtype))]
    fn table_numbers(
        #[extension_type] bounds: Bounds<Self>,
        property: Property,
        dtype: DType,
    ) -> IntTensor<Self>;

    #[fusion(meta = |bounds, property, dtype| TensorSpec::new(Shape::new([property.count(&bounds.counts)]), *dtype))]
    fn table_mask(
        #[extension_type] bounds: Bounds<Self>,
        property: Property,
        dtype: DType,
    ) -> BoolTensor<Self>;
}
