//! The backward pass. A cube takes many rows, and leaves its share of the parameters' gradients for
//! [`sum_partials`] to finish in a fixed order.

use cubecl::prelude::*;

use super::moments::Moments;
use super::policy::{AHEAD_LOAD, AHEAD_UNITS, BACKWARD_LOAD, FUSED, Tuning};
use super::row::{RowLayout, Rows, as_matrix, packed};
use super::spec::{NormInputs, NormSpec, Steps};
use super::sums::{ParameterSums, Summed};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Strided, Target, TensorHandle,
    accumulator, check, read_or,
};
use crate::primitives::activation::maxout;
use crate::primitives::dropout::{Dropout, dropped};
use crate::primitives::reduce::sum_partials;

/// The gradients of [`forward`](super::forward()). The residual's gradient is not here, because it
/// is `grad` itself.
#[derive(Debug)]
#[non_exhaustive]
pub struct NormGrads {
    /// The gradient of `x`, if it was wanted.
    pub x: Option<TensorHandle>,
    /// The gradients of `bias`, `gamma` and `beta`, if they were wanted.
    pub parameters: Option<[TensorHandle; 3]>,
}

/// The gradients of [`forward`](super::forward()), given the gradient of its result.
///
/// `values` and `pieces` are the forward pass's [`Picks`](super::Picks). If the activation has only
/// one piece, as mish does, they may be `x` itself and `None`. Pass the same `inputs` as before,
/// seed included, so that the same values drop out. `wanted` says whether to compute the gradient
/// of `x`, and whether to compute those of the parameters.
///
/// ```
/// # use cubecl::prelude::*;
/// # use kindling_kernels::norm::{self, Activation, NormInputs, NormSpec};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let x = device.floats(&[1, 6], &[1.0, 0.0, 0.0, 2.0, 3.0, 1.0]);
/// let bias = device.floats(&[6], &[0.0; 6]);
/// let (gamma, beta) = (device.floats(&[3], &[1.0; 3]), device.floats(&[3], &[0.0; 3]));
/// let inputs = NormInputs { bias: &bias, gamma: &gamma, seed: None };
/// let spec = NormSpec::new(Activation::Maxout { pieces: 2 });
/// let index = i32::elem_type_native();
/// let (y, picks) = norm::forward_with_picks(launcher, &x, inputs, &beta, None, &spec, index)?;
/// assert_eq!(device.read(&picks.values), [1.0, 2.0, 3.0]);
/// assert_eq!(device.read(&y), [-1.225, 0.0, 1.225]);
///
/// let grad = device.floats(&[1, 3], &[1.0, 0.0, 0.0]);
/// let pieces = Some(&picks.pieces);
/// let grads = norm::backward(launcher, &picks.values, pieces, inputs, &grad, &spec, [true; 2])?;
/// // Only the pieces that won get a gradient.
/// assert_eq!(device.read(&grads.x.unwrap()), [0.204, 0.0, 0.0, -0.408, 0.204, 0.0]);
/// let [_bias_grad, gamma_grad, _beta_grad] = grads.parameters.unwrap();
/// assert_eq!(device.read(&gamma_grad), [-1.225, 0.0, 0.0]);
/// # Ok(()) });
/// ```
pub fn backward(
    launcher: &Launcher,
    values: &TensorHandle,
    pieces: Option<&TensorHandle>,
    inputs: NormInputs,
    grad: &TensorHandle,
    spec: &NormSpec,
    wanted: [bool; 2],
) -> Result<NormGrads, KernelError> {
    let count = spec.activation.pieces();
    check::float("grad", grad)?;
    check::like("values", values, grad)?;
    let wide = maxout::input_shape(grad.shape(), count)?;
    let shape = spec.output_shape(&wide)?;
    inputs.check(grad, shape[1], spec)?;
    match pieces {
        Some(pieces) => {
            check::shape("pieces", pieces, &shape)?;
            check::index_type(pieces.dtype, count - 1)?;
        }
        None if count > 1 => {
            return Err(KernelError::Argument(format!(
                "maxout of {count} needs `pieces`"
            )));
        }
        None => {}
    }

    let pass = Backward {
        grad,
        values,
        pieces,
        bias: Some(inputs.bias),
        gamma: inputs.gamma,
        has_beta: true,
        seed: inputs.seed,
        bypass: None,
        steps: spec.steps(),
        tuning: &FUSED,
    };
    let (x, parameters) = pass.run(launcher, &wide, wanted)?;
    Ok(NormGrads {
        x,
        parameters: parameters.try_into().ok(),
    })
}

/// The inputs of the backward kernel, once they have been checked.
pub(super) struct Backward<'a> {
    pub grad: &'a TensorHandle,
    pub values: &'a TensorHandle,
    pub pieces: Option<&'a TensorHandle>,
    pub bias: Option<&'a TensorHandle>,
    pub gamma: &'a TensorHandle,
    pub has_beta: bool,
    pub seed: Option<&'a TensorHandle>,
    /// A gradient that reaches `x` round the norm, and is added to the norm's own.
    pub bypass: Option<&'a TensorHandle>,
    pub steps: Steps,
    pub tuning: &'a Tuning,
}

impl<'a> Backward<'a> {
    /// The gradient of `x`, which has `x_shape`, and those of the parameters that are present among
    /// the bias, gamma and beta, as `wanted`.
    pub fn run(
        &self,
        launcher: &Launcher,
        x_shape: &[usize],
        wanted: [bool; 2],
    ) -> Result<(Option<TensorHandle>, Vec<TensorHandle>), KernelError> {
        let (dtype, [rows, columns]) = (self.grad.dtype, as_matrix(self.grad.shape()));
        let mut layout = RowLayout::new(launcher, dtype, columns, &self.steps, self.tuning);
        let mut load = BACKWARD_LOAD;
        if layout.loads_ahead {
            layout.groups.units = AHEAD_UNITS.clamp(layout.groups.size, layout.groups.units);
            load = AHEAD_LOAD;
        }
        let filling = launcher.multiprocessors() * load.div_ceil(layout.groups.units);
        let lens = [
            self.bias.map(|bias| bias.shape()[0]),
            Some(columns),
            self.has_beta.then_some(columns),
        ];
        let lens = lens.into_iter().flatten();
        let (sums, wide) = (lens.clone().sum::<usize>(), accumulator(dtype));
        let cubes = match columns {
            0 => 0,
            _ => {
                // Each cube leaves its own sums, and all of those share one buffer.
                let fitting = (launcher.buffer_bytes() / (sums * wide.size())).max(1);
                rows.div_ceil(layout.groups.count())
                    .min(filling.min(fitting))
            }
        };

        let new = |shape: &[usize], dtype| Output::row_major(launcher, shape, dtype, layout.width);
        let of_x = wanted[0].then(|| new(x_shape, dtype));
        let partials = wanted[1].then(|| new(&[cubes, sums, 1], wide));
        let launch = |of_x, partials| self.launch(launcher, layout, cubes, of_x, partials);
        if self.inputs().count() + wanted.len() > launcher.bindings() {
            launch(of_x.as_ref(), None)?;
            launch(None, partials.as_ref())?;
        } else {
            launch(of_x.as_ref(), partials.as_ref())?;
        }

        let mut parameters = Vec::new();
        if let Some(partials) = partials {
            parameters
                .extend(lens.map(|len| Output::row_major(launcher, &[len], self.gamma.dtype, 1)));
            sum_partials(launcher, &partials.finish(), &Vec::from_iter(&parameters))?;
        }
        let parameters = parameters.into_iter().map(Output::finish).collect();
        Ok((of_x.map(Output::finish), parameters))
    }

    fn launch(
        &self,
        launcher: &Launcher,
        layout: RowLayout,
        cubes: usize,
        of_x: Option<&Output>,
        partials: Option<&Output>,
    ) -> Result<(), KernelError> {
        if cubes == 0 || of_x.or(partials).is_none() {
            return Ok(());
        }
        let (dtype, shape) = (self.grad.dtype, as_matrix(self.grad.shape()));
        let (groups, width) = (layout.groups, layout.width);
        let mut tensors = Vec::from_iter(self.inputs());
        tensors.extend(
            of_x.into_iter()
                .chain(partials)
                .map(|output| &output.tensor),
        );
        let grid = launcher.grid(cubes, groups.units, tensors)?;
        let index = self
            .pieces
            .map_or(u32::elem_type_native(), |pieces| pieces.dtype);
        let dropout = |seed| Dropout::arg(seed, self.steps.dropout, dtype);
        // SAFETY: `Strided` and `Target` keep every access within its tensor; a piece is only ever
        // compared, so a wrong one cannot stray.
        unsafe {
            norm_backward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::row_major(self.grad, width),
                Strided::row_major(self.values, width),
                self.pieces
                    .map(|pieces| Strided::row_major(pieces, width)),
                self.bias.map(|bias| Strided::row_major(bias, width)),
                Strided::row_major(self.gamma, width),
                self.seed.map(dropout),
                self.bypass
                    .map(|bypass| Strided::row_major(bypass, width)),
                of_x.map(Output::arg),
                partials.map(Output::arg),
                layout.arg(shape, &self.steps, dtype),
                shape[0].div_ceil(groups.count()),
                cubes,
                Summed {
                    bias_pieces: self.bias.map_or(0, |_| layout.pieces),
                    beta: self.has_beta,
                },
                [dtype, self.gamma.dtype, accumulator(dtype), index],
            );
        }
        Ok(())
    }

    fn inputs(&self) -> impl Iterator<Item = &'a TensorHandle> + use<'a> {
        let optional = [self.pieces, self.bias, self.seed, self.bypass];
        [self.grad, self.values, self.gamma]
            .into_iter()
            .chain(optional.into_iter().flatten())
    }
}

/// The biases of the pieces `chosen` for one vector of the result.
#[cube]
fn chosen_biases<P: Float, A: Float, N: Size>(
    bias: &Optional<Strided<P, N>>,
    chosen: Vector<u32, N>,
    vector: usize,
    #[comptime] pieces: usize,
) -> Vector<A, N> {
    if comptime!(pieces == 1) {
        read_or::<P, A, N>(bias, vector, A::new(-0.0f32))
    } else {
        let bias = bias.unwrap();
        let mut biases = Array::<A>::new(N::value());
        #[unroll]
        for lane in 0..N::value() {
            let piece = chosen.extract(lane) as usize;
            biases[lane] =
                A::cast_from(bias.element((vector * N::value() + lane) * pieces + piece));
        }
        packed::<A, N>(&biases)
    }
}

/// Vector number `part` of the pieces that one vector of the result came from: `adjoint` at those
/// `chosen`, and zeros elsewhere.
#[cube]
fn spread<A: Float, N: Size>(
    adjoint: Vector<A, N>,
    chosen: Vector<u32, N>,
    part: usize,
    #[comptime] pieces: usize,
) -> Vector<A, N> {
    let mut spread = adjoint;
    if comptime!(pieces > 1) {
        #[unroll]
        for lane in 0..N::value() {
            let at = part * N::value() + lane;
            let mut value = A::new(0.0f32);
            #[unroll]
            for group in 0..N::value() {
                let won = (at / pieces == group) & (chosen.extract(group) as usize == at % pieces);
                value = select(won, adjoint.extract(group), value);
            }
            spread.insert(lane, value);
        }
    }
    spread
}

/// This unit's share of a row's inputs, as they lie in memory.
#[derive(CubeType)]
struct Loaded<E: Float, N: Size> {
    grads: Array<Vector<E, N>>,
    values: Array<Vector<E, N>>,
    pieces: Array<Vector<u32, N>>,
    bypassing: Array<Vector<E, N>>,
}

#[cube]
impl<E: Float, N: Size> Loaded<E, N> {
    fn new(#[comptime] items: usize) -> Loaded<E, N> {
        Loaded::<E, N> {
            grads: Array::new(items),
            values: Array::new(items),
            pieces: Array::new(items),
            bypassing: Array::new(items),
        }
    }

    fn load<I: Int>(
        &mut self,
        grad: &Strided<E, N>,
        picked: &Strided<E, N>,
        picked_pieces: &Optional<Strided<I, N>>,
        bypass: &Optional<Strided<E, N>>,
        rows: &Rows,
        block: usize,
    ) {
        let unroll = comptime!(rows.layout.unrolls_items);
        #[unroll(unroll)]
        for item in 0..comptime!(rows.layout.items) {
            let index = rows.index(rows.row(block), item);
            self.grads[item] = grad.vector(index);
            self.values[item] = picked.vector(index);
            self.pieces[item] = read_or::<I, u32, N>(picked_pieces, index, 0u32);
            self.bypassing[item] = read_or::<E, E, N>(bypass, index, E::new(-0.0f32));
        }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn norm_backward<E: Float, P: Float, A: Float, I: Int, N: Size>(
    grad: &Strided<E, N>,
    picked: &Strided<E, N>,
    picked_pieces: &Optional<Strided<I, N>>,
    bias: &Optional<Strided<P, N>>,
    gamma: &Strided<P, N>,
    dropout: &Optional<Dropout>,
    bypass: &Optional<Strided<E, N>>,
    of_x: &mut Optional<Target<E, N>>,
    partials: &mut Optional<Target<A, N>>,
    rows: &Rows,
    blocks: usize,
    cubes: usize,
    #[comptime] summed: Summed,
    #[define(E, P, A, I)] _types: [ElemType; 4],
) {
    let layout = comptime!(rows.layout);
    let (items, pieces) = (comptime!(layout.items), comptime!(layout.pieces));
    let (unroll, unroll_pieces) = (
        comptime!(layout.unrolls_items),
        comptime!(layout.unrolls_pieces()),
    );
    let mut sums = ParameterSums::<A, N>::new(layout, summed);

    let mut block = select(CUBE_POS < cubes, CUBE_POS, blocks);
    let mut loaded = Loaded::<E, N>::new(items);
    if comptime!(layout.loads_ahead) {
        loaded.load::<I>(grad, picked, picked_pieces, bypass, rows, block);
    }
    while block < blocks {
        if comptime!(!layout.loads_ahead) {
            loaded.load::<I>(grad, picked, picked_pieces, bypass, rows, block);
        }
        let row = rows.row(block);
        let mut values = Array::<Vector<A, N>>::new(items);
        let mut slopes = Array::<Vector<A, N>>::new(items);
        let mut adjoints = Array::<Vector<A, N>>::new(items);
        let mut chosen = Array::<Vector<u32, N>>::new(items);
        let mut bypassing = Array::<Vector<E, N>>::new(items);
        #[unroll(unroll)]
        for item in 0..items {
            let vector = rows.vector(item);
            let incoming = Vector::<A, N>::cast_from(loaded.grads[item]);
            adjoints[item] = dropped::<A, N>(incoming, dropout, row, vector);
            chosen[item] = loaded.pieces[item];
            bypassing[item] = loaded.bypassing[item];
            let biases = chosen_biases::<P, A, N>(bias, chosen[item], vector, pieces);
            let (value, slope) =
                rows.activate::<A, N>(Vector::cast_from(loaded.values[item]) + biases);
            values[item] = value;
            slopes[item] = slope;
        }
        if comptime!(layout.loads_ahead) {
            loaded.load::<I>(grad, picked, picked_pieces, bypass, rows, block + cubes);
        }
        let mut scaled = Array::<Vector<A, N>>::new(items);
        #[unroll(unroll)]
        for item in 0..items {
            let scale = Vector::<A, N>::cast_from(gamma.vector(rows.vector(item)));
            scaled[item] = rows.within::<A, N>(item, adjoints[item] * scale);
        }
        let moments = Moments::<A>::of::<N>(&mut values, &scaled, rows);
        let (factor, mean, along) = (
            Vector::<A, N>::new(moments.factor),
            Vector::<A, N>::new(moments.mean),
            Vector::<A, N>::new(moments.along),
        );
        #[unroll(unroll)]
        for item in 0..items {
            // Centring takes the mean out of the gradient, and scaling its part along the row itself.
            let standard = values[item] * factor;
            let adjoint = (scaled[item] - mean - standard * along) * factor * slopes[item];
            if rows.exists(row, item) {
                sums.add_to_norm(item, adjoints[item] * standard, adjoints[item]);
                #[unroll(unroll_pieces)]
                for part in 0..pieces {
                    let of_part = spread::<A, N>(adjoint, chosen[item], part, pieces);
                    sums.add_to_bias(item, part, of_part);
                    #[comptime]
                    if let Optional::Some(of_x) = of_x {
                        of_x.write(
                            rows.index(row, item) * pieces + part,
                            Vector::cast_from(of_part + Vector::cast_from(bypassing[item])),
                        );
                    }
                }
            }
        }
        block += cubes;
    }
    #[comptime]
    if let Optional::Some(partials) = partials {
        sums.write(partials, rows);
    }
}
