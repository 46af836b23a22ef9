use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
#[cfg(feature = "_cube")]
use burn::backend::cubecl::dtype_to_elem_type;
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{BoolTensor, FloatTensor, IntTensor};
use burn::backend::{Backend, DType, Shape, TensorMetadata, backend_extension};
#[cfg(feature = "_cube")]
use burn_cubecl::CubeBackend;
use kindling_kernels::ragged::{self as kernels, End, SegmentCounts};

use crate::backend::autodiff::Node;
use crate::backend::burn;
#[cfg(feature = "_cube")]
use crate::backend::cube::{Site, device_segments, handle};

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait GatherOps: Backend {
    #[fusion(dtype = x, shape = Shape::new([counts.segments(), x[1]]))]
    fn segment_end(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        end: End,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = x, shape = Shape::new([counts.segments(), *length, x[1]]))]
    fn pad_segments(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        length: usize,
        value: f64,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = x, shape = Shape::new([counts.rows(), x[2]]))]
    fn unpad_segments(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self>;
}

/// Ops that autodiff never records.
#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait UntrackedOps: Backend {
    #[fusion(dtype = grad, shape = Shape::new([counts.rows(), grad[1]]))]
    fn segment_end_backward(
        grad: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        end: End,
    ) -> FloatTensor<Self>;

    #[fusion(meta = |_table, counts, length, dtype| TensorSpec::new(Shape::new([counts.segments(), *length]), *dtype))]
    fn padding_mask(
        table: IntTensor<Self>,
        counts: SegmentCounts,
        length: usize,
        dtype: DType,
    ) -> BoolTensor<Self>;
}

#[cfg(feature = "_cube")]
impl GatherOps for CubeBackend {
    fn segment_end(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        end: End,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("segment ends", &x).run(|on| kernels::end_rows(on, &handle(x), &segments, end))
    }

    fn pad_segments(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        length: usize,
        value: f64,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("pad", &x).run(|on| kernels::pad(on, &handle(x), &segments, length, value))
    }

    fn unpad_segments(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("unpad", &x).run(|on| kernels::unpad(on, &handle(x), &segments))
    }
}

#[cfg(feature = "_cube")]
impl UntrackedOps for CubeBackend {
    fn segment_end_backward(
        grad: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        end: End,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("segment ends", &grad)
            .run(|on| kernels::end_rows_backward(on, &handle(grad), &segments, end))
    }

    fn padding_mask(
        table: IntTensor<Self>,
        counts: SegmentCounts,
        length: usize,
        dtype: DType,
    ) -> BoolTensor<Self> {
        let (site, segments) = (
            Site::of("padding_mask", &table),
            device_segments(table, counts),
        );
        let stored = dtype_to_elem_type(dtype);
        let mut mask = site.run(|on| kernels::padding_mask(on, &segments, length, stored));
        // The kernel knows only the integers that Burn stores booleans as.
        mask.dtype = dtype;
        mask
    }
}

impl<B: GatherOps + UntrackedOps, C: CheckpointStrategy> GatherOps for Autodiff<B, C> {
    fn segment_end(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        end: End,
    ) -> FloatTensor<Self> {
        // Recomputing this would hold the whole input to save a row of each segment.
        let (rows, _) = Node::<B, C, 1>::new([x]).retained(
            |[x]| (B::segment_end(x, table.clone(), counts, end), table),
            move |pass| {
                [Some(B::segment_end_backward(
                    pass.grad, pass.saved, counts, end,
                ))]
            },
        );
        rows
    }

    fn pad_segments(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        length: usize,
        value: f64,
    ) -> FloatTensor<Self> {
        let kept = table.clone();
        Node::<B, C, 1>::new([x]).recomputable(
            move |[x]| B::pad_segments(x, table.clone(), counts, length, value),
            move |pass| [Some(B::unpad_segments(pass.grad, kept, counts))],
        )
    }

    fn unpad_segments(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self> {
        let length = x.shape()[1];
        let (rows, _) = Node::<B, C, 1>::new([x]).retained(
            |[x]| (B::unpad_segments(x, table.clone(), counts), table),
            move |pass| {
                [Some(B::pad_segments(
                    pass.grad, pass.saved, counts, length, 0.0,
                ))]
            },
        );
        rows
    }
}
