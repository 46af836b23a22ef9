//! One step of AdamW on one parameter.

use cubecl::prelude::*;

use crate::launch::{
    KernelError, Launcher, Order, Output, Strided, Target, TensorHandle, accumulator, check,
    read_or,
};

/// The numbers of one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// The learning rate.
    pub rate: f64,
    /// The share of the parameter that a step of rate 1 takes away.
    pub weight_decay: f64,
    /// How much of each moment a step keeps.
    pub betas: [f64; 2],
    /// Added to the root of the second moment.
    pub epsilon: f64,
    /// The step's number, from 1.
    pub number: usize,
}

/// The new parameter and its two new moments. Before the first step there are no moments.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle, adamw};
/// /// The first two steps, with the same gradient.
/// fn two_steps(
///     launcher: &Launcher,
///     weight: TensorHandle,
///     grad: &TensorHandle,
/// ) -> Result<TensorHandle, KernelError> {
///     let mut step = adamw::Step {
///         rate: 1e-3,
///         weight_decay: 0.01,
///         betas: [0.9, 0.999],
///         epsilon: 1e-8,
///         number: 1,
///     };
///     let [weight, m, v] = adamw::step(launcher, weight, grad, [None, None], &step)?;
///     step.number += 1;
///     let [weight, ..] =
///         adamw::step(launcher, weight, grad, [Some(&m), Some(&v)], &step)?;
///     Ok(weight)
/// }
/// ```
pub fn step(
    launcher: &Launcher,
    parameter: TensorHandle,
    grad: &TensorHandle,
    moments: [Option<&TensorHandle>; 2],
    step: &Step,
) -> Result<[TensorHandle; 3], KernelError> {
    check::float("parameter", &parameter)?;
    check::like("grad", grad, &parameter)?;
    for moment in moments.into_iter().flatten() {
        check::like("moments", moment, &parameter)?;
    }
    if step.number == 0 || !step.betas.iter().all(|beta| (0.0..1.0).contains(beta)) {
        let message =
            format!("steps count from 1 and betas are from 0 to below 1, unlike {step:?}");
        return Err(KernelError::Argument(message));
    }
    let dtype = parameter.dtype;
    let (order, width) = (Order::of_memory(&parameter), launcher.vector_width(dtype));
    let out = Output::reusing(launcher, &parameter, &order, width);
    let [first, second] =
        [(); 2].map(|()| Output::new(launcher, grad.shape(), &order, dtype, width));
    if !out.is_empty() {
        let inputs = [&parameter, grad]
            .into_iter()
            .chain(moments.into_iter().flatten());
        let grid = out.grid(launcher, 1, inputs)?;
        let [old_first, old_second] =
            moments.map(|moment| moment.map(|moment| Strided::arg(moment, &order, width)));
        let number = |value: f64| InputScalar::new(value, accumulator(dtype));
        let [unbias_first, unbias_second] = step
            .betas
            .map(|beta| (1.0 - beta.powf(step.number as f64)).recip());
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
                old_first.into(),
                old_second.into(),
                out.arg(),
                first.arg(),
                second.arg(),
                FactorsLaunch::new(
                    number(1.0 - step.betas[0]),
                    number(1.0 - step.betas[1]),
                    number(1.0 - step.rate * step.weight_decay),
                    number(step.rate * unbias_first),
                    number(unbias_second),
                    number(step.epsilon),
                ),
                [dtype, accumulator(dtype)],
            );
        }
    }
    Ok([out, first, second].map(Output::finish))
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

#[cube]
fn blend<A: Float, N: Size>(old: Vector<A, N>, new: Vector<A, N>, share: A) -> Vector<A, N> {
    old * Vector::new(A::new(1.0f32) - share) + new * Vector::new(share)
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn adamw<E: Float, A: Float, N: Size>(
    parameter: &Strided<E, N>,
    grad: &Strided<E, N>,
    old_first: &ComptimeOption<Strided<E, N>>,
    old_second: &ComptimeOption<Strided<E, N>>,
    out: &mut Target<E, N>,
    new_first: &mut Target<E, N>,
    new_second: &mut Target<E, N>,
    factors: &Factors,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let (index, zero) = (out.share(0usize, 1usize), A::new(0.0f32));
    let value = Vector::<A, N>::cast_from(parameter.vector(index));
    let slope = Vector::<A, N>::cast_from(grad.vector(index));
    let first = blend::<A, N>(
        read_or::<E, A, N>(old_first, index, zero),
        slope,
        factors.first_share.get::<A>(),
    );
    let second = blend::<A, N>(
        read_or::<E, A, N>(old_second, index, zero),
        slope * slope,
        factors.second_share.get::<A>(),
    );
    let spread = (second * Vector::new(factors.unbias_second.get::<A>())).sqrt()
        + Vector::new(factors.epsilon.get::<A>());
    let change = first / spread * Vector::new(factors.unbiased_rate.get::<A>());
    out.write(
        index,
        Vector::cast_from(value * Vector::new(factors.shrink.get::<A>()) - change),
    );
    new_first.write(index, Vector::cast_from(first));
    new_second.write(index, Vector::cast_from(second));
}
