//! The pass over the logits. A group of units streams one row through an online softmax.

use cubecl::prelude::*;

use super::{INVERSE, LARGEST, LOSS, Labels, LossOptions, STATS, check_chunk};
use crate::launch::{KernelError, Launcher, Strided, TensorHandle, buffer, stand_in};
use crate::primitives::fast_math;
use crate::primitives::groups::Groups;
use crate::primitives::math::{infinity, ln, nan, saturated};
use crate::primitives::online_softmax::OnlineSoftmax;
use crate::primitives::operator::Sum;
use crate::primitives::policy::cross_entropy::{LOADS, ROUNDS};
use crate::primitives::reduce::GroupReduce;

/// Writes the `stats` of a chunk of `logits`, whose first row is row `first_row` of `targets` and of
/// `stats`. A row whose target is negative or past the classes is not read.
pub(crate) fn row_stats(
    launcher: &Launcher,
    logits: &TensorHandle,
    targets: &TensorHandle,
    first_row: usize,
    stats: &TensorHandle,
    options: &LossOptions,
) -> Result<(), KernelError> {
    let [rows, classes] = check_chunk(logits, targets, first_row, stats, options)?;
    if rows == 0 {
        return Ok(());
    }
    let (sequence, pitch) = match stand_in(launcher, logits, &[1])? {
        Some(zeros) => (zeros, 0),
        None => as_sequence(logits),
    };
    let width = launcher.vector_width(logits.dtype);
    let aligned = (classes | pitch) % width == 0;
    // A row that starts within a vector can reach into one more.
    let vectors = classes.div_ceil(width) + usize::from(!aligned);
    let groups = Groups::for_rows(launcher, vectors, LOADS * ROUNDS, launcher.units());
    let cubes = rows.div_ceil(groups.count());
    let grid = launcher.grid(cubes, groups.units, [&sequence, targets, stats])?;
    // SAFETY: `Strided` keeps every read within its tensor, and `stats` is dense and has the rows.
    unsafe {
        cross_entropy_stats::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            width,
            Strided::row_major(&sequence, width),
            Strided::row_major(targets, 1),
            buffer(stats),
            ChunkLaunch::new(first_row, rows, classes, pitch, aligned),
            Labels::arg(options, classes, logits.dtype),
            groups,
            [logits.dtype, stats.dtype, targets.dtype],
        );
    }
    Ok(())
}

/// The logits as one sequence, and the distance in it from one row to the next. Where rows are
/// contiguous this is their whole buffer, gaps and all. So any number of classes, such as GPT-2's
/// 50,257, is read in whole aligned vectors, whose spare lanes are masked.
fn as_sequence(logits: &TensorHandle) -> (TensorHandle, usize) {
    let ([rows, classes], strides) = ([0, 1].map(|dim| logits.shape()[dim]), logits.strides());
    if strides[1] != 1 {
        return (logits.clone(), classes);
    }
    let span = (rows - 1) * strides[0] + classes;
    let buffer = TensorHandle::new_contiguous([span], logits.handle.clone(), logits.dtype);
    (buffer, strides[0])
}

#[derive(CubeType, CubeLaunch)]
struct Chunk {
    first_row: usize,
    rows: usize,
    classes: usize,
    pitch: usize,
    /// Whether every row is whole vectors of the sequence.
    #[cube(comptime)]
    aligned: bool,
}

/// `values`, with `other` in each lane that is outside the row. Lane 0 is class `class`, which
/// wraps round if that lane lies before the row.
#[cube]
fn within<A: Float, N: Size>(
    values: Vector<A, N>,
    other: A,
    class: usize,
    chunk: &Chunk,
) -> Vector<A, N> {
    if comptime!(chunk.aligned) {
        select(class < chunk.classes, values, Vector::new(other))
    } else {
        let mut kept = Vector::<A, N>::empty();
        #[unroll]
        for lane in 0..N::value() {
            kept.insert(
                lane,
                select(class + lane < chunk.classes, values.extract(lane), other),
            );
        }
        kept
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn cross_entropy_stats<E: Float, A: Float, I: Int, N: Size>(
    logits: &Strided<E, N>,
    targets: &Strided<I, Const<1>>,
    stats: &mut [A],
    chunk: &Chunk,
    labels: &Labels,
    #[comptime] groups: Groups,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let (size, width, zero) = (comptime!(groups.size), N::value(), A::new(0.0f32));
    let row = CUBE_POS * comptime!(groups.count()) + UNIT_POS as usize / size;
    let target = saturated::<I>(targets.element(chunk.first_row + row));
    let counts = (row < chunk.rows) & (target >= 0);
    let reads = counts & ((target as usize) < chunk.classes);
    let start = row * chunk.pitch;
    let end = select(reads, start + chunk.classes, 0usize);
    let picked = A::cast_from(logits.element(select(reads, start + target as usize, 0usize)));

    let mut softmax = OnlineSoftmax::<A, Const<1>>::of(false, false, fast_math::suits::<E>());
    let mut sums = Vector::<A, N>::new(zero);
    let mut vector = start / width + UNIT_POS as usize % size;
    while vector * width < end {
        let mut loaded = Array::<Vector<E, N>>::new(LOADS);
        #[unroll]
        for load in 0..LOADS {
            loaded[load] = logits.vector(vector + load * size);
        }
        let mut values = Array::<Vector<A, N>>::new(LOADS);
        let mut peaks = Vector::<A, N>::new(softmax.largest.extract(0usize));
        #[unroll]
        for load in 0..LOADS {
            let class = (vector + load * size) * width - start;
            let wide = Vector::<A, N>::cast_from(loaded[load]);
            values[load] = within::<A, N>(wide, -infinity::<A>(), class, chunk);
            peaks = max(peaks, values[load]);
            if comptime!(labels.smooth) {
                sums += within::<A, N>(wide, zero, class, chunk);
            }
        }
        let mut largest = peaks.extract(0usize);
        #[unroll]
        for lane in 1..width {
            largest = largest.max(peaks.extract(lane));
        }
        softmax.rebase(Vector::new(largest));
        // Each round is summed by itself, which keeps a long row's rounding small.
        let mut round = Vector::<A, Const<1>>::new(zero);
        #[unroll]
        for load in 0..LOADS {
            #[unroll]
            for lane in 0..width {
                round += softmax.exponential(Vector::new(values[load].extract(lane)));
            }
        }
        softmax.add(round, Vector::new(zero));
        vector += comptime!(LOADS * size);
    }

    let mut group = GroupReduce::<A, Const<1>>::plane_raking(groups);
    softmax.all_reduce(&mut group);
    let (largest, sum) = (softmax.largest.extract(0usize), softmax.sum.extract(0usize));
    let mut shortfall = largest - picked;
    if comptime!(labels.smooth) {
        let mut own = sums.extract(0usize);
        #[unroll]
        for lane in 1..width {
            own += sums.extract(lane);
        }
        let total = group.reduce::<Sum>(Vector::new(own)).extract(0usize);
        let of_all = largest * A::cast_from(chunk.classes) - total;
        shortfall = labels.target.get::<A>() * shortfall + labels.each.get::<A>() * of_all;
    }
    if (row < chunk.rows) & (UNIT_POS as usize % size == 0) {
        // A row of nothing but -inf has no softmax.
        let defined = reads & (sum > zero);
        let otherwise = select(counts, nan::<A>(), zero);
        let place = (chunk.first_row + row) * STATS;
        stats[place + LOSS] = select(defined, shortfall + ln::<A>(sum), otherwise);
        stats[place + LARGEST] = largest;
        stats[place + INVERSE] = select(defined, sum.recip(), otherwise);
    }
}
