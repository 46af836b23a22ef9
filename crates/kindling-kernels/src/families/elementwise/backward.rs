//! The backward pass: every gradient from one read of the operands.
//!
//! Tensors are walked as `[rows, channels, inner]`, where a broadcast operand has one entry for each
//! channel. A unit walks down one column of vectors. It writes the full-sized gradients as it goes,
//! and leaves its sums for a second kernel to finish in a fixed order.

use cubecl::prelude::*;

use super::formula::{DeviceFormula, Formula, expand};
use super::micro_tiles::Crossing;
use super::ops::BinaryOp;
use super::policy::LOADS;
use super::sums::{Group, Partials};
use super::tiled;
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Order, Output, Strided, Target, TensorHandle,
    accumulator, buffer, check, read_or, write_any,
};

/// The gradients of `x`, `y` and `z`, given the gradient of the formula's result.
///
/// To ask for an operand's gradient, put that operand's shape in `wanted`. The gradient of a
/// broadcast operand is summed over the dims that it was repeated along.
///
/// `operands` are `x` and `y`. Either may be `None` if [`Formula::backward_reads`] says that it is
/// not read. `y` is also `None` if the forward pass used the formula's constant.
///
/// ```
/// # use kindling_kernels::elementwise::{self, BinaryOp, Formula};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// // The forward pass was `x * scale`, with one scale for each column.
/// let x = device.floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]);
/// let scale = device.floats(&[2], &[10.0, 100.0]);
/// let mut formula = Formula::new(BinaryOp::Mul);
/// formula.dim = 1;
///
/// let grad = device.floats(&[2, 2], &[1.0; 4]);
/// let wanted = [Some(&x.shape()[..]), Some(&scale.shape()[..]), None];
/// let [x_grad, scale_grad, _] =
///     elementwise::backward(launcher, &formula, [Some(&x), Some(&scale)], wanted, grad)?;
/// assert_eq!(device.read(&x_grad.unwrap()), [10.0, 100.0, 10.0, 100.0]);
/// assert_eq!(device.read(&scale_grad.unwrap()), [4.0, 6.0]);
/// # Ok(()) });
/// ```
pub fn backward(
    launcher: &Launcher,
    formula: &Formula,
    operands: [Option<&TensorHandle>; 2],
    wanted: [Option<&[usize]>; 3],
    grad: TensorHandle,
) -> Result<[Option<TensorHandle>; 3], KernelError> {
    check::float("grad", &grad)?;
    formula.check_supported(launcher, grad.dtype)?;
    let shape = grad.shape().to_vec();
    let operand_type = formula.operand_type(grad.dtype);
    let types = [grad.dtype, operand_type, operand_type];
    let viewed = |argument, number: usize, dim| {
        let view = |operand: &TensorHandle| {
            check::dtype(argument, operand, types[number])?;
            expand(argument, operand.clone(), dim, &shape)
        };
        operands[number].map(view).transpose()
    };
    let (x, y) = (viewed("x", 0, 0)?, viewed("y", 1, formula.dim)?);
    let lined_up: [_; 3] = std::array::from_fn(|operand| {
        wanted[operand].map(|own| {
            if operand == 0 {
                own.to_vec()
            } else {
                formula.lined_up(own, shape.len())
            }
        })
    });
    for (own, lined_up) in wanted.iter().flatten().zip(lined_up.iter().flatten()) {
        let fits = |(own, full): (&usize, &usize)| own == full || *own == 1;
        let whole = lined_up.len() == shape.len()
            && lined_up.iter().product::<usize>() == own.iter().product::<usize>();
        if !whole || !lined_up.iter().zip(&shape).all(fits) {
            return Err(check::wrong_shape(
                "wanted",
                own,
                format!("one that broadcasts to {shape:?}"),
            ));
        }
    }

    let x_is_full = operands[0].is_some_and(|x| x.shape()[..] == shape[..]);
    let memory = Order::of_memory(x.as_ref().filter(|_| x_is_full).unwrap_or(&grad));
    let mut pass = Pass {
        launcher,
        formula,
        operands: [x, y],
        grad,
        memory,
        grads: [None, None, None],
    };
    // Only sums are written in another type than the result's, so such an operand is always summed.
    let full = [0, 1]
        .map(|operand| lined_up[operand].as_ref() == Some(&shape) && types[operand] == types[0]);
    // `x` and `y` can differ in shape or type, and then take a pass each.
    let mut groups: Vec<Group> = Vec::new();
    for (operand, (own, dtype)) in lined_up.iter().zip(types).enumerate() {
        let Some(shape) = own.as_deref().filter(|_| full.get(operand) != Some(&true)) else {
            continue;
        };
        let alike = |group: &&mut Group| (group.shape, group.dtype) == (shape, dtype);
        match groups.iter_mut().find(alike) {
            Some(group) => group.summed[operand] = true,
            None => groups.push(Group {
                shape,
                dtype,
                summed: std::array::from_fn(|other| other == operand),
            }),
        }
    }
    let last = groups.pop();
    for group in groups {
        pass.launch(Some(group), [false; 2])?;
    }
    pass.launch(last, full)?;

    // Drop the dims that lining up added.
    Ok(std::array::from_fn(|operand| {
        let (grad, own) = (pass.grads[operand].take()?, wanted[operand]?);
        let first = if operand == 0 { 0 } else { formula.dim };
        let strides = grad.strides()[first..first + own.len()].to_vec();
        Some(TensorHandle::new(
            grad.handle,
            own.to_vec(),
            strides,
            grad.dtype,
        ))
    }))
}

struct Pass<'a> {
    launcher: &'a Launcher<'a>,
    formula: &'a Formula,
    operands: [Option<TensorHandle>; 2],
    grad: TensorHandle,
    memory: Order,
    grads: [Option<TensorHandle>; 3],
}

impl Pass<'_> {
    /// Finds the gradients of the `full` operands, and of those in `group`, which share its shape.
    /// It may overwrite `grad` for a full one, so those must come last.
    fn launch(&mut self, group: Option<Group>, full: [bool; 2]) -> Result<(), KernelError> {
        let (launcher, grad) = (self.launcher, &self.grad);
        let partials = group.map(|group| Partials::new(launcher, grad, &self.memory, group));
        let operands = self.operands.each_ref().map(Option::as_ref);
        let crossing = (operands.into_iter().flatten().chain([grad]))
            .filter(|_| partials.is_none())
            .find_map(|input| Crossing::find(launcher, &self.memory, input));
        let (order, width) = match (&partials, &crossing) {
            (Some(partials), _) => (&partials.order, partials.width),
            (_, Some(crossing)) => (&crossing.order, crossing.width),
            _ => {
                let inputs = 1 + self.operands.iter().flatten().count();
                let len = grad.shape().num_elements();
                let width = launcher.vector_width_binding(grad.dtype, len, inputs, full.len());
                (&self.memory, width)
            }
        };
        // A sum's operands share one gradient, which with no second stage is the incoming one.
        let adds = self.formula.op == BinaryOp::Add;
        let unchanged = adds && self.formula.then.is_none();
        let twins = adds && full == [true; 2];
        let given = full.map(|full| (full && unchanged).then(|| grad.clone()));
        let full = full.map(|full| full && !unchanged);
        let of_x = full[0].then(|| Output::reusing(launcher, grad, order, width));
        let of_y = (full[1] && !twins)
            .then(|| Output::new(launcher, grad.shape(), order, grad.dtype, width));

        let vectors = grad.shape().num_elements().div_ceil(width);
        if let Some(crossing) = crossing.as_ref().filter(|_| full.contains(&true)) {
            let outputs = [of_x.as_ref(), of_y.as_ref()];
            tiled::backward(launcher, self.formula, grad, operands, outputs, crossing)?;
        } else if vectors > 0 && (partials.is_some() || full.contains(&true)) {
            let (columns, splits) = partials
                .as_ref()
                .map_or((vectors, 1), |p| (p.columns, p.splits));
            let tensors = self
                .operands
                .iter()
                .flatten()
                .chain([grad])
                .chain(partials.as_ref().map(|p| &p.values));
            let grid = launcher.grid(
                (columns * splits).div_ceil(launcher.units()),
                launcher.units(),
                tensors,
            )?;
            let sums = |p: &Partials| SumsLaunch::new(buffer(&p.values), p.columns, p.summed);
            // SAFETY: `Strided` and `Target` keep every access within its tensor, and `partials`
            // has a place for each unit's sums.
            unsafe {
                elementwise_gradient::launch_unchecked(
                    launcher.client(),
                    grid.count,
                    grid.dim,
                    grid.address,
                    width,
                    partials.as_ref().map_or(1, |p| p.lanes),
                    Strided::arg(grad, order, width),
                    self.operands[0]
                        .as_ref()
                        .map(|x| Strided::arg(x, order, width)),
                    self.operands[1]
                        .as_ref()
                        .map(|y| Strided::arg(y, order, width)),
                    of_x.as_ref().map(Output::arg),
                    of_y.as_ref().map(Output::arg),
                    partials.as_ref().map(sums),
                    self.formula.arg(grad.dtype),
                    columns * splits,
                    vectors,
                    group.is_some_and(|group| group.summed[1]),
                    if partials.is_some() {
                        LOADS[usize::from(grad.dtype.size() == 2)]
                    } else {
                        1
                    },
                    [
                        grad.dtype,
                        self.formula.operand_type(grad.dtype),
                        accumulator(grad.dtype),
                    ],
                );
            }
        }

        let summed =
            partials.map_or(Ok([None, None, None]), |partials| partials.finish(launcher))?;
        let [given_x, given_y] = given;
        let of_x = of_x.map(Output::finish).or(given_x);
        let of_y = of_y.map(Output::finish).or(given_y);
        let full = [of_x.clone(), if twins { of_x } else { of_y }, None];
        for ((place, full), summed) in self.grads.iter_mut().zip(full).zip(summed) {
            *place = place.take().or(full).or(summed);
        }
        Ok(())
    }
}

#[derive(CubeType, CubeLaunch)]
struct Sums<A: Float, L: Size> {
    values: Box<[Vector<A, L>]>,
    columns: usize,
    #[cube(comptime)]
    summed: [bool; 3],
}

#[cube]
impl<A: Float, L: Size> Sums<A, L> {
    /// Stores those of a unit's `totals` that are wanted, each folded to `L` lanes.
    fn store<N: Size>(&mut self, unit: usize, totals: &Array<Vector<A, N>>) {
        let operands = comptime!(self.summed.iter().filter(|&&summed| summed).count());
        let mut place = unit / self.columns * operands * self.columns + unit % self.columns;
        #[unroll]
        for operand in 0..3usize {
            if comptime!(self.summed[operand]) {
                let mut kept = Vector::<A, L>::new(A::new(0.0f32));
                #[unroll]
                for lane in 0..N::value() {
                    let (lanes, total) = (L::value(), totals[operand].extract(lane));
                    let into = comptime!(lane % lanes);
                    kept.insert(into, kept.extract(into) + total);
                }
                self.values[place] = kept;
                place += self.columns;
            }
        }
    }
}

/// `units` is a multiple of the vectors in a row, so each unit stays in its column.
#[cube(launch_unchecked, address_type = "dynamic")]
fn elementwise_gradient<E: Float, P: Float, A: Float, N: Size, L: Size>(
    grad: &Strided<E, N>,
    x: &Optional<Strided<E, N>>,
    y: &Optional<Strided<P, N>>,
    of_x: &mut Optional<Target<E, N>>,
    of_y: &mut Optional<Target<E, N>>,
    sums: &mut Optional<Sums<A, L>>,
    formula: &DeviceFormula,
    units: usize,
    vectors: usize,
    #[comptime] y_is_summed: bool,
    #[comptime] loads: usize,
    #[define(E, P, A)] _types: [ElemType; 3],
) {
    let zeros = Vector::<A, N>::new(A::new(0.0f32));
    let unit = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if unit >= units {
        terminate!();
    }
    let mut totals = Array::<Vector<A, N>>::new(3usize);
    #[unroll]
    for operand in 0..3usize {
        totals[operand] = zeros;
    }

    // A summed `y` is the same all down a column.
    let fixed_y = read_or::<P, A, N>(y, unit, formula.constant::<A>());
    let mut index = unit;
    while index < vectors {
        let mut grads = Array::<Vector<E, N>>::new(loads);
        let mut xs = Array::<Vector<A, N>>::new(loads);
        let mut ys = Array::<Vector<A, N>>::new(loads);
        #[unroll]
        for load in 0..loads {
            grads[load] = grad.vector(index + load * units);
            xs[load] = read_or::<E, A, N>(x, index + load * units, A::new(0.0f32));
            ys[load] = if y_is_summed {
                fixed_y
            } else {
                read_or::<P, A, N>(y, index + load * units, formula.constant::<A>())
            };
        }
        #[unroll]
        for load in 0..loads {
            let adjoint = select(
                index < vectors,
                Vector::<A, N>::cast_from(grads[load]),
                zeros,
            );
            let (to_x, to_y) = formula.gradients::<A, N>(xs[load], ys[load], adjoint);
            write_any::<E, A, N>(of_x, index, to_x);
            write_any::<E, A, N>(of_y, index, to_y);
            totals[0] += to_x;
            totals[1] += to_y;
            totals[2] += adjoint;
            index += units;
        }
    }

    #[comptime]
    if let Optional::Some(sums) = sums {
        sums.store::<N>(unit, &totals);
    }
}
