//! What to compute, and how operands line up.

use cubecl::prelude::*;
use cubecl::zspace::{Shape, Strides};

use super::ops::{BinaryOp, OpKind};
use super::table::{Point, evaluate};
use crate::launch::{KernelError, Launcher, TensorHandle, accumulator, check};
use crate::primitives::math::times;

/// `then(op(x, y), scalar) + z`, where the second stage and `z` are optional.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Formula {
    /// The first stage.
    pub op: BinaryOp,
    /// The second stage, and its scalar.
    pub then: Option<(BinaryOp, f64)>,
    /// The number that takes the place of `y` when no tensor is given.
    pub constant: f64,
    /// The dim of `x` that the first dim of `y` and of `z` lines up with. They may have fewer dims.
    pub dim: usize,
    /// Whether `y` and `z` are parameters that stay f32 beside an f16 or bf16 `x`. Their gradients
    /// are then f32 too.
    pub f32_parameters: bool,
}

impl Formula {
    /// The formula `op(x, y)`, with no second stage. Set the fields to add more.
    ///
    /// ```
    /// # use kindling_kernels::elementwise::{self, BinaryOp, Formula};
    /// # kindling_kernels::doctest::run(|launcher, device| {
    /// // This is `max(x - 1, 0)`.
    /// let mut formula = Formula::new(BinaryOp::Sub);
    /// formula.constant = 1.0;
    /// formula.then = Some((BinaryOp::Max, 0.0));
    /// let x = device.floats(&[3], &[0.5, 1.0, 3.0]);
    /// let y = elementwise::forward(launcher, &formula, x, None, None)?;
    /// assert_eq!(device.read(&y), [0.0, 0.0, 2.0]);
    /// # Ok(()) });
    /// ```
    pub fn new(op: BinaryOp) -> Self {
        Self {
            op,
            then: None,
            constant: 0.0,
            dim: 0,
            f32_parameters: false,
        }
    }

    /// The shape of the result, for operands of these shapes.
    ///
    /// ```
    /// # use kindling_kernels::elementwise::{BinaryOp, Formula};
    /// let mut formula = Formula::new(BinaryOp::Add);
    /// assert_eq!(formula.output_shape(&[2, 1], Some(&[1, 3]))?, [2, 3]);
    /// assert!(formula.output_shape(&[2, 3], Some(&[3])).is_err());
    /// formula.dim = 1;
    /// assert_eq!(formula.output_shape(&[2, 3], Some(&[3]))?, [2, 3]);
    /// # Ok::<(), kindling_kernels::KernelError>(())
    /// ```
    pub fn output_shape(
        &self,
        x: &[usize],
        y: Option<&[usize]>,
    ) -> Result<Vec<usize>, KernelError> {
        let mut shape = x.to_vec();
        let y = y.unwrap_or_default();
        let misfit = || check::wrong_shape("y", y, format!("one that broadcasts with {x:?}"));
        let lined_up = shape
            .get_mut(self.dim..)
            .and_then(|rest| rest.get_mut(..y.len()));
        for (size, &other) in lined_up.ok_or_else(misfit)?.iter_mut().zip(y) {
            if *size == 1 {
                *size = other;
            } else if other != 1 && other != *size {
                return Err(misfit());
            }
        }
        check::elements(&shape)?;
        Ok(shape)
    }

    /// Whether the backward pass reads `x` and `y`, given which of the two want a gradient.
    ///
    /// ```
    /// # use kindling_kernels::elementwise::{BinaryOp, Formula};
    /// // The slope of `x * y` by `x` is `y`, so `x` need not be kept.
    /// assert_eq!(Formula::new(BinaryOp::Mul).backward_reads([true, false]), [false, true]);
    /// assert_eq!(Formula::new(BinaryOp::Add).backward_reads([true, true]), [false, false]);
    /// ```
    pub fn backward_reads(&self, wanted: [bool; 2]) -> [bool; 2] {
        let (first, any) = (self.op.slopes_read(), wanted[0] || wanted[1]);
        let second = self.then.is_some_and(|(then, _)| then.slopes_read()[0][0]);
        [0, 1].map(|input| {
            (any && second) || (wanted[0] && first[0][input]) || (wanted[1] && first[1][input])
        })
    }

    /// Checks that the device can compute this formula in `dtype`.
    ///
    /// On wgpu it refuses transcendental ops, such as [`BinaryOp::Pow`], in f64, because the
    /// results would be wrong.
    pub fn check_supported(&self, launcher: &Launcher, dtype: ElemType) -> Result<(), KernelError> {
        let runtime = launcher.client().name();
        let mut ops = [Some(self.op), self.then.map(|(then, _)| then)]
            .into_iter()
            .flatten();
        match ops.find(|op| op.is_transcendental()) {
            // Vulkan would return noise.
            Some(op) if dtype.size() == 8 && runtime.starts_with("wgpu") => Err(
                KernelError::Argument(format!("{op:?} is not available in f64 on {runtime}")),
            ),
            _ => Ok(()),
        }
    }

    /// The type of `y` and `z`, beside an `x` of `dtype`.
    pub(super) fn operand_type(&self, dtype: ElemType) -> ElemType {
        if self.f32_parameters {
            accumulator(dtype)
        } else {
            dtype
        }
    }

    /// `shape` with ones around it, so that its first dim is `self.dim` of `rank`.
    pub(super) fn lined_up(&self, shape: &[usize], rank: usize) -> Vec<usize> {
        let size = |dim: usize| dim.checked_sub(self.dim).and_then(|own| shape.get(own));
        (0..rank)
            .map(|dim| size(dim).copied().unwrap_or(1))
            .collect()
    }

    /// A view of `y` or `z` in the result's `shape`.
    pub(super) fn spread(
        &self,
        argument: &'static str,
        operand: &TensorHandle,
        shape: &[usize],
    ) -> Result<TensorHandle, KernelError> {
        expand(argument, operand.clone(), self.dim, shape)
    }

    pub(super) fn arg(&self, dtype: ElemType) -> DeviceFormulaLaunch {
        let (then, scalar) = self.then.unzip();
        let [op, second] = [Some(self.op), then].map(|op| op.and_then(BinaryOp::numbers));
        let constant = (self.constant.to_bits() != 0).then_some(self.constant);
        let own = |numbers: Option<[f64; 2]>| [0, 1].map(|which| numbers.map(|pair| pair[which]));
        let numbers = [own(op), own(second), [scalar, constant]];
        let (mut arg, mut places) = (SequenceArg::new(), [None; 6]);
        let given = numbers.as_flattened().iter().zip(&mut places);
        for (count, (number, place)) in given
            .filter_map(|(number, place)| Some(((*number)?, place)))
            .enumerate()
        {
            arg.push(InputScalar::new(number, accumulator(dtype)));
            *place = Some(count);
        }
        DeviceFormulaLaunch::new(arg, places, OpKind(self.op), then.map(OpKind))
    }
}

/// A view of `operand` in `shape`, with its first dim at `first`, repeated wherever it has size 1.
pub(super) fn expand(
    argument: &'static str,
    operand: TensorHandle,
    first: usize,
    shape: &[usize],
) -> Result<TensorHandle, KernelError> {
    let mut strides = Strides::new(shape);
    strides.fill(0);
    for (own, (&size, &stride)) in operand
        .shape()
        .iter()
        .zip(operand.strides().iter())
        .enumerate()
    {
        match shape.get(first + own) {
            Some(&full) if full == size => strides[first + own] = stride,
            Some(_) if size == 1 => {}
            _ => {
                return Err(check::wrong_shape(
                    argument,
                    operand.shape(),
                    format!("one that broadcasts to {shape:?}"),
                ));
            }
        }
    }
    Ok(TensorHandle::new(
        operand.handle,
        Shape::from(shape),
        strides,
        operand.dtype,
    ))
}

/// A [`Formula`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct DeviceFormula {
    numbers: Sequence<InputScalar>,
    /// Where to find two numbers for each stage's op, then the scalar, then the constant. Those that
    /// are not used are zero, and are not passed.
    #[cube(comptime)]
    places: [Option<usize>; 6],
    #[cube(comptime)]
    op: OpKind,
    #[cube(comptime)]
    then: Option<OpKind>,
}

#[cube]
impl DeviceFormula {
    pub fn constant<A: Float>(&self) -> A {
        self.number::<A>(5usize)
    }

    /// The value before `z` is added, with its slopes by `x` and by `y`.
    pub fn at<A: Float>(&self, x: A, y: A) -> Point<A> {
        let mut at = evaluate::<A>(
            x,
            y,
            self.number::<A>(0usize),
            self.number::<A>(1usize),
            comptime!(self.op),
        );
        if comptime!(self.then.is_some()) {
            let (scalar, then) = (self.number::<A>(4usize), comptime!(self.then.unwrap()));
            let second = evaluate::<A>(
                at.value,
                scalar,
                self.number::<A>(2usize),
                self.number::<A>(3usize),
                then,
            );
            at.value = second.value;
            at.by_a = times::<A>(second.by_a, at.by_a);
            at.by_b = times::<A>(second.by_a, at.by_b);
        }
        at
    }

    pub fn values<A: Float, N: Size>(&self, x: Vector<A, N>, y: Vector<A, N>) -> Vector<A, N> {
        let mut values = Vector::<A, N>::empty();
        #[unroll]
        for lane in 0..N::value() {
            values.insert(lane, self.at::<A>(x.extract(lane), y.extract(lane)).value);
        }
        values
    }

    /// The gradients of `x` and `y`, given that of the result.
    pub fn gradients<A: Float, N: Size>(
        &self,
        x: Vector<A, N>,
        y: Vector<A, N>,
        grad: Vector<A, N>,
    ) -> (Vector<A, N>, Vector<A, N>) {
        let mut to_x = Vector::<A, N>::empty();
        let mut to_y = Vector::<A, N>::empty();
        #[unroll]
        for lane in 0..N::value() {
            let at = self.at::<A>(x.extract(lane), y.extract(lane));
            to_x.insert(lane, times::<A>(grad.extract(lane), at.by_a));
            to_y.insert(lane, times::<A>(grad.extract(lane), at.by_b));
        }
        (to_x, to_y)
    }

    fn number<A: Float>(&self, #[comptime] index: usize) -> A {
        if comptime!(self.places[index].is_some()) {
            self.numbers[comptime!(self.places[index].unwrap())].get::<A>()
        } else {
            A::new(0.0f32)
        }
    }
}
