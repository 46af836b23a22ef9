//! The backward pass. A cube takes many rows, and leaves its share of the parameters' gradients for
//! [`sum_partials`] to finish in a fixed order.

use cubecl::prelude::*;

use super::dropout::{Dropout, dropped};
use super::policy::CUBES_PER_MULTIPROCESSOR;
use super::row::{RowLayout, Rows, packed};
use super::spec::{NormInputs, NormSpec};
use super::sums::ParameterSums;
use crate::launch::{
    KernelError, Launcher, Output, Strided, Target, TensorHandle, accumulator, check, read_or,
};
use crate::primitives::activation::maxout;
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

    let (dtype, layout) = (
        grad.dtype,
        RowLayout::new(launcher, grad.dtype, shape[1], spec),
    );
    let (groups, width) = (layout.groups, layout.width);
    let blocks = if shape[1] == 0 {
        0
    } else {
        shape[0].div_ceil(groups.count())
    };
    let cubes = blocks.min(CUBES_PER_MULTIPROCESSOR * launcher.multiprocessors());
    let of_x = wanted[0].then(|| Output::row_major(launcher, &wide, dtype, width));
    let partials = wanted[1].then(|| {
        Output::row_major(
            launcher,
            &[cubes, wide[1] + 2 * shape[1], 1],
            accumulator(dtype),
            width,
        )
    });
    if cubes > 0 {
        let outputs = of_x.iter().chain(&partials).map(|output| &output.tensor);
        let tensors = [values, grad, inputs.bias, inputs.gamma]
            .into_iter()
            .chain(pieces);
        let grid = launcher.grid(cubes, groups.units, tensors.chain(outputs))?;
        let index = pieces.map_or(u32::elem_type_native(), |pieces| pieces.dtype);
        // SAFETY: `Strided` and `Target` keep every access within its tensor; a piece is only ever
        // compared, so a wrong one cannot stray.
        unsafe {
            norm_backward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::row_major(grad, width),
                Strided::row_major(values, width),
                pieces
                    .map(|pieces| Strided::row_major(pieces, width))
                    .into(),
                Strided::row_major(inputs.bias, width),
                Strided::row_major(inputs.gamma, width),
                inputs
                    .seed
                    .map(|seed| Dropout::arg(seed, spec.dropout, dtype))
                    .into(),
                of_x.as_ref().map(Output::arg).into(),
                partials.as_ref().map(Output::arg).into(),
                layout.arg(shape, spec, dtype),
                blocks,
                cubes,
                [dtype, accumulator(dtype), index],
            );
        }
    }
    let parameters = partials.map(|partials| {
        let outputs =
            [wide[1], shape[1], shape[1]].map(|len| Output::row_major(launcher, &[len], dtype, 1));
        sum_partials(launcher, &partials.finish(), &outputs.each_ref())
            .map(|()| outputs.map(Output::finish))
    });
    Ok(NormGrads {
        x: of_x.map(Output::finish),
        parameters: parameters.transpose()?,
    })
}

/// The biases of the pieces `chosen` for one vector of the result.
#[cube]
fn chosen_biases<E: Float, A: Float, N: Size>(
    bias: &Strided<E, N>,
    chosen: Vector<u32, N>,
    vector: usize,
    #[comptime] pieces: usize,
) -> Vector<A, N> {
    let mut biases = Array::<A>::new(N::value());
    #[unroll]
    for lane in 0..N::value() {
        let piece = chosen.extract(lane) as usize;
        biases[lane] = A::cast_from(bias.element((vector * N::value() + lane) * pieces + piece));
    }
    packed::<A, N>(&biases)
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
    let mut spread = Vector::<A, N>::empty();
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
    spread
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn norm_backward<E: Float, A: Float, I: Int, N: Size>(
    grad: &Strided<E, N>,
    picked: &Strided<E, N>,
    picked_pieces: &ComptimeOption<Strided<I, N>>,
    bias: &Strided<E, N>,
    gamma: &Strided<E, N>,
    dropout: &ComptimeOption<Dropout>,
    of_x: &mut ComptimeOption<Target<E, N>>,
    partials: &mut ComptimeOption<Target<A, N>>,
    rows: &Rows,
    blocks: usize,
    cubes: usize,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let layout = comptime!(rows.layout);
    let (items, pieces) = (
        comptime!(layout.items),
        comptime!(layout.activation.pieces()),
    );
    let (unroll, unroll_pieces) = (
        comptime!(layout.unrolls_items()),
        comptime!(layout.unrolls_pieces()),
    );
    let zeros = Vector::<A, N>::new(A::new(0.0f32));
    let mut sums = ParameterSums::<A, N>::new(layout);

    let mut block = select(CUBE_POS < cubes, CUBE_POS, blocks);
    while block < blocks {
        let row = rows.row(block);
        let mut values = Array::<Vector<A, N>>::new(items);
        let mut slopes = Array::<Vector<A, N>>::new(items);
        let mut adjoints = Array::<Vector<A, N>>::new(items);
        let mut chosen = Array::<Vector<u32, N>>::new(items);
        #[unroll(unroll)]
        for item in 0..items {
            let (index, vector) = (rows.index(row, item), rows.vector(item));
            let incoming = Vector::<A, N>::cast_from(grad.vector(index));
            adjoints[item] = dropped::<A, N>(incoming, dropout, row, vector);
            chosen[item] = read_or::<I, u32, N>(picked_pieces, index, 0u32);
            let biases = chosen_biases::<E, A, N>(bias, chosen[item], vector, pieces);
            let (value, slope) =
                rows.activate::<A, N>(Vector::cast_from(picked.vector(index)) + biases);
            values[item] = value;
            slopes[item] = slope;
        }
        let factor = rows.standardise::<A, N>(&mut values);

        let mut total = zeros;
        let mut moment = zeros;
        #[unroll(unroll)]
        for item in 0..items {
            if rows.exists(row, item) {
                sums.add_to_norm(item, adjoints[item] * values[item], adjoints[item]);
            }
            let scale = Vector::<A, N>::cast_from(gamma.vector(rows.vector(item)));
            adjoints[item] = rows.within::<A, N>(item, adjoints[item] * scale);
            total += adjoints[item];
            moment += adjoints[item] * values[item];
        }
        // Standardising takes out of the gradient its mean, and its part along the row itself.
        let (mean, along) = (rows.mean::<A, N>(total), rows.mean::<A, N>(moment));
        #[unroll(unroll)]
        for item in 0..items {
            let adjoint = (adjoints[item] - mean - values[item] * along) * factor * slopes[item];
            if rows.exists(row, item) {
                #[unroll(unroll_pieces)]
                for part in 0..pieces {
                    let of_part = spread::<A, N>(adjoint, chosen[item], part, pieces);
                    sums.add_to_bias(item, part, of_part);
                    #[comptime]
                    if let ComptimeOption::Some(of_x) = of_x {
                        of_x.write(
                            rows.index(row, item) * pieces + part,
                            Vector::cast_from(of_part),
                        );
                    }
                }
            }
        }
        block += cubes;
    }
    #[comptime]
    if let ComptimeOption::Some(partials) = partials {
        sums.write(partials, rows);
    }
}
