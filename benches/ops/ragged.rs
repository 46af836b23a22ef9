//! Windows and pooling over ragged sequences.

use anyhow::{Context, Result};
use burn::tensor::{DType, IndexingUpdateOp, Tensor};
use burn_kindling::{Pooling, Segments};
use cubecl::prelude::Scalar;
use kindling_kernels::Launcher;
use kindling_kernels::ragged::{self as kernels, DeviceSegments, SegmentTable};

use super::case::Case;
use super::contest::{Arena, Contest, Op};
use super::ragged_gather::stock_pad;
use super::report::Pass;

/// A case's segments, in each form that some contestant needs.
pub struct Packing {
    pub lengths: Vec<usize>,
    pub segments: Segments,
    pub table: DeviceSegments,
}

impl Packing {
    pub fn new(arena: &Arena, case: &Case, rows: usize) -> Result<Self> {
        let lengths = case
            .lengths
            .context("the case needs `lengths`")?
            .covering(rows);
        Ok(Self {
            segments: Segments::from_lengths(&lengths, &arena.device)?,
            table: SegmentTable::new(&lengths)
                .context("too many rows")?
                .upload(&arena.client),
            lengths,
        })
    }

    /// One 32-bit offset for each segment.
    pub fn bytes(&self) -> usize {
        self.lengths.len() * size_of::<u32>()
    }

    /// The shape of each run of segments of one length.
    pub fn runs(&self, width: usize) -> Vec<[usize; 3]> {
        let runs = self.lengths.chunk_by(usize::eq);
        runs.map(|run| [run.len(), run[0], width]).collect()
    }

    /// The length of every segment, if they all have the same.
    pub fn common_length(&self) -> Option<usize> {
        let longest = self.segments.longest();
        self.lengths
            .iter()
            .all(|&len| len == longest)
            .then_some(longest)
    }

    /// Each row's segment.
    pub fn ids(&self) -> impl Iterator<Item = usize> {
        self.lengths
            .iter()
            .enumerate()
            .flat_map(|(id, &len)| std::iter::repeat_n(id, len))
    }
}

pub fn seq2col(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let (rows, width, window) = (case.shape[0], case.shape[1], case.window);
    let (packing, slots) = (Packing::new(arena, case, rows)?, 2 * window + 1);
    let ids: Vec<usize> = packing.ids().collect();
    let source = |row: usize, slot: usize| {
        (row + slot)
            .checked_sub(window)
            .filter(|&other| ids.get(other) == Some(&ids[row]))
    };
    let outside = |sources: &mut dyn Iterator<Item = Option<usize>>| {
        let flags = arena.indices(sources.map(|source| usize::from(source.is_none())));
        arena.settled(flags.bool().unsqueeze_dim::<2>(1))
    };
    let slot_masks: Vec<_> = (0..slots)
        .map(|slot| outside(&mut (0..rows).map(|row| source(row, slot))))
        .collect();
    let all_sources = || (0..rows * slots).map(|at| source(at / slots, at % slots));
    let mask = outside(&mut all_sources()).expand([rows * slots, width]);
    let sources = arena.indices(all_sources().map(Option::unwrap_or_default));
    let sources = arena.settled(sources.unsqueeze_dim::<2>(1).expand([rows * slots, width]));

    let shifted = |[x]: [Tensor<2>; 1]| {
        let edge = Tensor::zeros([window, width], (&x.device(), x.dtype()));
        let padded = Tensor::cat(vec![edge.clone(), x, edge], 0);
        let slot = |(slot, mask): (usize, &Tensor<2, _>)| {
            padded
                .clone()
                .narrow(0, slot, rows)
                .mask_fill(mask.clone().expand([rows, width]), 0)
        };
        Tensor::cat(slot_masks.iter().enumerate().map(slot).collect(), 1)
    };
    let gathered = |[x]: [Tensor<2>; 1]| {
        x.gather(0, sources.clone())
            .mask_fill(mask.clone(), 0)
            .reshape([rows, slots * width])
    };
    let contest = Contest {
        inputs: [arena.random([rows, width])],
        kindling: Box::new(|[x]| burn_kindling::seq2col(x, &packing.segments, window)),
        stock: vec![
            ("shift, mask and cat", Box::new(shifted)),
            ("gather", Box::new(gathered)),
        ],
        bytes: [case.elements() * (1 + slots) * arena.dtype.size() + packing.bytes(); 2],
    };
    arena.run(contest, |on, grad| {
        kernels::seq2col_backward(on, grad, &packing.table, window)
    })
}

pub fn pool(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let (rows, width) = (case.shape[0], case.shape[1]);
    let (packing, x) = (
        Packing::new(arena, case, rows)?,
        arena.random([rows, width]),
    );
    let (pooling, op): (_, fn(_, &_) -> _) = match case.op.as_str() {
        "segment_sum" => (Pooling::Sum, burn_kindling::segment_sum),
        "segment_mean" => (Pooling::Mean, burn_kindling::segment_mean),
        "segment_min" => (Pooling::Min, burn_kindling::segment_min),
        _ => (Pooling::Max, burn_kindling::segment_max),
    };

    let longest = packing.segments.longest();
    let index = if longest <= 256 && arena.device.supports_dtype(DType::U8) {
        u8::elem_type_native()
    } else {
        u32::elem_type_native()
    };
    let launcher = Launcher::new(&arena.client);
    let find_winners = || {
        kernels::pool_with_indices(
            &launcher,
            &arena.handle(x.clone()),
            &packing.table,
            pooling,
            index,
        )
    };
    let winners = pooling
        .has_winner()
        .then(find_winners)
        .transpose()?
        .map(|(_, winners)| winners);

    let pooled = packing.lengths.len() * width;
    let values = (case.elements() + pooled) * arena.dtype.size() + packing.bytes();
    let mut stock = vec![("pad and reduce", padded(arena, &packing, width, pooling))];
    if !pooling.has_winner() {
        stock.push(("scatter", scattered(arena, &packing, width, pooling)));
    }
    let contest = Contest {
        inputs: [x],
        kindling: Box::new(|[x]| op(x, &packing.segments)),
        stock,
        bytes: [
            values,
            values + winners.as_ref().map_or(0, |_| pooled * index.size()),
        ],
    };
    arena.run(contest, |on, grad| {
        kernels::pool_backward(on, grad, winners.as_ref(), &packing.table, pooling)
    })
}

/// Atomic adds, in f32 because a bf16 sum stalls.
fn scattered(
    arena: &Arena,
    packing: &Packing,
    width: usize,
    pooling: Pooling,
) -> Op<'static, 2, 2, 1> {
    let (rows, count) = (packing.segments.rows(), packing.lengths.len());
    let ids = arena.settled(
        arena
            .indices(packing.ids())
            .unsqueeze_dim::<2>(1)
            .expand([rows, width]),
    );
    let lengths = arena.settled(
        arena
            .indices(packing.lengths.iter().copied())
            .float()
            .unsqueeze_dim::<2>(1),
    );
    Box::new(move |[x]| {
        let (dtype, zeros) = (x.dtype(), Tensor::zeros([count, width], &x.device()));
        let sums = zeros.scatter(0, ids.clone(), x.cast(DType::F32), IndexingUpdateOp::Add);
        if pooling == Pooling::Mean {
            sums / lengths.clone()
        } else {
            sums
        }
        .cast(dtype)
    })
}

/// Pads to the longest segment and reduces. A run of equal lengths needs only a reshape, and a
/// skilled user would take a huge first segment apart from the rest.
fn padded(
    arena: &Arena,
    packing: &Packing,
    width: usize,
    pooling: Pooling,
) -> Op<'static, 2, 2, 1> {
    let reduce = move |groups: Tensor<3>| {
        let reduced = match pooling {
            Pooling::Sum => groups.sum_dim(1),
            Pooling::Mean => groups.mean_dim(1),
            Pooling::Min => groups.min_dim(1),
            _ => groups.max_dim(1),
        };
        reduced.squeeze_dim::<2>(1)
    };
    match packing.runs(width)[..] {
        [only] => Box::new(move |[x]| reduce(x.reshape(only))),
        [head, tail] => Box::new(move |[x]| {
            let cut = head[0] * head[1];
            let parts = [
                x.clone().slice_dim(0, ..cut).reshape(head),
                x.slice_dim(0, cut..).reshape(tail),
            ];
            Tensor::cat(parts.map(reduce).into(), 0)
        }),
        _ => {
            assert_eq!(pooling, Pooling::Sum, "zeros pad only a sum");
            let pad = stock_pad(arena, packing, packing.segments.longest(), width, 0.0);
            Box::new(move |x| reduce(pad(x)))
        }
    }
}
