//! Maxout: the largest of each group of `pieces` adjacent elements along the last dim.

mod policy;

use cubecl::prelude::*;

use self::policy::STAGING_UNITS;
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Strided, Target, TensorHandle,
    accumulator, check,
};
use crate::primitives::math::{exceeds, infinity};
use crate::primitives::policy::activation::FEW_PIECES;

pub use crate::primitives::activation::maxout::{input_shape, output_shape};

/// Takes the maximum of each group of `pieces` adjacent elements along the last dim. A NaN wins
/// over any number, and the first piece wins a tie.
///
/// ```
/// # use kindling_kernels::maxout;
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let x = device.floats(&[4], &[1.0, 4.0, 3.0, 2.0]);
/// let maxima = maxout::forward(launcher, &x, 2)?;
/// assert_eq!(device.read(&maxima), [4.0, 3.0]);
/// # Ok(()) });
/// ```
pub fn forward(
    launcher: &Launcher,
    x: &TensorHandle,
    pieces: usize,
) -> Result<TensorHandle, KernelError> {
    launch(launcher, x, pieces, None).map(|(maxima, _)| maxima)
}

/// Does what [`forward`] does, and also returns the piece that each maximum came from, in the
/// integer type `index`. [`backward`] needs those indices.
///
/// ```
/// # use cubecl::prelude::*;
/// # use kindling_kernels::maxout;
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let x = device.floats(&[4], &[1.0, 4.0, 3.0, 2.0]);
/// let (maxima, winners) = maxout::forward_with_indices(launcher, &x, 2, i32::elem_type_native())?;
/// assert_eq!(device.read(&maxima), [4.0, 3.0]);
/// assert_eq!(device.read_ints(&winners), [1, 0]);
///
/// // Each group's gradient goes to the piece that won.
/// let grad = device.floats(&[2], &[5.0, 6.0]);
/// let x_grad = maxout::backward(launcher, &winners, &grad, 2)?;
/// assert_eq!(device.read(&x_grad), [0.0, 5.0, 6.0, 0.0]);
/// # Ok(()) });
/// ```
pub fn forward_with_indices(
    launcher: &Launcher,
    x: &TensorHandle,
    pieces: usize,
    index: ElemType,
) -> Result<(TensorHandle, TensorHandle), KernelError> {
    check::index_type(index, pieces.saturating_sub(1))?;
    let (maxima, winners) = launch(launcher, x, pieces, Some(index))?;
    Ok((maxima, winners.expect("indices were asked for")))
}

fn launch(
    launcher: &Launcher,
    x: &TensorHandle,
    pieces: usize,
    index: Option<ElemType>,
) -> Result<(TensorHandle, Option<TensorHandle>), KernelError> {
    check::float("x", x)?;
    let shape = output_shape(x.shape(), pieces)?;
    let width = launcher.vector_width(x.dtype);
    let out = Output::row_major(launcher, &shape, x.dtype, width);
    let winners = index.map(|index| Output::row_major(launcher, &shape, index, width));
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [x])?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            maxout_forward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::row_major(x, width),
                out.arg(),
                winners.as_ref().map(Output::arg),
                pieces,
                [
                    x.dtype,
                    accumulator(x.dtype),
                    index.unwrap_or(u32::elem_type_native()),
                ],
            );
        }
    }
    Ok((out.finish(), winners.map(Output::finish)))
}

/// The gradient of [`forward`] with respect to `x`, given the gradient of its result.
///
/// `winners` are the indices from [`forward_with_indices`], whose example shows both passes.
pub fn backward(
    launcher: &Launcher,
    winners: &TensorHandle,
    grad: &TensorHandle,
    pieces: usize,
) -> Result<TensorHandle, KernelError> {
    check::float("grad", grad)?;
    check::shape("indices", winners, grad.shape())?;
    check::index_type(winners.dtype, pieces.saturating_sub(1))?;
    let shape = input_shape(grad.shape(), pieces)?;
    let width = launcher.vector_width(grad.dtype);
    let out = Output::row_major(launcher, &shape, grad.dtype, width);
    if !out.is_empty() {
        let units = launcher.units_up_to(STAGING_UNITS);
        let items = if pieces <= FEW_PIECES { pieces } else { 1 };
        let cubes = out.vectors().div_ceil(units * items);
        let grid = launcher.grid(cubes, units, [winners, grad, &out.tensor])?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor; an index is only
        // ever compared, so a wrong one cannot stray.
        unsafe {
            maxout_backward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::row_major(grad, width),
                Strided::row_major(winners, width),
                out.arg(),
                pieces,
                units,
                [grad.dtype, winners.dtype],
            );
        }
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn maxout_forward<E: Float, A: Float, I: Int, N: Size>(
    x: &Strided<E, N>,
    out: &mut Target<E, N>,
    winners: &mut Optional<Target<I, N>>,
    #[comptime] pieces: usize,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let width = N::value();
    let few = comptime!(pieces <= FEW_PIECES);
    let index = out.position(0usize, 1usize) / width;
    let mut held = Array::<Vector<A, N>>::new(comptime!(if few { pieces } else { 1 }));
    if few {
        #[unroll]
        for piece in 0..pieces {
            held[piece] = Vector::cast_from(x.vector(index * pieces + piece));
        }
    }

    let mut maxima = Vector::<A, N>::empty();
    let mut choices = Vector::<u32, N>::empty();
    #[unroll]
    for lane in 0..width {
        let mut best = -infinity::<A>();
        let mut choice = 0u32;
        if few {
            #[unroll]
            for piece in 0..pieces {
                let at = comptime!(lane * pieces + piece);
                let value = held[comptime!(at / width)].extract(comptime!(at % width));
                challenge::<A>(&mut best, &mut choice, value, piece);
            }
        } else {
            for piece in 0..pieces {
                let value = x.element((index * width + lane) * pieces + piece);
                challenge::<A>(&mut best, &mut choice, A::cast_from(value), piece);
            }
        }
        maxima.insert(lane, best);
        choices.insert(lane, choice);
    }

    let share = out.share(0usize, 1usize);
    out.write(share, Vector::cast_from(maxima));
    #[comptime]
    if let Optional::Some(winners) = winners {
        winners.write(share, Vector::cast_from(choices));
    }
}

#[cube]
fn challenge<A: Float>(best: &mut A, choice: &mut u32, value: A, piece: usize) {
    let wins = (piece == 0) | exceeds::<A>(value, *best);
    *best = select(wins, value, *best);
    *choice = select(wins, piece as u32, *choice);
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn maxout_backward<E: Float, I: Int, N: Size>(
    grad: &Strided<E, N>,
    winners: &Strided<I, N>,
    out: &mut Target<E, N>,
    #[comptime] pieces: usize,
    #[comptime] units: usize,
    #[define(E, I)] _types: [ElemType; 2],
) {
    let width = N::value();
    let share = out.share(0usize, 1usize);
    let mut spread = Vector::<E, N>::empty();
    if comptime!(pieces <= FEW_PIECES) {
        // A unit's `pieces` vectors are adjacent. They go through shared memory, so that
        // neighbouring units store neighbouring vectors and every sector is written whole.
        let mut staged = Shared::<[Vector<E, N>]>::new_slice(comptime!(units * pieces));
        let grads = grad.vector(share);
        let choices = Vector::<u32, N>::cast_from(winners.vector(share));
        #[unroll]
        for item in 0..pieces {
            #[unroll]
            for lane in 0..width {
                let group = comptime!((item * width + lane) / pieces);
                let piece = comptime!(((item * width + lane) % pieces) as u32);
                let won = choices.extract(group) == piece;
                spread.insert(lane, select(won, grads.extract(group), E::new(0.0f32)));
            }
            staged[UNIT_POS as usize * pieces + item] = spread;
        }
        sync_cube();
        #[unroll]
        for item in 0..pieces {
            let index = out.share(item, pieces);
            out.write(index, staged[item * units + UNIT_POS as usize]);
        }
    } else {
        #[unroll]
        for lane in 0..width {
            let position = share * width + lane;
            let group = position / pieces;
            let won = usize::cast_from(winners.element(group)) == position % pieces;
            spread.insert(lane, select(won, grad.element(group), E::new(0.0f32)));
        }
        out.write(share, spread);
    }
}
