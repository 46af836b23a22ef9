//! SSD and the gated delta rule in stock Burn, with the options that models use.

use std::cmp::Reverse;

use burn::tensor::activation::softplus;
use burn::tensor::{Int, TensorData};

use super::{CHUNK, Chunked, Rule};
use crate::baseline::indices;
use crate::op::Arguments;
use crate::prelude::*;
use crate::ragged::oracle::spans;

/// Segments padded to whole chunks. The first chunks of all come first, then the second ones, and
/// so on, with the longest segment first. So each turn of the carry takes one slice.
struct Chunks {
    /// How many segments reach each turn.
    turns: Vec<usize>,
    /// The packed row in each padded one, and whether it is really there.
    sources: Tensor<1, Int>,
    inside: Tensor<4>,
    /// The padded row of each packed one, and each segment's last chunk.
    places: Tensor<1, Int>,
    last: Tensor<1, Int>,
}

impl Chunks {
    fn new(lengths: &[usize], device: &Device) -> Self {
        let mut segments = Vec::from_iter(spans(lengths).into_iter().enumerate());
        segments.sort_by_key(|(_, rows)| Reverse(rows.len()));
        let (mut places, mut last) = (vec![0; lengths.iter().sum()], vec![0; lengths.len()]);
        let (mut turns, mut rows) = (Vec::new(), Vec::new());
        for offset in (0..segments[0].1.len()).step_by(CHUNK) {
            let reaching = segments.partition_point(|(_, span)| span.len() > offset);
            turns.push(reaching);
            for (id, span) in &segments[..reaching] {
                last[*id] = rows.len() / CHUNK;
                for row in (span.start + offset..).take(CHUNK) {
                    if row < span.end {
                        places[row] = rows.len();
                    }
                    rows.push((row < span.end).then_some(row));
                }
            }
        }
        let inside = indices(rows.iter().map(|row| usize::from(row.is_some())), device);
        Self {
            turns,
            sources: indices(rows.iter().map(|row| row.unwrap_or(0)), device),
            inside: inside.float().reshape([rows.len() / CHUNK, 1, CHUNK, 1]),
            places: indices(places.into_iter(), device),
            last: indices(last.into_iter(), device),
        }
    }

    /// From `[rows, heads, dim]` to `[chunks, heads, CHUNK, dim]`.
    fn padded(&self, packed: Tensor<3>) -> Tensor<4> {
        let [_, heads, dim] = packed.dims();
        let rows = gathered(packed, &self.sources);
        rows.reshape([self.inside.dims()[0], CHUNK, heads, dim])
            .swap_dims(1, 2)
    }

    fn packed(&self, padded: Tensor<4>) -> Tensor<3> {
        gathered(padded.swap_dims(1, 2).flatten(0, 1), &self.places)
    }
}

/// As `select`, whose backward pass is serial.
fn gathered<const D: usize>(x: Tensor<D>, rows: &Tensor<1, Int>) -> Tensor<D> {
    let (mut column, mut shape) = ([1; D], x.dims());
    (column[0], shape[0]) = (rows.dims()[0], rows.dims()[0]);
    x.gather(0, rows.clone().reshape(column).expand(shape))
}

/// Ones at the rows and columns of a chunk's square that are `marked`.
fn mask(marked: impl Fn(usize, usize) -> bool, device: &Device) -> Tensor<4> {
    let ones = (0..CHUNK * CHUNK).map(|at| f32::from(marked(at / CHUNK, at % CHUNK)));
    Tensor::from_data(
        TensorData::new(ones.collect(), [1, 1, CHUNK, CHUNK]),
        device,
    )
}

/// `(I + lower)^-1`. Each of the `corners` joins the blocks on the diagonal in pairs.
fn inverse(lower: Tensor<4>, identity: Tensor<4>, corners: &[Tensor<4>]) -> Tensor<4> {
    let pairs = identity - lower.clone() * corners[0].clone();
    corners[1..].iter().fold(pairs, |blocks, corner| {
        let joined = blocks
            .clone()
            .matmul(lower.clone() * corner.clone())
            .matmul(blocks.clone());
        blocks - joined
    })
}

/// Either rule in the terms that both share, in f32.
struct Rows {
    q: Tensor<3>,
    k: Tensor<3>,
    v: Tensor<3>,
    /// The logarithm of each head's decay, and what it multiplies a new value by.
    logs: Tensor<2>,
    gains: Tensor<2>,
    skip: Option<Tensor<2>>,
    /// The result's type.
    dtype: DType,
}

impl Rows {
    /// Takes all the inputs but the initial states.
    fn take(call: &Chunked, inputs: &mut Arguments) -> Self {
        let [v, q, k] = [(); 3].map(|()| inputs.float::<3>());
        let dtype = v.dtype();
        let [v, mut q, mut k] = [v, q, k].map(|rows| rows.cast(DType::F32));
        let first = inputs.float::<2>().cast(DType::F32);
        let (logs, gains, skip) = match call.rule {
            Rule::Ssd { .. } => {
                let [a, skip, bias] = [(); 3].map(|()| inputs.float::<1>().unsqueeze::<2>());
                let steps = softplus(first + bias, 1.0);
                (steps.clone() * a, steps, Some(skip))
            }
            Rule::Delta { .. } => {
                let length = |lines: Tensor<3>| (lines.square().sum_dim(2) + 1e-6).sqrt();
                (q, k) = (q.clone() / length(q) * call.scale(), k.clone() / length(k));
                (first, inputs.float(), None)
            }
        };
        Self {
            q,
            k,
            v,
            logs,
            gains,
            skip,
            dtype,
        }
    }
}

/// Repeats each group, along dim 1, for the heads that share it.
fn by_head(lines: Tensor<4>, heads: usize) -> Tensor<4> {
    let [count, groups, rows, columns] = lines.dims();
    let repeated = [count, groups, heads / groups, rows, columns];
    lines.unsqueeze_dim::<5>(2).expand(repeated).flatten(1, 2)
}

/// For segments of one row, with initial states.
pub fn one_step(call: Chunked) -> Function {
    // The dims of the state along which keys and values lie.
    let (of_keys, of_values) = if call.corrects() { (2, 3) } else { (3, 2) };
    Function::of_many(move |inputs| {
        let rows = Rows::take(&call, inputs);
        let [q, k] =
            [rows.q, rows.k].map(|lines| by_head(lines.unsqueeze_dim(of_values), call.heads));
        let [logs, gains] = [rows.logs, rows.gains].map(|gate| gate.unsqueeze_dims::<4>(&[2, 3]));
        let decayed = inputs.float::<4>() * logs.exp();
        let mut written = rows.v.clone().unsqueeze_dim::<4>(of_keys);
        if call.corrects() {
            written = written - (k.clone() * decayed.clone()).sum_dim(of_keys);
        }
        let state = decayed + k * (written * gains);
        let mut y = (q * state.clone())
            .sum_dim(of_keys)
            .squeeze_dim::<3>(of_keys);
        if let Some(skip) = rows.skip {
            y = y + rows.v * skip.unsqueeze_dim(2);
        }
        vec![y.cast(rows.dtype).into(), state.into()]
    })
}

/// For segments that are not empty, and start from zeros.
pub fn in_chunks(call: Chunked, device: &Device) -> Function {
    let chunks = Chunks::new(&call.lengths, device);
    let (up_to, below) = (mask(|i, j| j <= i, device), mask(|i, j| j < i, device));
    let corner = |level| mask(move |i, j| j < i && (i ^ j) >> level == 1, device);
    let corners = Vec::from_iter((0..CHUNK.ilog2()).map(corner));
    Function::of_many(move |inputs| {
        let Rows {
            q,
            k,
            v,
            logs,
            gains,
            skip,
            dtype,
        } = Rows::take(&call, inputs);
        let [logs, gains] =
            [logs, gains].map(|gate| chunks.padded(gate.unsqueeze_dim(2)) * chunks.inside.clone());
        let [q, k] = [q, k].map(|lines| by_head(chunks.padded(lines), call.heads));

        // Summing each span by itself is more exact than a difference of running sums.
        let decays = up_to.clone().matmul(logs.clone() * below.clone()).exp() * up_to.clone();
        let from_start = up_to.clone().matmul(logs).exp();
        let to_end = decays.clone().narrow(2, CHUNK - 1, 1);
        let mut written = chunks.padded(v.clone()) * gains.clone();
        let recalling = call.corrects().then(|| {
            let gained = k.clone() * gains;
            let lower = gained.clone().matmul(k.clone().transpose()) * decays.clone();
            let inverse = inverse(lower, up_to.clone() - below.clone(), &corners);
            written = inverse.clone().matmul(written.clone());
            inverse.matmul(gained * from_start.clone())
        });

        let (leaving, totals) = (
            k.clone().transpose() * to_end,
            from_start.clone().narrow(2, CHUNK - 1, 1),
        );
        let shape = [chunks.turns[0], call.heads, call.key_dim, call.value_dim];
        let (mut state, mut start) = (Tensor::<4>::zeros(shape, &v.device()), 0);
        let mut each_turn = [(); 3].map(|()| Vec::new());
        for &count in &chunks.turns {
            let own = |all: &Tensor<4>| all.clone().narrow(0, start, count);
            let before = state.narrow(0, 0, count);
            let written = match &recalling {
                Some(recalling) => own(&written) - own(recalling).matmul(before.clone()),
                None => own(&written),
            };
            state = before.clone() * own(&totals) + own(&leaving).matmul(written.clone());
            for (all, one) in each_turn.iter_mut().zip([before, written, state.clone()]) {
                all.push(one);
            }
            start += count;
        }
        let [before, written, after] = each_turn.map(|all| Tensor::cat(all, 0));

        let within = (q.clone().matmul(k.transpose()) * decays).matmul(written);
        let y = chunks.packed(q.matmul(before) * from_start + within);
        let finals = gathered(after, &chunks.last);
        match skip {
            Some(skip) => vec![
                (y + v * skip.unsqueeze_dim(2)).cast(dtype).into(),
                finals.transpose().into(),
            ],
            None => vec![y.cast(dtype).into(), finals.into()],
        }
    })
}
