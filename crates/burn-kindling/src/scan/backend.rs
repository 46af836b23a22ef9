use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, backend_extension};
use kindling_kernels::scan::ScanOp;

use super::params::ScanParams;
use crate::backend::autodiff::Node;
use crate::backend::bounds::MaybeBounds;
use crate::backend::burn;
use crate::backend::optional::MaybeFloat;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait ScanOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn float_scan(
        x: FloatTensor<Self>,
        #[extension_type] restarts: MaybeBounds<Self>,
        op: ScanOp,
        params: ScanParams,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = x, shape = x)]
    fn int_scan(
        x: IntTensor<Self>,
        #[extension_type] restarts: MaybeBounds<Self>,
        op: ScanOp,
        params: ScanParams,
    ) -> IntTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait ScanGradOps: Backend {
    #[fusion(dtype = grad, shape = grad)]
    fn scan_backward(
        #[extension_type] x: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] restarts: MaybeBounds<Self>,
        op: ScanOp,
        params: ScanParams,
    ) -> FloatTensor<Self>;
}

impl<B: ScanOps + ScanGradOps, C: CheckpointStrategy> ScanOps for Autodiff<B, C> {
    fn float_scan(
        x: FloatTensor<Self>,
        restarts: MaybeBounds<Self>,
        op: ScanOp,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        let restarts = restarts.inner();
        let (kept_restarts, kept_params) = (restarts.clone(), params.clone());
        let node = Node::<B, C, 1>::new([x]).keeping([op != ScanOp::Sum]);
        node.retained(
            |[x]| B::float_scan(x, restarts, op, params),
            move |pass| {
                let [x] = pass.inputs.map(MaybeFloat::new);
                let grad = B::scan_backward(x, pass.grad, kept_restarts, op, kept_params);
                [Some(grad)]
            },
        )
    }

    fn int_scan(
        x: IntTensor<Self>,
        restarts: MaybeBounds<Self>,
        op: ScanOp,
        params: ScanParams,
    ) -> IntTensor<Self> {
        B::int_scan(x, restarts.inner(), op, params)
    }
}
