//! The gradient of the logits, which is `softmax - labels` for each one by itself.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::{INVERSE, LARGEST, Labels, LossOptions, STATS, check_chunk};
use crate::launch::{
    KernelError, Launcher, Optional, Order, Output, Strided, Target, TensorHandle, check, read_or,
};
use crate::primitives::fast_math::{self, exp};
use crate::primitives::math::saturated;

/// The gradient of a chunk of `logits`, which it may overwrite. Its first row is row `first_row` of
/// `targets`, of `stats`, and of `grad` if there is a loss for each row. An absent `factor` or `grad`
/// is 1.
pub(crate) fn logits_grad(
    launcher: &Launcher,
    logits: TensorHandle,
    targets: &TensorHandle,
    first_row: usize,
    stats: &TensorHandle,
    factor: Option<&TensorHandle>,
    grad: Option<&TensorHandle>,
    options: &LossOptions,
) -> Result<TensorHandle, KernelError> {
    let [_, classes] = check_chunk(&logits, targets, first_row, stats, options)?;
    for (argument, tensor, len) in [
        ("factor", factor, 1),
        ("grad", grad, options.output_len(stats.shape()[0])),
    ] {
        let Some(tensor) = tensor else { continue };
        check::dtype(argument, tensor, stats.dtype)?;
        check::shape(argument, tensor, &[len])?;
    }
    // A vector may run from one row into the next, but no further.
    let width = launcher
        .vector_width(logits.dtype)
        .min(1 << classes.max(1).ilog2());
    let out = Output::reusing(launcher, &logits, &Order::logical(2), width);
    if !out.is_empty() {
        let grid = out.grid(
            launcher,
            1,
            [&logits, targets, stats].into_iter().chain(grad),
        )?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            cross_entropy_gradient::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::row_major(&logits, width),
                out.arg(),
                RowsLaunch::new(
                    Strided::row_major(targets, 1),
                    Strided::row_major(stats, 1),
                    factor.map(|factor| Strided::row_major(factor, 1)),
                    grad.map(|grad| Strided::row_major(grad, 1)),
                    first_row,
                ),
                Labels::arg(options, classes, logits.dtype),
                classes,
                classes,
                classes % width != 0,
                [logits.dtype, stats.dtype, targets.dtype],
            );
        }
    }
    Ok(out.finish())
}

/// What is known of each row.
#[derive(CubeType, CubeLaunch)]
struct Rows<A: Float, I: Int> {
    targets: Strided<I, Const<1>>,
    stats: Strided<A, Const<1>>,
    factor: Optional<Strided<A, Const<1>>>,
    /// If it has one element, every row reads that.
    grad: Optional<Strided<A, Const<1>>>,
    first: usize,
}

#[cube]
impl<A: Float, I: Int> Rows<A, I> {
    /// The gradient of `logits`, as if they all were in `row` of the chunk. Lane 0 is class `class`.
    fn gradient<N: Size>(
        &self,
        logits: Vector<A, N>,
        row: usize,
        class: i32,
        labels: &Labels,
        #[comptime] fast: bool,
    ) -> Vector<A, N> {
        let (row, zero) = (self.first + row, A::new(0.0f32));
        let target = saturated::<I>(self.targets.element(row));
        let largest = self.stats.element(row * STATS + LARGEST);
        let inverse = self.stats.element(row * STATS + INVERSE);
        let grad = read_or::<A, A, Const<1>>(&self.grad, row, A::new(1.0f32));
        let factor = read_or::<A, A, Const<1>>(&self.factor, 0usize, A::new(1.0f32));
        let scale = (grad * factor).extract(0usize);
        let each = labels.each.get::<A>();
        let of_target = labels.target.get::<A>() + each;
        let mut grads = Vector::<A, N>::empty();
        #[unroll]
        for lane in 0..N::value() {
            let label = select(class + comptime!(lane as i32) == target, of_target, each);
            let probability = exp::<A>(logits.extract(lane) - largest, fast) * inverse;
            grads.insert(lane, (probability - label) * scale);
        }
        select(target >= 0, grads, Vector::new(zero))
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn cross_entropy_gradient<E: Float, A: Float, I: Int, N: Size>(
    logits: &Strided<E, N>,
    out: &mut Target<E, N>,
    rows: &Rows<A, I>,
    labels: &Labels,
    classes: usize,
    by_classes: FastDivmod<usize>,
    #[comptime] straddles: bool,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let fast = fast_math::suits::<E>();
    let index = out.share(0usize, 1usize);
    let (row, class) = by_classes.div_mod(out.position(0usize, 1usize));
    let values = Vector::<A, N>::cast_from(logits.vector(index));
    let mut grads = rows.gradient::<N>(values, row, class as i32, labels, fast);
    if straddles {
        // At most one vector in each row takes this branch.
        let left = classes - class;
        if left < N::value() {
            let next = rows.gradient::<N>(values, row + 1, -(left as i32), labels, fast);
            #[unroll]
            for lane in 0..N::value() {
                grads.insert(
                    lane,
                    select(lane < left, grads.extract(lane), next.extract(lane)),
                );
            }
        }
    }
    out.write(index, Vector::cast_from(grads));
}
