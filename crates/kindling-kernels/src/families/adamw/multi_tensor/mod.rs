//! One step of AdamW on many parameters, in place, with all that changes between steps on the
//! device. So the launches of one step are those of every step, and can be recorded and replayed.
//!
//! | Kernel | Launches | Its job |
//! |---|---|---|
//! | `norm` | one for each batch of parameters, if the step clips or skips | It sums the squares of the gradients, tile by tile. |
//! | `plan` | one | It finishes the norm, decides whether to step, moves the loss scale and the counts on, and writes each parameter's factors. |
//! | `update` | one for each batch of parameters | It updates the moments and the parameters. |

mod norm;
mod plan;
mod table;
mod update;

pub use self::plan::{CLEAN_STEPS, NO_GRADIENT, SCALE_RANGE, SKIPPED_STEPS, STEPS};
use self::table::Walk;
use super::Variant;
use super::policy::{BUCKET_ELEMENTS, TENSORS_PER_LAUNCH};
use crate::launch::{KernelError, Launcher, TensorHandle, accumulator, check};

use cubecl::prelude::*;

/// What stays the same at every step.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub betas: [f64; 2],
    pub epsilon: f64,
    pub weight_decay: f64,
    pub variant: Variant,
    /// Gradients whose joint norm is above this are scaled down to it.
    pub max_norm: Option<f32>,
    /// Whether a step whose norm is not finite changes no parameter and no moment.
    pub skips: bool,
    /// If present, the loss scale halves at each skipped step, and doubles after this many in a row
    /// that were not skipped.
    pub growth_interval: Option<u32>,
}

impl Settings {
    pub fn needs_norm(&self) -> bool {
        self.skips || self.max_norm.is_some()
    }
}

/// The optimizer's state, other than the moments. All are dense vectors.
pub struct Controls {
    /// f32: each parameter's learning rate at this step, or [`NO_GRADIENT`].
    pub rates: TensorHandle,
    /// i32: [`CLEAN_STEPS`], [`SKIPPED_STEPS`], and each parameter's steps from [`STEPS`] on.
    pub counts: TensorHandle,
    /// One f32: what the loss was multiplied by.
    pub scale: TensorHandle,
    /// One f32: the norm of the last gradients, before clipping.
    pub norm: TensorHandle,
}

/// Parameters of one type, whose moments lie end to end.
pub struct Bucket {
    /// The first moments, the second, and under AMSGrad the largest second ones.
    pub moments: Vec<TensorHandle>,
    /// Those of its parameters that have a gradient.
    pub members: Vec<Member>,
}

pub struct Member {
    /// Its place among all the parameters.
    pub number: usize,
    /// Where its moments start. They are in row-major order.
    pub start: usize,
    /// This is overwritten, whoever shares it. It must be [`is_writable`].
    pub value: TensorHandle,
    /// It must be [`is_readable`].
    pub grad: TensorHandle,
}

/// Whether a bucket may hold this many parameters, with this many elements in all.
pub fn bucket_holds(members: usize, elements: usize) -> bool {
    members == 1 || (members <= TENSORS_PER_LAUNCH && elements <= BUCKET_ELEMENTS)
}

/// Whether two strides describe `tensor`, as they do any matrix.
pub fn is_readable(tensor: &TensorHandle) -> bool {
    Walk::of(tensor).is_some()
}

/// Whether `tensor` is row-major, with or without gaps between its rows.
pub fn is_writable(tensor: &TensorHandle) -> bool {
    Walk::of(tensor).is_some_and(|walk| walk.is_rows())
}

pub fn step(
    launcher: &Launcher,
    settings: &Settings,
    controls: &Controls,
    buckets: &[Bucket],
) -> Result<(), KernelError> {
    let parameters = check_controls(controls)?;
    for bucket in buckets {
        check_bucket(bucket, settings.variant, parameters)?;
    }
    let squares = match settings.needs_norm() {
        true => norm::sum_squares(launcher, buckets, &controls.scale)?,
        false => None,
    };
    let factors = plan::plan(launcher, settings, controls, squares.as_ref())?;
    for bucket in buckets {
        update::update(launcher, settings, bucket, &factors)?;
    }
    Ok(())
}

/// Returns the number of parameters.
fn check_controls(controls: &Controls) -> Result<usize, KernelError> {
    let parameters = controls.rates.shape().num_elements();
    let (float, int) = (f32::elem_type_native(), i32::elem_type_native());
    check_vector("rates", &controls.rates, float, parameters.max(1))?;
    check_vector("counts", &controls.counts, int, STEPS + parameters)?;
    check_vector("scale", &controls.scale, float, 1)?;
    check_vector("norm", &controls.norm, float, 1)?;
    Ok(parameters)
}

fn check_bucket(bucket: &Bucket, variant: Variant, parameters: usize) -> Result<(), KernelError> {
    let Some(dtype) = bucket.members.first().map(|member| member.value.dtype) else {
        return Ok(());
    };
    let refuse = |cause: &str| Err(KernelError::Argument(cause.to_owned()));
    if bucket.moments.len() != 2 + usize::from(variant.amsgrad) {
        return refuse("a bucket has two moments, or three under AMSGrad");
    }
    let elements = bucket.moments[0].shape().num_elements();
    for moment in &bucket.moments {
        check_vector("moments", moment, accumulator(dtype), elements)?;
    }
    for Member {
        number,
        start,
        value,
        grad,
    } in &bucket.members
    {
        check::float("parameter", value)?;
        check::dtype("parameter", value, dtype)?;
        check::like("grad", grad, value)?;
        let len = value.shape().num_elements();
        if len == 0 || *number >= parameters || start + len > elements {
            return refuse("a parameter is empty, or lies outside the optimizer's state");
        }
        if !is_writable(value) || !is_readable(grad) {
            return refuse("a parameter must be row-major, and a gradient must have two strides");
        }
    }
    Ok(())
}

fn check_vector(
    argument: &'static str,
    tensor: &TensorHandle,
    dtype: ElemType,
    len: usize,
) -> Result<(), KernelError> {
    check::dtype(argument, tensor, dtype)?;
    check::shape(argument, tensor, &[len])?;
    if len > 1 && tensor.strides()[0] != 1 {
        return Err(KernelError::Argument(format!("`{argument}` must be dense")));
    }
    Ok(())
}
