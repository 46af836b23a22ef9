//! The forward pass.

use super::Chunked;
use super::attending::Attention;
use super::pass::{Pass, Purpose};
use super::table::Field;
use super::trail::Trail;
use crate::families::recurrent::{handed_on, zeros_like};
use crate::launch::{KernelError, Launcher, Output, TensorHandle, accumulator, scratch};
use crate::primitives::segments::DeviceSegments;

/// Runs SSD or the gated delta rule along each segment. Returns the result, which has the values'
/// shape, and each segment's final states.
///
/// ```
/// # use kindling_kernels::recurrent::{Chunked, Rule, chunked_scan, chunked_scan_backward};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[3]);
/// let ones = device.floats(&[3, 1, 1], &[1.0; 3]);
/// let (log_decay, beta) = (device.floats(&[3, 1], &[0.0; 3]), device.floats(&[3, 1], &[0.5; 3]));
/// // Each row takes the state half of the way to its value.
/// let rule = Rule::Delta { scale: 1.0, l2_norm: false };
/// let scan = Chunked::new(rule, [&ones; 3], [&log_decay, &beta]);
/// let [y, finals] = chunked_scan(launcher, scan, &segments)?;
/// assert_eq!(device.read(&y), [0.5, 0.75, 0.875]);
/// assert_eq!(device.read(&finals), [0.875]);
///
/// let grads = chunked_scan_backward(launcher, scan, &segments, &ones, None)?;
/// assert_eq!(device.read(&grads.v), [0.875, 0.75, 0.5]);
/// # Ok(()) });
/// ```
pub fn chunked_scan(
    launcher: &Launcher,
    scan: Chunked,
    segments: &DeviceSegments,
) -> Result<[TensorHandle; 2], KernelError> {
    let (sizes, v) = (scan.check(&segments.counts)?, scan.v);
    let (state_shape, sums) = (sizes.state_shape(), accumulator(v.dtype));
    if v.shape().num_elements() == 0 {
        let finals = handed_on(launcher, scan.initial, &state_shape, sums)?;
        return Ok([zeros_like(launcher, v)?, finals]);
    }
    let pass = Pass::new(launcher, scan, sizes, segments, Purpose::Forward)?;
    pass.find_coefficients()?;
    if pass.is_fused {
        return pass.fused_forward();
    }
    let y = Output::row_major(launcher, v.shape(), v.dtype, 1);
    if sizes.in_steps {
        let finals = scratch(launcher, &state_shape, sums);
        pass.step(&y, &finals)?;
        return Ok([y.finish(), finals]);
    }
    let (trail, residuals, finals) = pass.run_states()?;
    let attention = Attention {
        skips: scan.skip.is_some(),
        ..Attention::with_time([Field::Query, Field::GainedKey])
    };
    pass.attend(attention, [scan.q, scan.k, &residuals], &trail, &y.tensor)?;
    Ok([y.finish(), finals])
}

impl Pass<'_> {
    /// Carries the states with time. Gives their trail, the residuals and the final states.
    pub fn run_states(&self) -> Result<(Trail, TensorHandle, TensorHandle), KernelError> {
        let corrects = self.scan.rule.corrects();
        self.sum_decays()?;
        if corrects {
            self.find_feedback()?;
        }
        let (trail, finals) = self.carry(None)?;
        let residuals = if corrects {
            trail.residuals()
        } else {
            self.scan.v.clone()
        };
        Ok((trail, residuals, finals))
    }
}
