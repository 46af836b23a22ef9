//! One step of AdamW on one parameter.

mod formula;
#[doc(hidden)]
pub mod multi_tensor;
mod policy;

use cubecl::prelude::*;

use self::formula::{Descent, blend};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Order, Output, Strided, Target, TensorHandle,
    accumulator, check, read_or,
};

/// The settings of one step of the optimizer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// The learning rate.
    pub rate: f64,
    /// Each step shrinks the parameter by this fraction, times the learning rate.
    pub weight_decay: f64,
    /// How much of the first moment, and of the second, each step keeps.
    pub betas: [f64; 2],
    /// This is added to the square root of the second moment, so that no step divides by zero.
    pub epsilon: f64,
    /// The number of this step. The first step is 1.
    pub number: usize,
}

/// The options of Burn's AdamW that change its formula.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Variant {
    /// Divides by the largest second moment so far, which is kept as a third moment.
    pub amsgrad: bool,
    /// Decays only the elements whose sign is that of their first moment.
    pub cautious: bool,
}

/// Takes one step of AdamW, and returns the new parameter and its two new moments.
///
/// The moments are the running means of the gradient and of its square. Pass `None` for both at the
/// first step. The new moments are f32, or f64 for an f64 parameter, because a half type cannot
/// hold the square of a gradient. The old ones may also have the parameter's type.
///
/// ```
/// # use kindling_kernels::adamw;
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let weight = device.floats(&[2], &[1.0, 1.0]);
/// let grad = device.floats(&[2], &[2.0, -0.5]);
/// let mut step = adamw::Step {
///     rate: 0.1,
///     weight_decay: 0.0,
///     betas: [0.9, 0.999],
///     epsilon: 1e-8,
///     number: 1,
/// };
///
/// // While a gradient stays the same, each step moves its weight against it by the learning rate.
/// let [weight, m, v] = adamw::step(launcher, weight, &grad, [None, None], &step)?;
/// assert_eq!(device.read(&weight), [0.9, 1.1]);
///
/// step.number += 1;
/// let [weight, ..] = adamw::step(launcher, weight, &grad, [Some(&m), Some(&v)], &step)?;
/// assert_eq!(device.read(&weight), [0.8, 1.2]);
/// # Ok(()) });
/// ```
pub fn step(
    launcher: &Launcher,
    parameter: TensorHandle,
    grad: &TensorHandle,
    moments: [Option<&TensorHandle>; 2],
    step: &Step,
) -> Result<[TensorHandle; 3], KernelError> {
    let (moments, variant) = ([moments[0], moments[1], None], Variant::default());
    Ok(step_variant(launcher, parameter, grad, moments, step, variant)?.0)
}

/// As [`step`], and also AMSGrad's new third moment.
#[doc(hidden)]
pub fn step_variant(
    launcher: &Launcher,
    parameter: TensorHandle,
    grad: &TensorHandle,
    moments: [Option<&TensorHandle>; 3],
    step: &Step,
    variant: Variant,
) -> Result<([TensorHandle; 3], Option<TensorHandle>), KernelError> {
    check::float("parameter", &parameter)?;
    check::like("grad", grad, &parameter)?;
    let (dtype, wide) = (parameter.dtype, accumulator(parameter.dtype));
    let old_moments = || moments.into_iter().flatten();
    let narrow = old_moments().any(|moment| moment.dtype == dtype);
    let old_dtype = if narrow { dtype } else { wide };
    for moment in old_moments() {
        check::dtype("moments", moment, old_dtype)?;
        check::shape("moments", moment, parameter.shape())?;
    }
    if step.number == 0 || !step.betas.iter().all(|beta| (0.0..1.0).contains(beta)) {
        let message =
            format!("steps count from 1 and betas are from 0 to below 1, unlike {step:?}");
        return Err(KernelError::Argument(message));
    }
    let (order, width) = (Order::of_memory(&parameter), launcher.vector_width(wide));
    let out = Output::reusing(launcher, &parameter, &order, width);
    let new_moment = || Output::new(launcher, grad.shape(), &order, wide, width);
    let (first, second, largest) = (new_moment(), new_moment(), variant.amsgrad.then(new_moment));
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, old_moments().chain([&parameter, grad]))?;
        let [old_first, old_second, old_largest] =
            moments.map(|moment| moment.map(|moment| Strided::arg(moment, &order, width)));
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            adamw::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::arg(&parameter, &order, width),
                Strided::arg(grad, &order, width),
                old_first,
                old_second,
                old_largest,
                out.arg(),
                first.arg(),
                second.arg(),
                largest.as_ref().map(Output::arg),
                factors(step, wide),
                variant.cautious,
                [dtype, old_dtype, wide],
            );
        }
    }
    let updated = [out, first, second].map(Output::finish);
    Ok((updated, largest.map(Output::finish)))
}

fn factors(step: &Step, dtype: ElemType) -> FactorsLaunch {
    let number = |value: f64| InputScalar::new(value, dtype);
    let [unbias_first, unbias_second] = step
        .betas
        .map(|beta| (1.0 - beta.powf(step.number as f64)).recip());
    FactorsLaunch::new(
        number(1.0 - step.betas[0]),
        number(1.0 - step.betas[1]),
        number(1.0 - step.rate * step.weight_decay),
        number(step.rate * unbias_first),
        number(unbias_second),
        number(step.epsilon),
    )
}

#[derive(CubeType, CubeLaunch)]
struct Factors {
    /// What the gradient, and its square, count for in the new moments.
    first_share: InputScalar,
    second_share: InputScalar,
    shrink: InputScalar,
    unbiased_rate: InputScalar,
    unbias_second: InputScalar,
    epsilon: InputScalar,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn adamw<E: Float, M: Float, A: Float, N: Size>(
    parameter: &Strided<E, N>,
    grad: &Strided<E, N>,
    old_first: &Optional<Strided<M, N>>,
    old_second: &Optional<Strided<M, N>>,
    old_largest: &Optional<Strided<M, N>>,
    out: &mut Target<E, N>,
    new_first: &mut Target<A, N>,
    new_second: &mut Target<A, N>,
    new_largest: &mut Optional<Target<A, N>>,
    factors: &Factors,
    #[comptime] cautious: bool,
    #[define(E, M, A)] _types: [ElemType; 3],
) {
    let (index, zero) = (out.share(0usize, 1usize), A::new(0.0f32));
    let value = Vector::<A, N>::cast_from(parameter.vector(index));
    let slope = Vector::<A, N>::cast_from(grad.vector(index));
    let first = blend::<A, N>(
        read_or::<M, A, N>(old_first, index, zero),
        slope,
        factors.first_share.get::<A>(),
    );
    let second = blend::<A, N>(
        read_or::<M, A, N>(old_second, index, zero),
        slope * slope,
        factors.second_share.get::<A>(),
    );
    let mut square = second;
    #[comptime]
    match new_largest {
        Optional::Some(new_largest) => {
            let old = read_or::<M, A, N>(old_largest, index, zero);
            square = select_many(old.greater_than(&second), old, second);
            new_largest.write(index, square);
        }
        Optional::None => {}
    }
    let descent = Descent::<A> {
        shrink: factors.shrink.get::<A>(),
        unbiased_rate: factors.unbiased_rate.get::<A>(),
        unbias_second: factors.unbias_second.get::<A>(),
        epsilon: factors.epsilon.get::<A>(),
    };
    let stepped = descent.apply::<N>(value, first, square, cautious);
    out.write(index, Vector::cast_from(stepped));
    new_first.write(index, first);
    new_second.write(index, second);
}
