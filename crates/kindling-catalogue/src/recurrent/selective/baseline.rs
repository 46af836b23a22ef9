//! The selective scan in stock Burn, as Mamba calls it. It stores the states of every row.

use burn::tensor::activation::{silu, softplus};

use crate::baseline::{row_indices, row_mask};
use crate::prelude::*;
use crate::ragged::Batch;
use crate::ragged::oracle::spans;
use crate::scan::baselines::recurrence;

/// For segments that are not empty, and start from zeros.
pub fn by_recursion(batch: &Batch, states: usize, device: &Device) -> Function {
    let [rows, width] = batch.packed_shape();
    let (lanes, count) = (width * states, batch.lengths.len());
    let starts = batch
        .lengths
        .iter()
        .flat_map(|&len| (0..len).map(|t| t == 0));
    let starts = row_mask(starts, lanes, device);
    let last = spans(&batch.lengths).into_iter().map(|span| span.end - 1);
    let last = row_indices(last, lanes, device);
    solved_by(move |terms, _| {
        let [decays, drives] = terms.map(|terms| terms.reshape([rows, lanes]));
        let [decays, drives] = [decays.mask_fill(starts.clone(), 0), drives].map(|terms| {
            let spare = [rows.next_power_of_two() - rows, lanes];
            let padding =
                (spare[0] > 0).then(|| Tensor::zeros(spare, (&terms.device(), terms.dtype())));
            Tensor::cat([terms].into_iter().chain(padding).collect(), 0).unsqueeze::<3>()
        });
        let all = recurrence(decays, drives)
            .narrow(1, 0, rows)
            .reshape([rows, lanes]);
        let finals = all.clone().gather(0, last.clone());
        [
            all.reshape([rows, width, states]),
            finals.reshape([count, width, states]),
        ]
    })
}

/// For segments of one row, with initial states.
pub fn one_step() -> Function {
    solved_by(|[decays, drives], initial| {
        let states = decays * initial.expect("the call has initial states") + drives;
        [states.clone(), states]
    })
}

/// `solve` takes each row's decays and drives, and any initial states. It gives the states after each
/// row, and after each segment.
fn solved_by(
    solve: impl Fn([Tensor<3>; 2], Option<Tensor<3>>) -> [Tensor<3>; 2] + Send + Sync + 'static,
) -> Function {
    Function::of_many(move |inputs| {
        let [x, delta, a, b, c] = [(); 5].map(|()| inputs.float::<2>());
        let (skip, gate, bias) = (
            inputs.float::<1>(),
            inputs.float::<2>(),
            inputs.float::<1>(),
        );
        let (dtype, sums) = (x.dtype(), a.dtype());
        let [x, delta, b, c, gate] = [x, delta, b, c, gate].map(|input| input.cast(sums));
        let steps = softplus(delta + bias.unsqueeze(), 1.0);
        let by_state = |by_channel: Tensor<2>| by_channel.unsqueeze_dim::<3>(2);
        let decays = (by_state(steps.clone()) * a.unsqueeze()).exp();
        let drives = by_state(steps * x.clone()) * b.unsqueeze_dim(1);
        let [states, finals] = solve([decays, drives], inputs.optional());
        let read = (states * c.unsqueeze_dim(1)).sum_dim(2).reshape(x.dims());
        let y = (read + skip.unsqueeze() * x) * silu(gate);
        vec![y.cast(dtype).into(), finals.into()]
    })
}
