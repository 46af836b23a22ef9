use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::scan::custom::{self as kernels, Formulas};

use super::OP;
use super::backend::{CustomScanGradOps, CustomScanOps};
use crate::backend::bounds::MaybeBounds;
use crate::backend::cube::{LaunchContext, handle};
use crate::scan::params::ScanParams;

impl CustomScanOps for CubeBackend {
    fn custom_scan(
        x: FloatTensor<Self>,
        restarts: MaybeBounds<Self>,
        formulas: Formulas,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        let segments = restarts.segments();
        LaunchContext::of(OP, &x)
            .run(|on| kernels::scan(on, &handle(x), &formulas, &params.spec(&segments)))
    }
}

impl CustomScanGradOps for CubeBackend {
    fn custom_scan_backward(
        x: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        restarts: MaybeBounds<Self>,
        formulas: Formulas,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        let segments = restarts.segments();
        LaunchContext::of(OP, &x).run(|on| {
            kernels::scan_backward(
                on,
                &handle(x),
                &handle(grad),
                &formulas,
                &params.spec(&segments),
            )
        })
    }
}
