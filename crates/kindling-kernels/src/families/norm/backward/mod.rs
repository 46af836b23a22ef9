//! The backward pass. A cube takes many rows, and leaves its share of the parameters' gradients for
//! [`sum_partials`] to finish in a fixed order.

mod inputs;
mod kernel;
mod pieces;
mod sums;

use cubecl::prelude::*;

use self::inputs::InputsLaunch;
use self::kernel::norm_backward;
use self::sums::Summed;
use super::policy::{
    BACKWARD_LOAD, BACKWARD_UNITS, FEWEST_LANES, FUSED, MOST_SUM_BYTES, Tuning, registers,
};
use super::row::{RowLayout, as_matrix};
use super::spec::{NormInputs, NormSpec, Steps};
use crate::launch::{
    KernelError, Launcher, Output, Strided, TensorHandle, TripCount, accumulator, check,
};
use crate::primitives::activation::maxout;
use crate::primitives::dropout::Dropout;
use crate::primitives::reduce::sum_partials;
use crate::primitives::tile::limits_registers;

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
        let layout = self.layout(launcher, columns);
        let resident = self.resident_cubes(launcher, layout);
        let filling = launcher.multiprocessors()
            * resident.unwrap_or(BACKWARD_LOAD.div_ceil(layout.groups.units));
        let lens = [
            self.bias.map(|bias| bias.shape()[0]),
            Some(columns),
            self.has_beta.then_some(columns),
        ];
        let lens = lens.into_iter().flatten();
        let (sums, wide) = (lens.clone().sum::<usize>(), accumulator(dtype));
        // Each cube leaves its own sums, or each of its groups does, and all share one buffer.
        let leavers = match self.summed(layout).spills {
            true => layout.groups.count(),
            false => 1,
        };
        let cubes = match columns {
            0 => 0,
            _ => {
                let fitting = (launcher.buffer_bytes() / (leavers * sums * wide.size())).max(1);
                rows.div_ceil(layout.groups.count())
                    .min(filling.min(fitting))
            }
        };

        let new = |shape: &[usize], dtype| Output::row_major(launcher, shape, dtype, layout.width);
        let of_x = wanted[0].then(|| new(x_shape, dtype));
        let partials = wanted[1].then(|| new(&[cubes * leavers, sums, 1], wide));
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

    fn layout(&self, launcher: &Launcher, columns: usize) -> RowLayout {
        let of = |tuning| RowLayout::new(launcher, self.grad.dtype, columns, &self.steps, tuning);
        let halved = Tuning {
            widest_vector: self.tuning.widest_vector / 2,
            ..*self.tuning
        };
        // A row's last vectors leave some units idle, and narrower ones can leave fewer.
        let (wide, narrow) = (of(self.tuning), of(&halved));
        let saves = narrow.width >= FEWEST_LANES
            && narrow.groups == wide.groups
            && narrow.unrolls_items
            && narrow.elements() < wide.elements();
        let mut layout = if saves { narrow } else { wide };
        layout.groups.units = BACKWARD_UNITS.clamp(layout.groups.size, layout.groups.units);
        layout
    }

    /// The cubes that a multiprocessor has registers for, if the kernel can be held to that. One
    /// wave of them then takes all the rows.
    fn resident_cubes(&self, launcher: &Launcher, layout: RowLayout) -> Option<usize> {
        let (dtype, properties) = (self.grad.dtype, launcher.client().properties());
        let loaded = 2 * (2 + usize::from(self.bypass.is_some())) * dtype.size();
        let activation = match (self.steps.pointwise, self.pieces) {
            (Some(_), _) => registers::CURVE_BYTES,
            (None, Some(_)) => registers::PIECE_BYTES,
            (None, None) => 0,
        };
        let sums = self.summed(layout).slots() * accumulator(dtype).size();
        let bytes = layout.elements() * (registers::WORKING_BYTES + loaded + activation + sums);
        let of_unit = registers::OF_UNIT + bytes / size_of::<u32>();
        let of_cube = of_unit.next_multiple_of(registers::GRANULE) * layout.groups.units;
        let is_held = layout.unrolls_items && layout.unrolls_pieces();
        (is_held && limits_registers(properties, accumulator(dtype)))
            .then(|| (registers::OF_MULTIPROCESSOR / of_cube).max(1))
    }

    fn summed(&self, layout: RowLayout) -> Summed {
        let held = Summed {
            bias_pieces: self.bias.map_or(0, |_| layout.pieces),
            beta: self.has_beta,
            spills: false,
        };
        let bytes = layout.elements() * held.slots() * accumulator(self.grad.dtype).size();
        Summed {
            spills: bytes > MOST_SUM_BYTES,
            ..held
        }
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
        let (groups, width, summed) = (layout.groups, layout.width, self.summed(layout));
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
                InputsLaunch::new(
                    Strided::row_major(self.grad, width),
                    Strided::row_major(self.values, width),
                    self.pieces.map(|pieces| Strided::row_major(pieces, width)),
                    self.bias.map(|bias| Strided::row_major(bias, width)),
                    Strided::row_major(self.gamma, width),
                    self.seed.map(dropout),
                    self.bypass.map(|bypass| Strided::row_major(bypass, width)),
                ),
                of_x.map(Output::arg),
                partials.map(Output::arg),
                layout.arg(shape, &self.steps, dtype),
                TripCount::arg(layout.items * summed.slots()),
                shape[0].div_ceil(groups.count()),
                cubes,
                summed,
                self.resident_cubes(launcher, layout),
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
