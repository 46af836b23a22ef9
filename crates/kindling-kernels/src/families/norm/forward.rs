//! The forward pass.

use cubecl::prelude::*;

use super::policy::{FUSED, Tuning};
use super::row::{RowLayout, Rows, as_matrix, packed};
use super::spec::{NormInputs, NormSpec, Steps};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Strided, Target, TensorHandle,
    accumulator, check, read_or,
};
use crate::primitives::dropout::{Dropout, dropped};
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
    let pass = Forward {
        x,
        bias: Some(inputs.bias),
        gamma: inputs.gamma,
        beta: Some(beta),
        residual,
        seed: inputs.seed,
        steps: spec.steps(),
        tuning: &FUSED,
    };
    let new = |dtype| pass.output(launcher, &shape, dtype);
    let (out, picks) = (new(x.dtype), index.map(|index| [x.dtype, index].map(new)));
    if let Some(residual) = residual {
        check::like("residual", residual, &out.tensor)?;
    }
    // The result and the two picks are bound too.
    if picks.is_some() && pass.inputs().count() + 3 > launcher.bindings() {
        // The picks do not depend on the last steps, so they can come from a launch without those.
        let picking = Forward {
            residual: None,
            seed: None,
            ..pass
        };
        picking.launch(launcher, &out, picks.as_ref(), None)?;
        pass.launch(launcher, &out, None, None)?;
    } else {
        pass.launch(launcher, &out, picks.as_ref(), None)?;
    }
    let picks = picks.map(|[values, pieces]| Picks {
        values: values.finish(),
        pieces: pieces.finish(),
    });
    Ok((out.finish(), picks))
}

/// The inputs of the forward kernel, once they have been checked.
#[derive(Clone, Copy)]
pub(super) struct Forward<'a> {
    pub x: &'a TensorHandle,
    pub bias: Option<&'a TensorHandle>,
    pub gamma: &'a TensorHandle,
    pub beta: Option<&'a TensorHandle>,
    pub residual: Option<&'a TensorHandle>,
    pub seed: Option<&'a TensorHandle>,
    pub steps: Steps,
    pub tuning: &'a Tuning,
}

impl<'a> Forward<'a> {
    /// A tensor for [`Self::launch`] to write.
    pub fn output(&self, launcher: &Launcher, shape: &[usize], dtype: ElemType) -> Output {
        Output::row_major(launcher, shape, dtype, self.layout(launcher).width)
    }

    /// With `sums`, the residual is added before the norm and not after it, and they get the result.
    pub fn launch(
        &self,
        launcher: &Launcher,
        out: &Output,
        picks: Option<&[Output; 2]>,
        sums: Option<&Output>,
    ) -> Result<(), KernelError> {
        if out.is_empty() {
            return Ok(());
        }
        let (dtype, layout) = (self.x.dtype, self.layout(launcher));
        let (groups, width) = (layout.groups, layout.width);
        let shape = as_matrix(out.tensor.shape());
        let grid = launcher.grid(
            shape[0].div_ceil(groups.count()),
            groups.units,
            self.inputs(),
        )?;
        let index = picks.map_or(u32::elem_type_native(), |[_, pieces]| pieces.tensor.dtype);
        let dropout = |seed| Dropout::arg(seed, self.steps.dropout, dtype);
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            norm_forward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::row_major(self.x, width),
                self.bias.map(|bias| Strided::row_major(bias, width)),
                Strided::row_major(self.gamma, width),
                self.beta.map(|beta| Strided::row_major(beta, width)),
                self.residual
                    .map(|residual| Strided::row_major(residual, width)),
                self.seed.map(dropout),
                out.arg(),
                picks.map(|[values, pieces]| PickTargetsLaunch::new(values.arg(), pieces.arg())),
                sums.map(Output::arg),
                layout.arg(shape, &self.steps, dtype),
                [dtype, self.gamma.dtype, accumulator(dtype), index],
            );
        }
        Ok(())
    }

    fn layout(&self, launcher: &Launcher) -> RowLayout {
        let columns = self.gamma.shape()[0];
        RowLayout::new(launcher, self.x.dtype, columns, &self.steps, self.tuning)
    }

    fn inputs(&self) -> impl Iterator<Item = &'a TensorHandle> + use<'a> {
        let optional = [self.bias, self.beta, self.residual, self.seed];
        [self.x, self.gamma]
            .into_iter()
            .chain(optional.into_iter().flatten())
    }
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
fn find_winners<E: Float, P: Float, A: Float, N: Size>(
    x: &Strided<E, N>,
    bias: &Optional<Strided<P, N>>,
    rows: &Rows,
    row: usize,
    item: usize,
) -> Winners<A, N> {
    if comptime!(rows.layout.pieces == 1) {
        let plain = Vector::<A, N>::cast_from(x.vector(rows.index(row, item)));
        Winners::<A, N> {
            biased: plain + read_or::<P, A, N>(bias, rows.vector(item), A::new(-0.0f32)),
            plain,
            pieces: Vector::new(0u32),
        }
    } else {
        compare_pieces::<E, P, A, N>(x, bias, rows, row, item)
    }
}

#[cube]
fn compare_pieces<E: Float, P: Float, A: Float, N: Size>(
    x: &Strided<E, N>,
    bias: &Optional<Strided<P, N>>,
    rows: &Rows,
    row: usize,
    item: usize,
) -> Winners<A, N> {
    let pieces = comptime!(rows.layout.pieces);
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
    for part in 0..rows.pieces.get() {
        let loaded = Vector::<A, N>::cast_from(x.vector(rows.index(row, item) * pieces + part));
        let sums =
            loaded + read_or::<P, A, N>(bias, rows.vector(item) * pieces + part, A::new(-0.0f32));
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
fn norm_forward<E: Float, P: Float, A: Float, I: Int, N: Size>(
    x: &Strided<E, N>,
    bias: &Optional<Strided<P, N>>,
    gamma: &Strided<P, N>,
    beta: &Optional<Strided<P, N>>,
    residual: &Optional<Strided<E, N>>,
    dropout: &Optional<Dropout>,
    out: &mut Target<E, N>,
    picks: &mut Optional<PickTargets<E, I, N>>,
    sums: &mut Optional<Target<E, N>>,
    rows: &Rows,
    #[define(E, P, A, I)] _types: [ElemType; 4],
) {
    let items = comptime!(rows.layout.items);
    let unroll = comptime!(rows.layout.unrolls_items);
    // Adding a negative zero changes nothing, so the compiler drops it.
    let nothing = A::new(-0.0f32);
    let row = rows.row(CUBE_POS);
    let mut values = Array::<Vector<A, N>>::new(items);
    let mut residuals = Array::<Vector<A, N>>::new(items);
    #[unroll(unroll)]
    for item in 0..rows.items.get() {
        let index = rows.index(row, item);
        residuals[item] = read_or::<E, A, N>(residual, index, nothing);
        let winners = find_winners::<E, P, A, N>(x, bias, rows, row, item);
        let (activated, _) = rows.activate::<A, N>(winners.biased);
        values[item] = activated;
        #[comptime]
        if let Optional::Some(picks) = picks {
            if rows.exists(row, item) {
                picks.values.write(index, Vector::cast_from(winners.plain));
                picks.pieces.write(index, Vector::cast_from(winners.pieces));
            }
        }
    }
    #[comptime]
    if let Optional::Some(sums) = sums {
        #[unroll(unroll)]
        for item in 0..rows.items.get() {
            // The norm is that of the rounded sum, which is all that the backward pass will see.
            // It is added in `E`, as a Vulkan driver may drop a cast that the next one undoes.
            let sum = Vector::<E, N>::cast_from(values[item]) + Vector::cast_from(residuals[item]);
            values[item] = Vector::cast_from(sum);
            residuals[item] = Vector::new(nothing);
            if rows.exists(row, item) {
                sums.write(rows.index(row, item), sum);
            }
        }
    }
    rows.standardise::<A, N>(&mut values);
    #[unroll(unroll)]
    for item in 0..rows.items.get() {
        let vector = rows.vector(item);
        let scaled = values[item] * Vector::cast_from(gamma.vector(vector))
            + read_or::<P, A, N>(beta, vector, nothing);
        let result = residuals[item] + dropped::<A, N>(scaled, dropout, row, vector);
        if rows.exists(row, item) {
            out.write(rows.index(row, item), Vector::cast_from(result));
        }
    }
}
