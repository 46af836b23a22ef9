use burn::backend::tensor::{FloatTensor, IntTensor};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::ragged::DeviceSegments;
use kindling_kernels::scan::{self as kernels, ScanOp};

use super::backend::{ScanGradOps, ScanOps};
use super::params::{Restarts, ScanParams};
use crate::backend::cube::{LaunchContext, handle, row_major_under_fusion};
use crate::backend::optional::MaybeFloat;

impl Restarts<CubeBackend> {
    pub fn segments(self) -> Option<DeviceSegments> {
        match self {
            Self::Never => None,
            Self::At(bounds) => Some(bounds.segments()),
        }
    }
}

fn scan(
    x: CubeTensor,
    restarts: Restarts<CubeBackend>,
    op: ScanOp,
    params: ScanParams,
) -> CubeTensor {
    let segments = restarts.segments();
    let spec = params.spec(&segments);
    row_major_under_fusion(
        LaunchContext::of("scan", &x).run(|on| kernels::scan(on, handle(x), op, &spec)),
    )
}

impl ScanOps for CubeBackend {
    fn float_scan(
        x: FloatTensor<Self>,
        restarts: Restarts<Self>,
        op: ScanOp,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        scan(x, restarts, op, params)
    }

    fn int_scan(
        x: IntTensor<Self>,
        restarts: Restarts<Self>,
        op: ScanOp,
        params: ScanParams,
    ) -> IntTensor<Self> {
        scan(x, restarts, op, params)
    }
}

impl ScanGradOps for CubeBackend {
    fn scan_backward(
        x: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        restarts: Restarts<Self>,
        op: ScanOp,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        let (x, segments) = (x.handle(), restarts.segments());
        row_major_under_fusion(LaunchContext::of("scan", &grad).run(|on| {
            kernels::scan_backward(on, x.as_ref(), handle(grad), op, &params.spec(&segments))
        }))
    }
}
