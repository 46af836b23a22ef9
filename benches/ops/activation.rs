//! Maxout and mish.

use anyhow::Result;
use burn::tensor::{Slice, Tensor, activation};
use cubecl::prelude::Scalar;
use kindling_kernels::{Launcher, maxout as maxout_kernels, mish as mish_kernels};

use super::case::Case;
use super::contest::{Arena, Contest};
use super::report::Pass;

pub fn maxout(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let (rows, wide, pieces) = (case.shape[0], case.shape[1], case.pieces);
    let (x, narrow) = (arena.random([rows, wide]), wide / pieces);
    let (launcher, index) = (Launcher::new(&arena.client), u8::elem_type_native());
    let (_, winners) =
        maxout_kernels::forward_with_indices(&launcher, &arena.handle(x.clone()), pieces, index)?;

    let grouped = move |x: Tensor<2>| x.reshape([rows, narrow, pieces]);
    let values = rows * (wide + narrow) * arena.dtype.size();
    let contest = Contest {
        inputs: [x],
        kindling: Box::new(|[x]| burn_kindling::maxout(x, pieces)),
        stock: vec![
            (
                "max_dim",
                Box::new(|[x]| grouped(x).max_dim(2).reshape([rows, narrow])),
            ),
            (
                "max_pair",
                Box::new(|[x]| {
                    let piece = |piece: usize| {
                        x.clone()
                            .slice_dim(1, Slice::with_step(piece as isize, None, pieces as isize))
                    };
                    (1..pieces).map(piece).fold(piece(0), Tensor::max_pair)
                }),
            ),
        ],
        bytes: [values, values + rows * narrow * index.size()],
    };
    arena.run(contest, |on, grad| {
        maxout_kernels::backward(on, &winners, grad, pieces)
    })
}

pub fn mish(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let x = arena.random([case.shape[0], case.shape[1]]);
    let (kept, tensor_bytes) = (
        arena.handle(x.clone()),
        case.elements() * arena.dtype.size(),
    );
    let contest = Contest {
        inputs: [x],
        kindling: Box::new(|[x]| burn_kindling::mish(x)),
        stock: vec![("mish", Box::new(|[x]| activation::mish(x)))],
        bytes: [2 * tensor_bytes, 3 * tensor_bytes],
    };
    arena.run(contest, |on, grad| {
        mish_kernels::backward(on, &kept, grad.clone(), 20.0)
    })
}
