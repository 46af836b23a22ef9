use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, backend_extension};
use kindling_kernels::scan::custom::Formulas;

use crate::backend::autodiff::Node;
use crate::backend::bounds::MaybeBounds;
use crate::backend::burn;
use crate::scan::params::ScanParams;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait CustomScanOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn custom_scan(
        x: FloatTensor<Self>,
        #[extension_type] restarts: MaybeBounds<Self>,
        formulas: Formulas,
        params: ScanParams,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait CustomScanGradOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn custom_scan_backward(
        x: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] restarts: MaybeBounds<Self>,
        formulas: Formulas,
        params: ScanParams,
    ) -> FloatTensor<Self>;
}

impl<B: CustomScanOps + CustomScanGradOps, C: CheckpointStrategy> CustomScanOps for Autodiff<B, C> {
    fn custom_scan(
        x: FloatTensor<Self>,
        restarts: MaybeBounds<Self>,
        formulas: Formulas,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        let restarts = restarts.inner();
        let kept = (restarts.clone(), formulas.clone(), params.clone());
        Node::<B, C, 1>::new([x]).keeping([true]).retained(
            |[x]| B::custom_scan(x, restarts, formulas, params),
            move |pass| {
                let ([x], (restarts, formulas, params)) = (pass.inputs, kept);
                [x.map(|x| B::custom_scan_backward(x, pass.grad, restarts, formulas, params))]
            },
        )
    }
}
