//! AdamW in one kernel launch for each parameter, or in a few for a whole model.
//!
//! The training step of a small model is limited by how fast the host can queue ops, and Burn's
//! AdamW queues sixteen for each parameter. [`FusedAdamW`] computes the same update in one op. To
//! use it, write [`FusedAdamWConfig`] where you would write Burn's `AdamWConfig`.
//!
//! Burn hands an optimizer one parameter at a time. [`MultiTensorAdamW`] takes them all at once, so
//! it needs fewer launches still. It can also clip by the gradients' joint norm, skip a step whose
//! gradients are not finite, and scale the loss for f16, without reading anything back.
//!
//! # Examples
//!
//! This fits the weight of `y = w * x` to two points on the line `y = 3 * x`.
//!
//! ```
//! use burn::nn::{Initializer, LinearConfig};
//! use burn::optim::GradientsParams;
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::optim::FusedAdamWConfig;
//!
//! let device = Device::flex().autodiff();
//! let config = LinearConfig::new(1, 1).with_bias(false).with_initializer(Initializer::Zeros);
//! let mut model = config.init(&device);
//! let mut optimizer = FusedAdamWConfig::new().init();
//!
//! let x = Tensor::<2>::from_floats([[1.0], [2.0]], &device);
//! let y = Tensor::<2>::from_floats([[3.0], [6.0]], &device);
//! for _ in 0..200 {
//!     let loss = (model.forward(x.clone()) - y.clone()).square().mean();
//!     let grads = GradientsParams::from_grads(loss.backward(), &model);
//!     model = optimizer.step(0.1, model, grads);
//! }
//! assert!((model.weight.val().into_scalar::<f32>() - 3.0).abs() < 0.01);
//! ```

mod backend;
mod config;
#[cfg(feature = "_cube")]
mod cube;
mod multi_tensor;
mod state;

use std::fmt;

use burn::backend::Dispatch;
use burn::optim::{AdamW, AdamWState, AdaptiveMomentumState, LearningRate, Optimizer};
use burn::tensor::{Device, Tensor};
use kindling_kernels::adamw::{Step, Variant};

use crate::backend::optional::MaybeFloat;
use crate::check::types::widened;
use crate::check::{companion, runs_kernels, same_device};
use crate::stock::widen;
use backend::AdamWOps;
pub use config::{FusedAdamWConfig, LossScaling};
pub(crate) use multi_tensor::Reuse;
pub use multi_tensor::{MultiTensorAdamW, StepReport};

const OP: &str = "FusedAdamW";

/// Burn's [`AdamW`] as one op for each parameter. [`FusedAdamWConfig`] builds it.
///
/// It keeps two *moments* for each parameter, which are the running means of the gradient and of
/// its square. It computes in f32 and keeps the moments in f32, or in f64 for an f64 parameter. So
/// f16 and bf16 parameters train as well as their own precision allows. If a step is given moments
/// of another float type, it converts them.
///
/// Its state has the same form as that of Burn's `AdamW`, so either optimizer can resume from the
/// other's checkpoints.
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
        // A half cannot hold the square of a gradient, nor add a thousandth of it to the mean.
        let (shape, dtype) = (parameter.dims(), widened(parameter.dtype()));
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
