//! An optimizer that takes one kernel launch for each parameter.
//!
//! A small model's training step is bound by how many ops the host can queue, and Burn's AdamW queues
//! sixteen for each parameter. [`FusedAdamWConfig::init`] gives the same optimizer as one op.

mod backend;
mod config;
#[cfg(feature = "_cube")]
mod cube;
mod state;

use std::fmt;

use burn::backend::Dispatch;
use burn::optim::{AdamW, AdamWState, AdaptiveMomentumState, LearningRate, Optimizer};
use burn::tensor::{Device, Tensor};
use kindling_kernels::adamw::{Step, Variant};

use crate::backend::optional::MaybeFloat;
use crate::check::{companion, runs_kernels, same_device};
use crate::stock::widen;
use backend::AdamWOps;
pub use config::FusedAdamWConfig;
use state::moment_dtype;

const OP: &str = "FusedAdamW";

/// Burn's [`AdamW`] as one op for each parameter.
///
/// It computes in f32 and keeps its moments in f32, or in f64 for an f64 parameter. So f16 and bf16
/// parameters train as well as their own precision allows. Moments of any other float type are
/// converted when a step meets them.
///
/// Its state is Burn's own, so each optimizer resumes from the other's checkpoints.
#[derive(Clone)]
pub struct FusedAdamW {
    config: FusedAdamWConfig,
    variant: Variant,
    stock: AdamW,
}

impl fmt::Debug for FusedAdamW {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FusedAdamW").field(&self.config).finish()
    }
}

impl Optimizer for FusedAdamW {
    type State<const D: usize> = AdamWState<D>;

    fn step<const D: usize>(
        &self,
        rate: LearningRate,
        parameter: Tensor<D>,
        mut grad: Tensor<D>,
        state: Option<AdamWState<D>>,
    ) -> (Tensor<D>, Option<AdamWState<D>>) {
        let accelerated = runs_kernels(OP, &parameter, 0);
        companion(OP, "grad", &grad, &parameter, &parameter.dims());
        let state = state.map(|state| self.fit_state(state, &parameter));
        if let Some(clipping) = &self.config.grad_clipping {
            grad = clipping.init().clip_gradient(grad);
        }
        if accelerated {
            let (parameter, state) = self.fused_step(rate, parameter, grad, state);
            return (parameter, Some(state));
        }
        let dtype = parameter.dtype();
        let (parameter, state) = self.stock.step(rate, widen(parameter), widen(grad), state);
        (parameter.cast(dtype), state)
    }

    fn to_device<const D: usize>(state: AdamWState<D>, device: &Device) -> AdamWState<D> {
        AdamW::to_device(state, device)
    }
}

impl FusedAdamW {
    /// Checks that `state` belongs to `parameter`, and gives its moments the type that we keep.
    fn fit_state<const D: usize>(
        &self,
        AdamWState { momentum }: AdamWState<D>,
        parameter: &Tensor<D>,
    ) -> AdamWState<D> {
        assert!(
            self.variant.amsgrad || momentum.max_moment_2.is_none(),
            "{OP}: the state is AMSGrad's, but `amsgrad` is not set"
        );
        let (shape, dtype) = (parameter.dims(), moment_dtype(parameter.dtype()));
        let fit = |moment: Tensor<D>| {
            let found = moment.dims();
            assert!(
                found == shape,
                "{OP}: `state` has shape {found:?}, but {shape:?} is needed"
            );
            same_device(OP, "state", &moment.device(), &parameter.device());
            moment.cast(dtype)
        };
        AdamWState::new(AdaptiveMomentumState {
            time: momentum.time,
            moment_1: fit(momentum.moment_1),
            moment_2: fit(momentum.moment_2),
            max_moment_2: momentum.max_moment_2.map(fit),
        })
    }

    fn fused_step<const D: usize>(
        &self,
        rate: LearningRate,
        parameter: Tensor<D>,
        grad: Tensor<D>,
        state: Option<AdamWState<D>>,
    ) -> (Tensor<D>, AdamWState<D>) {
        let (done, moments) = state.map_or((0, [None, None, None]), |AdamWState { momentum }| {
            let (first, second) = (Some(momentum.moment_1), Some(momentum.moment_2));
            (momentum.time, [first, second, momentum.max_moment_2])
        });
        let operand = |tensor: Tensor<D>| tensor.without_autodiff().into_dispatch();
        let [parameter, grad] = [parameter, grad].map(operand);
        let [first, second, largest] = moments.map(|moment| MaybeFloat::new(moment.map(operand)));
        let step = Step {
            rate,
            weight_decay: self.config.weight_decay.into(),
            betas: [self.config.beta_1, self.config.beta_2].map(f64::from),
            epsilon: self.config.epsilon.into(),
            number: done + 1,
        };
        let (parameter, first, second, largest) =
            Dispatch::adamw_step(parameter, grad, first, second, largest, step, self.variant);
        let momentum = AdaptiveMomentumState {
            time: step.number,
            moment_1: Tensor::from_dispatch(first),
            moment_2: Tensor::from_dispatch(second),
            max_moment_2: largest.get().map(Tensor::from_dispatch),
        };
        (Tensor::from_dispatch(parameter), AdamWState { momentum })
    }
}
