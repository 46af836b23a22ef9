//! Softmax within each segment.

use anyhow::Result;
use burn::tensor::{Tensor, activation};
use kindling_kernels::ragged as kernels;

use super::case::Case;
use super::contest::{Arena, Contest, Op};
use super::ragged::Packing;
use super::ragged_gather::{stock_pad, stock_unpad};
use super::report::Pass;

pub fn softmax(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let (rows, width) = (case.shape[0], case.shape[1]);
    let (packing, x) = (
        Packing::new(arena, case, rows)?,
        arena.random([rows, width]),
    );
    let kept = arena.handle(x.clone());
    let bytes = |tensors: usize| tensors * case.elements() * arena.dtype.size() + packing.bytes();
    let contest = Contest {
        inputs: [x],
        kindling: Box::new(|[x]| burn_kindling::segment_softmax(x, &packing.segments)),
        stock: vec![("pad and softmax", padded(arena, &packing, width))],
        bytes: [bytes(2), bytes(3)],
    };
    arena.run(contest, |on, grad| {
        kernels::softmax_backward(on, &kept, grad, &packing.table)
    })
}

/// As for pooling, a run of equal lengths needs only a reshape.
fn padded(arena: &Arena, packing: &Packing, width: usize) -> Op<'static, 2, 2, 1> {
    let in_groups =
        |x: Tensor<2>, shape: [usize; 3]| activation::softmax(x.reshape(shape), 1).flatten(0, 1);
    match packing.runs(width)[..] {
        [only] => Box::new(move |[x]| in_groups(x, only)),
        [head, tail] => Box::new(move |[x]| {
            let cut = head[0] * head[1];
            let parts = [
                in_groups(x.clone().slice_dim(0, ..cut), head),
                in_groups(x.slice_dim(0, cut..), tail),
            ];
            Tensor::cat(parts.into(), 0)
        }),
        _ => {
            let longest = packing.segments.longest();
            let pad = stock_pad(arena, packing, longest, width, f64::NEG_INFINITY);
            let unpad = stock_unpad(arena, packing, longest, width);
            Box::new(move |x| unpad([activation::softmax(pad(x), 1)]))
        }
    }
}
