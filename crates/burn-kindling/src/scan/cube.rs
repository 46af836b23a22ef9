use burn::backend::tensor::{FloatTensor, IntTensor};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::scan::{self as kernels, ScanOp};

use super::backend::{ScanGradOps, ScanOps};
use super::params::ScanParams;
use crate::backend::bounds::MaybeBounds;
use crate::backend::cube::{LaunchContext, handle, row_major_under_fusion};
use crate::backend::optional::MaybeFloat;

fn scan(
    x: CubeTensor,
    restarts: MaybeBounds<CubeBackend>,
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
        restarts: MaybeBounds<Self>,
        op: ScanOp,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        scan(x, restarts, op, params)
    }

    fn int_scan(
        x: IntTensor<Self>,
        restarts: MaybeBounds<Self>,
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
        restarts: MaybeBounds<Self>,
        op: ScanOp,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        let (x, segments) = (x.handle(), restarts.segments());
        row_major_under_fusion(LaunchContext::of("scan", &grad).run(|on| {
            kernels::scan_backward(on, x.as_ref(), handle(grad), op, &params.spec(&segments))
        }))
    }
}
