//! Burn's own attention, which takes `[batch, heads, length, dim]`. No sequence may be empty.

use burn::tensor::module::{attention, attention_fallback};
use burn::tensor::ops::AttentionModuleOptions;
use burn::tensor::{Bool, TensorData};

use super::Attention;
use crate::prelude::*;
use crate::ragged::Batch;

/// Past this many sequences, a loop over them is bound by the host.
const FEW_SEQUENCES: usize = 32;
/// Such a loop is the only baseline if padding would multiply the rows by more than this.
const MOST_PADDING: usize = 16;

/// One of Burn's functions for attention.
type Attend = fn(
    Tensor<4>,
    Tensor<4>,
    Tensor<4>,
    Option<Tensor<4, Bool>>,
    Option<Tensor<4>>,
    AttentionModuleOptions,
) -> Tensor<4>;

/// Without tensor cores, Burn's fused kernel is slower than the matmuls that it uses in training.
pub(super) fn all(call: &Attention, device: &Device, dtype: DType) -> Vec<Baseline> {
    let mut by_matmuls = using(attention_fallback, call, device, dtype);
    for version in &mut by_matmuls {
        version.name += ", by matmuls";
        version.trains = false;
    }
    [using(attention, call, device, dtype), by_matmuls].concat()
}

fn using(stock: Attend, call: &Attention, device: &Device, dtype: DType) -> Vec<Baseline> {
    let is_even = |lengths: &[usize]| lengths.iter().all(|&len| len == lengths[0]);
    let [queries, keys] = [&call.lengths[..], call.keys()].map(|lengths| Batch::new(lengths, 1));
    let count = call.lengths.len();
    let are_few = count <= FEW_SEQUENCES;
    // The scores, or the keys once they are repeated for each head.
    let stored = count * call.heads * keys.longest() * queries.longest().max(call.dim);
    let mut versions = Vec::new();
    if is_even(&call.lengths) && is_even(call.keys()) {
        versions.push(Baseline::new("reshaped", reshaped(stock, call, device)).storing(stored));
    } else if !are_few || count * queries.longest() <= MOST_PADDING * queries.rows() {
        let padded = Baseline::new("padded", padded(stock, call, device));
        versions = padded.storing(stored).gathering(dtype);
    }
    if are_few && count > 1 {
        versions.push(Baseline::new(
            "each sequence",
            each_sequence(stock, call, device),
        ));
    }
    versions
}

fn reshaped(stock: Attend, call: &Attention, device: &Device) -> Function {
    let (batch, attend) = (
        call.lengths.len(),
        attending(stock, call, &call.sequences()[..1], device),
    );
    Function::of(move |inputs| {
        attend([(); 3].map(|()| in_batches(inputs.float(), batch))).flatten::<3>(0, 1)
    })
}

fn padded(stock: Attend, call: &Attention, device: &Device) -> Function {
    let (shapes, attend) = (
        call.shapes(),
        attending(stock, call, &call.sequences(), device),
    );
    let batch = |input: usize| {
        let lengths = if input.is_multiple_of(3) {
            &call.lengths[..]
        } else {
            call.keys()
        };
        Batch::new(lengths, shapes[input][1] * shapes[input][2])
    };
    let pads = [0, 1, 2].map(batch);
    let pads = pads.map(|batch| batch.stock_pad(batch.longest(), 0.0, device));
    let unpad = batch(3).stock_unpad(batch(3).longest(), device);
    Function::of(move |inputs| {
        let padded = [0, 1, 2].map(|input| {
            let x = pads[input](inputs.float::<3>().flatten(1, 2));
            let ([batch, length, _], [_, heads, dim]) = (x.dims(), shapes[input]);
            x.reshape([batch, length, heads, dim])
        });
        unpad(attend(padded).flatten(2, 3)).reshape(shapes[3])
    })
}

fn each_sequence(stock: Attend, call: &Attention, device: &Device) -> Function {
    let sequences = call.sequences().into_iter();
    let attends =
        Vec::from_iter(sequences.map(|sequence| attending(stock, call, &[sequence], device)));
    let lengths = [&call.lengths[..], call.keys(), call.keys()].map(<[usize]>::to_vec);
    Function::of(move |inputs| {
        let mut parts = (lengths.clone())
            .map(|lengths| inputs.float::<3>().split_with_sizes(lengths, 0).into_iter());
        let each = attends.iter().map(|attend| {
            let parts = parts.each_mut().map(|parts| parts.next().expect("a part"));
            attend(parts.map(|part| in_batches(part, 1))).flatten::<3>(0, 1)
        });
        Tensor::cat(each.collect(), 0)
    })
}

fn in_batches(x: Tensor<3>, batch: usize) -> Tensor<4> {
    let [rows, heads, dim] = x.dims();
    x.reshape([batch, rows / batch, heads, dim])
}

/// Attention on `[batch, length, heads, dim]`, for `sequences` that are padded to the longest. One
/// sequence stands for any number like it.
fn attending(
    stock: Attend,
    call: &Attention,
    sequences: &[[usize; 2]],
    device: &Device,
) -> impl Fn([Tensor<4>; 3]) -> Tensor<4> + use<> {
    let longest = |side: usize| sequences.iter().map(|lengths| lengths[side]).max();
    let [queries, keys] = [0, 1].map(|side| longest(side).unwrap_or(0));
    let needs_no_mask = call.window.is_none() && matches!(sequences, [[m, n]] if m == n);
    let mask = (!needs_no_mask).then(|| {
        let hidden = sequences.iter().flat_map(|&lengths @ [m, n]| {
            // Padding repeats the last query, so that no row is masked whole.
            let places = (0..queries * keys).map(move |at| ((at / keys).min(m - 1), at % keys));
            places.map(move |(query, key)| key >= n || !call.sees(query, key, lengths))
        });
        let hidden = TensorData::new(Vec::from_iter(hidden), [sequences.len(), 1, queries, keys]);
        Tensor::<4, Bool>::from_data(hidden, device)
    });
    let options = AttentionModuleOptions {
        scale: call.scale,
        softcap: call.softcap,
        is_causal: call.causal && needs_no_mask,
    };
    let heads = call.heads;
    move |inputs| {
        let batch = inputs[0].dims()[0];
        let [q, k, v] = inputs.map(|x| {
            let [_, length, own, dim] = x.dims();
            let repeated = x.swap_dims(1, 2).unsqueeze_dim::<5>(2);
            (repeated.expand([batch, own, heads / own, length, dim])).flatten::<4>(1, 2)
        });
        let mask = (mask.clone()).map(|mask| mask.expand([batch, heads, queries, keys]));
        stock(q, k, v, mask, None, options).swap_dims(1, 2)
    }
}
