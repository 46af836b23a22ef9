//! The step on a backend without CubeCL: one parameter at a time, with the decisions on the host.

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchTensor, TensorMetadata};
use burn::optim::{AdamWState, AdaptiveMomentumState, Optimizer};
use burn::tensor::{DType, Device, Shape, Tensor};
use kindling_kernels::adamw::multi_tensor::{SCALE_RANGE, Settings};

use super::super::FusedAdamW;
use super::members::Members;
use super::record::{Moments, Snapshot};
use super::{Reuse, State, StepReport, Update};
use crate::stock::widen;

pub(super) struct HostState {
    single: FusedAdamW,
    settings: Settings,
    device: Device,
    states: Vec<Option<AdamWState<1>>>,
    rates: Vec<f32>,
    scale: f32,
    norm: f32,
    clean_steps: usize,
    skipped_steps: usize,
}

impl HostState {
    pub fn new(single: FusedAdamW, settings: Settings, members: &Members, saved: Snapshot) -> Self {
        let device = members.device();
        let upload = |Moments { steps, values }| {
            let mut moments = values.into_iter().map(|moment| {
                let dtype = moment.dtype();
                Tensor::from_data(moment, (device, dtype))
            });
            Some(AdamWState::new(AdaptiveMomentumState {
                time: steps,
                moment_1: moments.next()?,
                moment_2: moments.next()?,
                max_moment_2: moments.next(),
            }))
        };
        Self {
            single,
            settings,
            device: device.clone(),
            states: saved
                .moments
                .into_iter()
                .map(|moments| moments.and_then(upload))
                .collect(),
            rates: Vec::new(),
            scale: saved.scale,
            norm: 0.0,
            clean_steps: saved.clean_steps,
            skipped_steps: saved.skipped_steps,
        }
    }

    /// What to multiply the gradients by, or none if the step is skipped.
    fn plan(&mut self, updates: &[Update]) -> Option<f32> {
        let unscale = self.scale.recip();
        if self.settings.needs_norm() {
            let squares = |update: &Update| {
                let grad = wide_vector(update.grad.clone()) * unscale;
                grad.square().sum().into_scalar::<f64>()
            };
            self.norm = (updates.iter().map(squares).sum::<f64>() as f32).sqrt();
        }
        let applies = !self.settings.skips || self.norm.is_finite();
        self.skipped_steps += usize::from(!applies);
        if let Some(interval) = self.settings.growth_interval {
            let (change, clean_steps) = match self.clean_steps + 1 {
                _ if !applies => (0.5, 0),
                clean_steps if clean_steps >= interval as usize => (2.0, 0),
                clean_steps => (1.0, clean_steps),
            };
            self.scale = (self.scale * change).clamp(SCALE_RANGE.recip(), SCALE_RANGE);
            self.clean_steps = clean_steps;
        }
        let limit = self.settings.max_norm.filter(|&limit| self.norm > limit);
        applies.then(|| unscale * limit.map_or(1.0, |limit| limit / self.norm))
    }
}

fn wide_vector(tensor: DispatchTensor) -> Tensor<1> {
    let shape = Shape::new([tensor.shape().num_elements()]);
    widen(Tensor::from_dispatch(Dispatch::float_reshape(
        tensor, shape,
    )))
}

impl State for HostState {
    fn set_rates(&mut self, rates: Vec<f32>) {
        self.rates = rates;
    }

    fn step(&mut self, updates: Vec<Update>, _: Reuse) -> Vec<DispatchTensor> {
        let Some(factor) = self.plan(&updates) else {
            return updates.into_iter().map(|update| update.value).collect();
        };
        let step = |Update {
                        number,
                        value,
                        grad,
                    }| {
            let (shape, dtype) = (value.shape(), value.dtype());
            let (rate, state) = (f64::from(self.rates[number]), self.states[number].take());
            let (value, grad) = (wide_vector(value), wide_vector(grad));
            let grad = if factor == 1.0 { grad } else { grad * factor };
            let (value, state) = self.single.step(rate, value, grad, state);
            self.states[number] = state;
            Dispatch::float_reshape(value.cast(dtype).into_dispatch(), shape)
        };
        updates.into_iter().map(step).collect()
    }

    fn scale(&self) -> Tensor<1> {
        Tensor::from_data([self.scale], (&self.device, DType::F32))
    }

    fn report(&self) -> StepReport {
        StepReport {
            grad_norm: self.settings.needs_norm().then_some(self.norm),
            loss_scale: self.scale,
            skipped_steps: self.skipped_steps,
        }
    }

    fn snapshot(&self, _: &Members) -> Snapshot {
        let read = |AdamWState { momentum }: &AdamWState<1>| {
            let moments = [&momentum.moment_1, &momentum.moment_2].into_iter();
            Moments {
                steps: momentum.time,
                values: moments
                    .chain(&momentum.max_moment_2)
                    .map(Tensor::to_data)
                    .collect(),
            }
        };
        Snapshot {
            moments: self
                .states
                .iter()
                .map(|state| state.as_ref().map(read))
                .collect(),
            scale: self.scale,
            clean_steps: self.clean_steps,
            skipped_steps: self.skipped_steps,
        }
    }
}
