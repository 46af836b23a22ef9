//! Scans and recurrences.

use anyhow::Result;
use burn::tensor::Tensor;
use burn::tensor::activation::sigmoid;
use burn_kindling::{ScanOp, ScanOptions};
use kindling_bench::stock;
use kindling_kernels::scan::{self as kernels, ScanSpec};

use super::case::Case;
use super::contest::{Arena, Contest, Versions};
use super::ragged::Packing;
use super::report::Pass;
use super::stock_scan::{self, in_f32};

/// Stock scans read each element's whole prefix. Past this many reads, one call takes minutes.
const MOST_QUADRATIC_READS: usize = 1 << 41;

/// The case's shape as `[outer, len, inner]`, which every contestant scans along dim 1.
fn folded(case: &Case) -> [usize; 3] {
    let (outer, rest) = case.shape.split_at(case.dim);
    [outer.iter().product(), rest[0], rest[1..].iter().product()]
}

pub fn scan(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let shape = folded(case);
    let (op, x) = match case.op.as_str() {
        "cumsum" => (ScanOp::Sum, arena.random(shape)),
        // Near 1, so that the products stay ordinary numbers.
        "cumprod" => (ScanOp::Prod, arena.uniform(shape, 0.97, 1.03)),
        _ => (ScanOp::LogSumExp, arena.random(shape)),
    };
    let packing = case
        .lengths
        .map(|_| Packing::new(arena, case, shape[1]))
        .transpose()?;
    let (mut options, mut spec) = (ScanOptions::dim(1), ScanSpec::new(&[1]));
    let mut stock: Versions<3, 3, 1> = Vec::new();
    if let Some(packing) = &packing {
        options = options.with_segments(&packing.segments);
        spec.segments = Some(&packing.table);
        stock.push((
            "blocked, less each start",
            stock_scan::restarting(arena, packing),
        ));
    } else {
        let blocked =
            move |[x]: [Tensor<3>; 1]| in_f32(x, |x| stock_scan::apply(op, x, stock_scan::blocked));
        stock.push(("blocked", Box::new(blocked)));
        if case.elements().saturating_mul(shape[1]) <= MOST_QUADRATIC_READS {
            stock.push((
                "obvious",
                Box::new(move |[x]| stock_scan::apply(op, x, stock_scan::obvious)),
            ));
        }
    }

    let (kept, tensor_bytes) = (
        arena.handle(x.clone()),
        case.elements() * arena.dtype.size(),
    );
    let offsets = packing.as_ref().map_or(0, Packing::bytes);
    let backward_tensors = if op == ScanOp::Sum { 2 } else { 3 };
    let contest = Contest {
        inputs: [x],
        kindling: Box::new(|[x]| burn_kindling::scan(x, op, options.clone())),
        stock,
        bytes: [
            2 * tensor_bytes + offsets,
            backward_tensors * tensor_bytes + offsets,
        ],
    };
    arena.run(contest, |on, grad| {
        kernels::scan_backward(on, Some(&kept), grad.clone(), op, &spec)
    })
}

pub fn recurrence(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let inputs = [
        arena.uniform(folded(case), 0.0, 1.0),
        arena.random(folded(case)),
    ];
    let recur = |[gates, inputs]: [Tensor<3>; 2]| {
        burn_kindling::linear_recurrence(gates, inputs, None, ScanOptions::dim(1))
    };
    let (gates, states) = (
        arena.handle(inputs[0].clone()),
        arena.handle(recur(inputs.clone())),
    );
    let tensor_bytes = case.elements() * arena.dtype.size();
    let contest = Contest {
        inputs,
        kindling: Box::new(recur),
        stock: vec![(
            "odd-even recursion",
            Box::new(|[gates, inputs]| stock::recurrence(gates, inputs)),
        )],
        bytes: [3 * tensor_bytes, 5 * tensor_bytes],
    };
    let spec = ScanSpec::new(&[1]);
    arena.run(contest, |on, grad| {
        kernels::linear_recurrence_backward(on, &gates, Some(&states), None, grad.clone(), &spec)
    })
}

pub fn gated_recurrence(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let inputs = [arena.random(folded(case)), arena.random(folded(case))];
    let recur = |[logits, inputs]: [Tensor<3>; 2]| {
        burn_kindling::gated_recurrence(logits, inputs, None, ScanOptions::dim(1))
    };
    let odd_even = |[logits, inputs]: [Tensor<3>; 2]| {
        let replaced = sigmoid(logits);
        stock::recurrence(1.0 - replaced.clone(), replaced * inputs)
    };
    let states = arena.handle(recur(inputs.clone()));
    let [logits, candidates] = inputs.clone().map(|input| arena.handle(input));
    let tensor_bytes = case.elements() * arena.dtype.size();
    let contest = Contest {
        inputs,
        kindling: Box::new(recur),
        stock: vec![("odd-even recursion", Box::new(odd_even))],
        // Backward also reads the states, which the floor leaves out as they could be made again.
        bytes: [3 * tensor_bytes, 5 * tensor_bytes],
    };
    let (spec, kept) = (ScanSpec::new(&[1]), Some((&states, &candidates)));
    arena.run(contest, |on, grad| {
        kernels::gated_recurrence_backward(on, &logits, kept, None, grad.clone(), &spec)
    })
}
