//! The backward pass, which keeps nothing of the forward one and carries the states again.

use super::Chunked;
use super::attending::Attention;
use super::pass::{Pass, Purpose};
use super::table::Field;
use crate::families::recurrent::{check_all, handed_on, zeros_like};
use crate::launch::{KernelError, Launcher, TensorHandle, accumulator, check};
use crate::primitives::segments::DeviceSegments;

/// The gradient of each input of a [`Chunked`], if it has that input.
#[derive(Debug)]
#[non_exhaustive]
pub struct ChunkedGrads {
    /// That of the queries.
    pub q: TensorHandle,
    /// That of the keys.
    pub k: TensorHandle,
    /// That of the values.
    pub v: TensorHandle,
    /// Those of the two gates.
    pub gates: [TensorHandle; 2],
    /// That of SSD's `skip`.
    pub skip: Option<TensorHandle>,
    /// That of SSD's `delta_bias`.
    pub delta_bias: Option<TensorHandle>,
    /// That of the initial states.
    pub initial: Option<TensorHandle>,
}

/// The gradients of a [`chunked_scan`](super::chunked_scan), whose example shows a call. `grad` is
/// that of its result, and `of_finals` that of its final states, if they were used.
pub fn chunked_scan_backward(
    launcher: &Launcher,
    scan: Chunked,
    segments: &DeviceSegments,
    grad: &TensorHandle,
    of_finals: Option<&TensorHandle>,
) -> Result<ChunkedGrads, KernelError> {
    let Chunked { q, k, v, .. } = scan;
    let sizes = scan.check(&segments.counts)?;
    let (state_shape, sums) = (sizes.state_shape(), accumulator(v.dtype));
    check::like("grad", grad, v)?;
    check_all(sums, &[("of_finals", of_finals, &state_shape[..])])?;
    if v.shape().num_elements() == 0 {
        let zeros = |input: &TensorHandle| zeros_like(launcher, input);
        return Ok(ChunkedGrads {
            q: zeros(q)?,
            k: zeros(k)?,
            v: zeros(v)?,
            gates: [zeros(scan.gates[0])?, zeros(scan.gates[1])?],
            skip: scan.skip.map(zeros).transpose()?,
            delta_bias: scan.delta_bias.map(zeros).transpose()?,
            initial: (scan.initial)
                .map(|_| handed_on(launcher, of_finals, &state_shape, sums))
                .transpose()?,
        });
    }
    let pass = Pass::new(
        launcher,
        scan,
        sizes,
        segments,
        Purpose::Backward { of_finals },
    )?;
    pass.find_coefficients()?;
    if pass.is_fused {
        return pass.fused_backward(grad);
    }
    let (trail, residuals, _) = pass.run_states()?;
    let (residuals, corrects) = (&residuals, scan.rule.corrects());

    // The gradient of what each row writes. A correction ties it to the states' gradients, and then
    // it is the carry that finishes it.
    let by_results = Attention::against_time([Field::Key, Field::Query]);
    if corrects {
        pass.attend_in_part(by_results, [k, q, grad], None)?;
    }
    let (of_trail, of_initial) = pass.carry(Some(grad))?;
    let of_written = &of_trail.residuals();
    if !corrects {
        pass.attend(by_results, [k, q, grad], &of_trail, of_written)?;
    }
    let of_v = pass.value_grads([residuals, grad, of_written])?;

    let by_reading = Attention::with_time([Field::Query, Field::GainedKey]);
    pass.attend_in_part(by_reading, [grad, residuals, k], Some((&trail, q)))?;
    let of_q = pass.key_grads(q, &pass.partials())?;

    let by_writing = Attention::against_time([Field::GainedKey, Field::Query]);
    pass.attend_in_part(by_writing, [residuals, grad, q], Some((&of_trail, k)))?;
    if corrects {
        let by_recalling = Attention {
            corrects,
            ..Attention::with_time([Field::GainedKey; 2])
        };
        pass.attend_in_part(by_recalling, [of_written, residuals, k], Some((&trail, k)))?;
        let by_being_recalled = Attention {
            reversed: true,
            ..by_recalling
        };
        pass.attend_in_part(by_being_recalled, [residuals, of_written, k], None)?;
    }
    let of_k = pass.key_grads(k, &pass.partials())?;

    pass.sum_pairs([residuals, grad, of_written])?;
    let gates = pass.gate_grads([&trail, &of_trail])?;
    pass.with_parameter_grads([of_q, of_k, of_v], gates, scan.initial.map(|_| of_initial))
}

impl Pass<'_> {
    /// Puts the gradients of `skip` and `delta_bias` beside the others.
    pub fn with_parameter_grads(
        &self,
        [q, k, v]: [TensorHandle; 3],
        gates: [TensorHandle; 2],
        initial: Option<TensorHandle>,
    ) -> Result<ChunkedGrads, KernelError> {
        let summed =
            |input: Option<&TensorHandle>, field| input.map(|_| self.sum_rows(field)).transpose();
        Ok(ChunkedGrads {
            q,
            k,
            v,
            gates,
            skip: summed(self.scan.skip, Field::OfSkip)?,
            delta_bias: summed(self.scan.delta_bias, Field::OfBias)?,
            initial,
        })
    }
}
