//! The linear ops in stock Burn.

use burn::tensor::module;

use super::product::Product;
use crate::activation::max_in_pairs;
use crate::prelude::*;
use crate::ragged::Seq2col;
use crate::ragged::oracle::spans;

pub fn of_rows(op: &Product) -> Vec<Baseline> {
    let (rows, inputs, outputs, pieces) = (op.batch.rows(), op.depth(), op.outputs, op.pieces);
    let pooled = move |mixed| {
        if pieces > 1 {
            max_in_pairs(mixed, pieces)
        } else {
            mixed
        }
    };
    let obvious = Function::of(move |tensors| {
        let (x, weight) = (tensors.float::<2>(), tensors.float());
        pooled(match tensors.optional() {
            Some(bias) => module::linear(x, weight, Some(bias)),
            None => x.matmul(weight),
        })
    });
    let mut versions = vec![Baseline::new("obvious", obvious)];
    // With a copy of the weight for each batch of rows, autodiff splits K.
    let splits = kindling_kernels::linear::split_k_count(rows, [inputs, outputs]);
    if rows.is_multiple_of(splits) {
        let batched = Function::of(move |tensors| {
            let x = tensors
                .float::<2>()
                .reshape([splits, rows / splits, inputs]);
            let weights = tensors
                .float::<2>()
                .unsqueeze::<3>()
                .expand([splits, inputs, outputs]);
            let product = x.matmul(weights).reshape([rows, outputs]);
            pooled(match tensors.optional::<1>() {
                Some(bias) => product + bias.unsqueeze(),
                None => product,
            })
        });
        versions.push(Baseline::new("batched", batched));
    }
    versions
}

/// Each way of making the windows, before each way of multiplying them.
pub fn of_windows(op: &Product, device: &Device, dtype: DType) -> Vec<Baseline> {
    let (window, batch) = (op.window, op.batch.clone());
    let mut versions = Vec::new();
    for windows in Seq2col::even(window, batch).baselines(device, dtype) {
        for product in of_rows(op) {
            let name = format!("{}, {}", windows.name, product.name);
            let unfold = windows.function.clone();
            let function = Function::new(move |mut inputs| {
                let parameters = inputs.split_off(1);
                product
                    .function
                    .apply([unfold.apply(inputs), parameters].concat())
            });
            let mut version = Baseline::new(&name, function);
            version.trains = windows.trains;
            versions.push(version);
        }
    }
    versions
}

/// For segments that are not empty.
pub fn of_segments(op: &Product, device: &Device) -> Vec<Baseline> {
    let (spans, longest) = (spans(&op.batch.lengths), op.batch.longest());
    let in_turn = Function::of(move |tensors| {
        let (x, weights) = (tensors.float::<2>(), tensors.float::<3>());
        let product = |(segment, span): (usize, &std::ops::Range<usize>)| {
            let weight = weights.clone().narrow(0, segment, 1).squeeze_dim(0);
            x.clone().narrow(0, span.start, span.len()).matmul(weight)
        };
        Tensor::cat(spans.iter().enumerate().map(product).collect(), 0)
    });
    let pad = op.batch.stock_pad(longest, 0.0, device);
    let mut results = op.batch.clone();
    results.width = op.outputs;
    let unpad = results.stock_unpad(longest, device);
    let padded = Function::of(move |tensors| unpad(pad(tensors.float()).matmul(tensors.float())));
    vec![
        Baseline::new("a matmul for each", in_turn),
        // The gathers' gradients add atomically, which in halves is far slower than the product.
        Baseline::new("padded", padded).in_f32(),
    ]
}
