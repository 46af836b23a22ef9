//! `burn_kindling::optim` and `burn_kindling::training_steps`.

use std::fmt::{Debug, Display};
use std::path::PathBuf;

use burn::config::Config;
use burn::grad_clipping::GradientClippingConfig;
use burn::nn::Linear;
use burn::optim::{GradientsParams, OptimizerRecord};
use burn::store::RecordError;
use burn::tensor::{Device, Int, Tensor, TensorData};
use burn_kindling::*;

use super::{Indices, Matrix, Vector};

type Inputs = (RowBuffer<2>, Segments, Ids);
type Batch = (TensorData, &'static [usize], &'static [usize]);
type Output = (Vector, Indices);
type Step = TrainingStep<Linear, Inputs, Output>;
type Loaded = Result<MultiTensorAdamW, RecordError>;

configs! {
    FusedAdamWConfig() {
        with_cautious_weight_decay(cautious_weight_decay: Option<bool>),
        with_amsgrad(amsgrad: Option<bool>),
        with_grad_clipping(grad_clipping: Option<GradientClippingConfig>),
        with_max_grad_norm(max_grad_norm: Option<f32>),
        with_skip_non_finite(skip_non_finite: Option<bool>),
        with_loss_scaling(loss_scaling: Option<LossScaling>),
    }
    LossScaling() {
        with_initial_scale(initial_scale: f32), with_growth_interval(growth_interval: u32),
    }
}

items! {
    FusedAdamWConfig::init_multi_tensor => fn(&FusedAdamWConfig, &Linear) -> MultiTensorAdamW;
    MultiTensorAdamW::scale_loss::<1> => fn(&MultiTensorAdamW, Vector) -> Vector;
    MultiTensorAdamW::step => fn(&mut MultiTensorAdamW, f64, Linear, GradientsParams) -> Linear;
    MultiTensorAdamW::report => fn(&MultiTensorAdamW) -> StepReport;
    MultiTensorAdamW::to_record => fn(&MultiTensorAdamW) -> OptimizerRecord;
    MultiTensorAdamW::load_record => fn(MultiTensorAdamW, OptimizerRecord) -> Loaded;
    MultiTensorAdamW::save => fn(&MultiTensorAdamW, PathBuf) -> Result<(), RecordError>;
    MultiTensorAdamW::load => fn(MultiTensorAdamW, PathBuf) -> Loaded;

    dropout::<2> => fn(Matrix, f64) -> Matrix;
    seeded => fn(u64, fn() -> Matrix) -> Matrix;
    RowBuffer::new => fn([usize; 2], i32, &'static Device) -> RowBuffer<2, Int>;
    RowBuffer::tensor => fn(&RowBuffer<2, Int>) -> Tensor<2, Int>;
    <Inputs as StepInputs>::refill => fn(&mut Inputs, Batch) -> Result<(), RefillError>;

    Step::new => fn(Linear, MultiTensorAdamW, Inputs, fn(&Linear, &Inputs) -> Output) -> Step;
    Step::with_seed => fn(Step, u64) -> Step;
    Step::uncaptured => fn(Step) -> Step;
    Step::run => fn(&mut Step, f64, Batch) -> Result<Output, RefillError>;
    Step::status => fn(&Step) -> &CaptureStatus;
    Step::model => fn(&Step) -> Linear;
    Step::optimizer => fn(&Step) -> &MultiTensorAdamW;
    Step::into_parts => fn(Step) -> (Linear, MultiTensorAdamW);
    |same| same => fn(TrainingStep<Linear, Inputs>) -> TrainingStep<Linear, Inputs, Vector>;
}

fields! { StepReport { grad_norm: Option<f32>, loss_scale: f32, skipped_steps: usize } }

implements! {
    [Debug] MultiTensorAdamW, RowBuffer<2>;
    [Copy] LossScaling;
    [Copy + Debug + PartialEq] StepReport;
    [StepOutput] Vector, Output;
}
