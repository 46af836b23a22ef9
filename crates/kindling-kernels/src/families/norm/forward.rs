//! The forward pass.

use cubecl::prelude::*;

use super::dropout::{Dropout, dropped};
use super::row::{RowLayout, Rows, packed};
use super::spec::{NormInputs, NormSpec};
use crate::launch::{
    KernelError, Launcher, Output, Strided, Target, TensorHandle, accumulator, check, read_or,
};
use crate::primitives::math::exceeds;

/// What maxout picked, which [`backward`](super::backward()) needs. Both tensors are `[rows,
/// width]`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Picks {
    /// The winning elements of `x`, before their bias.
    pub values: TensorHandle,
    /// Which piece each of them is.
    pub pieces: TensorHandle,
}

/// Computes `residual + dropout(layer_norm(activation(x + bias)))` for each row of `x`.
///
/// `x` is `[rows, pieces * width]`, and the result is `[rows, width]`. `beta` is the `[width]`
/// vector that the layer norm adds after it scales by `gamma`. `residual` has the shape of the
/// result.
///
/// ```
/// # use kindling_kernels::norm::{self, Activation, NormInputs, NormSpec};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let x = device.floats(&[1, 4], &[1.0, 4.0, 3.0, 2.0]);
/// let bias = device.floats(&[4], &[0.0; 4]);
/// let gamma = device.floats(&[2], &[2.0, 2.0]);
/// let beta = device.floats(&[2], &[0.0, 10.0]);
/// let inputs = NormInputs { bias: &bias, gamma: &gamma, seed: None };
/// let spec = NormSpec::new(Activation::Maxout { pieces: 2 });
///
/// // Maxout gives `[4, 3]`, which is normalised to `[1, -1]`, then scaled and shifted.
/// let y = norm::forward(launcher, &x, inputs, &beta, None, &spec)?;
/// assert_eq!(device.read(&y), [2.0, 8.0]);
/// # Ok(()) });
/// ```
pub fn forward(
    launcher: &Launcher,
    x: &TensorHandle,
    inputs: NormInputs,
    beta: &TensorHandle,
    residual: Option<&TensorHandle>,
    spec: &NormSpec,
) -> Result<TensorHandle, KernelError> {
    launch(launcher, x, inputs, beta, residual, spec, None).map(|(result, _)| result)
}

/// Does what [`forward`] does, and also returns what the activation picked, so that `x` need not be
/// kept for the backward pass.
///
/// The picked pieces have the integer type `index`. The example of [`backward`](super::backward())
/// shows both passes.
pub fn forward_with_picks(
    launcher: &Launcher,
    x: &TensorHandle,
    inputs: NormInputs,
    beta: &TensorHandle,
    residual: Option<&TensorHandle>,
    spec: &NormSpec,
    index: ElemType,
) -> Result<(TensorHandle, Picks), KernelError> {
    check::index_type(index, spec.activation.pieces().saturating_sub(1))?;
    let (result, picks) = launch(launcher, x, inputs, beta, residual, spec, Some(index))?;
    Ok((result, picks.expect("picks were asked for")))
}

fn launch(
    launcher: &Launcher,
    x: &TensorHandle,
    inputs: NormInputs,
    beta: &TensorHandle,
    residual: Option<&TensorHandle>,
    spec: &NormSpec,
    index: Option<ElemType>,
) -> Result<(TensorHandle, Option<Picks>), KernelError> {
    check::float("x", x)?;
    let shape = spec.output_shape(x.shape())?;
    inputs.check(x, shape[1], spec)?;
    check::like("beta", beta, inputs.gamma)?;
    let layout = RowLayout::new(launcher, x.dtype, shape[1], spec);
    let (groups, width) = (layout.groups, layout.width);
    let new = |dtype| Output::row_major(launcher, &shape, dtype, width);
    let (out, picks) = (new(x.dtype), index.map(|index| (new(x.dtype), new(index))));
    if let Some(residual) = residual {
        check::like("residual", residual, &out.tensor)?;
    }
    if !out.is_empty() {
        let tensors = [x, inputs.bias, inputs.gamma, beta]
            .into_iter()
            .chain(residual);
        let grid = launcher.grid(shape[0].div_ceil(groups.count()), groups.units, tensors)?;
        let picks = picks.as_ref();
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            norm_forward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::row_major(x, width),
                Strided::row_major(inputs.bias, width),
                Strided::row_major(inputs.gamma, width),
                Strided::row_major(beta, width),
                residual
                    .map(|residual| Strided::row_major(residual, width))
                    .into(),
                inputs
                    .seed
                    .map(|seed| Dropout::arg(seed, spec.dropout, x.dtype))
                    .into(),
                out.arg(),
                picks
                    .map(|(values, pieces)| PickTargetsLaunch::new(values.arg(), pieces.arg()))
                    .into(),
                layout.arg(shape, spec, x.dtype),
                [
                    x.dtype,
                    accumulator(x.dtype),
                    index.unwrap_or(u32::elem_type_native()),
                ],
            );
        }
    }
    let picks = picks.map(|(values, pieces)| Picks {
        values: values.finish(),
        pieces: pieces.finish(),
    });
    Ok((out.finish(), picks))
}

#[derive(CubeType, CubeLaunch)]
struct PickTargets<E: Float, I: Int, N: Size> {
    values: Target<E, N>,
    pieces: Target<I, N>,
}

/// The winning pieces for one vector of the result.
#[derive(CubeType)]
struct Winners<A: Float, N: Size> {
    biased: Vector<A, N>,
    plain: Vector<A, N>,
    pieces: Vector<u32, N>,
}

#[cube]
fn find_winners<E: Float, A: Float, N: Size>(
    x: &Strided<E, N>,
    bias: &Strided<E, N>,
    rows: &Rows,
    row: usize,
    item: usize,
) -> Winners<A, N> {
    let pieces = comptime!(rows.layout.activation.pieces());
    let (unroll, width) = (comptime!(rows.layout.unrolls_pieces()), N::value());
    let mut biased = Array::<A>::new(width);
    let mut plain = Array::<A>::new(width);
    let mut chosen = Array::<u32>::new(width);
    #[unroll]
    for group in 0..width {
        biased[group] = A::new(0.0f32);
        plain[group] = A::new(0.0f32);
        chosen[group] = 0u32;
    }
    #[unroll(unroll)]
    for part in 0..pieces {
        let loaded = Vector::<A, N>::cast_from(x.vector(rows.index(row, item) * pieces + part));
        let sums = loaded + Vector::cast_from(bias.vector(rows.vector(item) * pieces + part));
        #[unroll]
        for lane in 0..width {
            let piece = (part * width + lane) % pieces;
            let group = (part * width + lane) / pieces;
            let value = sums.extract(lane);
            let wins = (piece == 0) | exceeds::<A>(value, biased[group]);
            biased[group] = select(wins, value, biased[group]);
            plain[group] = select(wins, loaded.extract(lane), plain[group]);
            chosen[group] = select(wins, piece as u32, chosen[group]);
        }
    }
    Winners::<A, N> {
        biased: packed::<A, N>(&biased),
        plain: packed::<A, N>(&plain),
        pieces: packed::<u32, N>(&chosen),
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn norm_forward<E: Float, A: Float, I: Int, N: Size>(
    x: &Strided<E, N>,
    bias: &Strided<E, N>,
    gamma: &Strided<E, N>,
    beta: &Strided<E, N>,
    residual: &ComptimeOption<Strided<E, N>>,
    dropout: &ComptimeOption<Dropout>,
    out: &mut Target<E, N>,
    picks: &mut ComptimeOption<PickTargets<E, I, N>>,
    rows: &Rows,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let items = comptime!(rows.layout.items);
    let unroll = comptime!(rows.layout.unrolls_items());
    let row = rows.row(CUBE_POS);
    let mut values = Array::<Vector<A, N>>::new(items);
    let mut residuals = Array::<Vector<A, N>>::new(items);
    #[unroll(unroll)]
    for item in 0..items {
        let index = rows.index(row, item);
        residuals[item] = read_or::<E, A, N>(residual, index, A::new(0.0f32));
        let winners = find_winners::<E, A, N>(x, bias, rows, row, item);
        let (activated, _) = rows.activate::<A, N>(winners.biased);
        values[item] = activated;
        #[comptime]
        if let ComptimeOption::Some(picks) = picks {
            if rows.exists(row, item) {
                picks.values.write(index, Vector::cast_from(winners.plain));
                picks.pieces.write(index, Vector::cast_from(winners.pieces));
            }
        }
    }
    rows.standardise::<A, N>(&mut values);
    #[unroll(unroll)]
    for item in 0..items {
        let vector = rows.vector(item);
        let scaled = values[item] * Vector::cast_from(gamma.vector(vector))
            + Vector::cast_from(beta.vector(vector));
        let result = residuals[item] + dropped::<A, N>(scaled, dropout, row, vector);
        if rows.exists(row, item) {
            out.write(rows.index(row, item), Vector::cast_from(result));
        }
    }
}
