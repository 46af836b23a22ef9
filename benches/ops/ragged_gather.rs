//! The ragged ops that only copy rows.

use anyhow::Result;
use burn::tensor::Tensor;
use burn_kindling::{PadOptions, Pooling};
use kindling_catalogue::ragged::oracle::spans;
use kindling_kernels::ragged::{self as kernels, End};

use super::case::Case;
use super::contest::{Arena, Contest, Op, Versions};
use super::ragged::Packing;
use super::report::Pass;

pub fn broadcast(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let (rows, width) = (case.shape[0], case.shape[1]);
    let packing = Packing::new(arena, case, rows)?;
    let count = packing.lengths.len();
    let mut stock = vec![("gather", gathered(arena, packing.ids(), width))];
    if let Some(len) = packing.common_length() {
        stock.push((
            "expand",
            Box::new(move |[x]| {
                x.unsqueeze_dim::<3>(1)
                    .expand([count, len, width])
                    .reshape([rows, width])
            }),
        ));
    }
    let contest = Contest {
        inputs: [arena.random([count, width])],
        kindling: Box::new(|[x]| burn_kindling::segment_broadcast(x, &packing.segments)),
        stock,
        bytes: [(rows + count) * width * arena.dtype.size() + packing.bytes(); 2],
    };
    arena.run(contest, |on, grad| {
        kernels::pool(on, grad, &packing.table, Pooling::Sum)
    })
}

pub fn end_rows(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let (rows, width) = (case.shape[0], case.shape[1]);
    let packing = Packing::new(arena, case, rows)?;
    let count = packing.lengths.len();
    let (end, op): (_, fn(_, &_) -> _) = match case.op.as_str() {
        "segment_first" => (End::First, burn_kindling::segment_first),
        _ => (End::Last, burn_kindling::segment_last),
    };
    let place = move |len: usize| if end == End::First { 0 } else { len - 1 };
    let sources = spans(&packing.lengths)
        .into_iter()
        .map(|span| span.start + place(span.len()));
    let mut stock = vec![("gather", gathered(arena, sources, width))];
    if let Some(len) = packing.common_length() {
        // The slice alone is a view, which launches nothing and holds all of `x`.
        stock.push((
            "slice",
            Box::new(move |[x]| {
                x.reshape([count, len * width])
                    .narrow(1, place(len) * width, width)
                    * 1
            }),
        ));
    }
    let bytes = |moved: usize| moved * width * arena.dtype.size() + packing.bytes();
    let contest = Contest {
        inputs: [arena.random([rows, width])],
        kindling: Box::new(|[x]| op(x, &packing.segments)),
        stock,
        bytes: [bytes(2 * count), bytes(count + rows)],
    };
    arena.run(contest, |on, grad| {
        kernels::end_rows_backward(on, grad, &packing.table, end)
    })
}

pub fn pad(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let (rows, width, length) = (case.shape[0], case.shape[1], case.length);
    let packing = Packing::new(arena, case, rows)?;
    let mut stock: Versions<2, 3, 1> = vec![(
        "gather and mask",
        stock_pad(arena, &packing, length, width, 0.0),
    )];
    if let Some(len) = packing.common_length() {
        stock.push((
            "reshape and cat",
            Box::new(move |[x]| {
                let filler =
                    Tensor::zeros([rows / len, length - len, width], (&x.device(), x.dtype()));
                Tensor::cat(vec![x.reshape([rows / len, len, width]), filler], 1)
            }),
        ));
    }
    let options = PadOptions::new().with_length(length);
    let contest = Contest {
        inputs: [arena.random([rows, width])],
        kindling: Box::new(|[x]| burn_kindling::pad(x, &packing.segments, options)),
        stock,
        bytes: padding_bytes(arena, case, &packing),
    };
    arena.run(contest, |on, grad| kernels::unpad(on, grad, &packing.table))
}

pub fn unpad(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let (rows, width, length) = (case.shape[0], case.shape[1], case.length);
    let packing = Packing::new(arena, case, rows)?;
    let mut stock = vec![("gather", stock_unpad(arena, &packing, length, width))];
    if let Some(len) = packing.common_length() {
        stock.push((
            "slice",
            Box::new(move |[x]| x.narrow(1, 0, len).reshape([rows, width])),
        ));
    }
    let [padding, unpadding] = padding_bytes(arena, case, &packing);
    let contest = Contest {
        inputs: [arena.random([packing.lengths.len(), length, width])],
        kindling: Box::new(|[x]| burn_kindling::unpad(x, &packing.segments)),
        stock,
        bytes: [unpadding, padding],
    };
    arena.run(contest, |on, grad| {
        kernels::pad(on, grad, &packing.table, length, 0.0)
    })
}

/// The bytes that padding moves, and those that unpadding does: it need not read the padding.
fn padding_bytes(arena: &Arena, case: &Case, packing: &Packing) -> [usize; 2] {
    let (rows, width) = (case.shape[0], case.shape[1]);
    [packing.lengths.len() * case.length, rows]
        .map(|written| (rows + written) * width * arena.dtype.size() + packing.bytes())
}

/// The rows that `sources` names. `gather` has a parallel backward pass, and `select` does not.
fn gathered(
    arena: &Arena,
    sources: impl Iterator<Item = usize>,
    width: usize,
) -> Op<'static, 2, 2, 1> {
    let sources = arena.indices(sources).unsqueeze_dim::<2>(1);
    let shape = [sources.dims()[0], width];
    let sources = arena.settled(sources.expand(shape));
    Box::new(move |[x]| x.gather(0, sources.clone()))
}

pub fn stock_pad(
    arena: &Arena,
    packing: &Packing,
    length: usize,
    width: usize,
    value: f64,
) -> Op<'static, 2, 3, 1> {
    let spans = spans(&packing.lengths);
    let count = spans.len();
    let places = || {
        spans
            .iter()
            .flat_map(|span| (span.start..span.start + length).map(|row| (row, span.end)))
    };
    let gather = gathered(arena, places().map(|(row, end)| row.min(end - 1)), width);
    let padding = arena
        .indices(places().map(|(row, end)| usize::from(row >= end)))
        .bool();
    let padding = arena.settled(
        padding
            .unsqueeze_dim::<2>(1)
            .expand([count * length, width]),
    );
    Box::new(move |x| {
        gather(x)
            .mask_fill(padding.clone(), value)
            .reshape([count, length, width])
    })
}

pub fn stock_unpad(
    arena: &Arena,
    packing: &Packing,
    length: usize,
    width: usize,
) -> Op<'static, 3, 2, 1> {
    let lengths = packing.lengths.iter().enumerate();
    let sources = lengths.flat_map(|(id, len)| id * length..id * length + len);
    let gather = gathered(arena, sources, width);
    Box::new(move |[x]| gather([x.flatten(0, 1)]))
}
