//! The update of the moments and the parameters.

use cubecl::prelude::*;

use super::super::formula::{Descent, blend};
use super::super::policy::{ITEMS, UPDATE_ROUNDS};
use super::plan::{APPLIES, EACH, GRAD_FACTOR, OWN};
use super::table::{Lane, Tensors, Tiles, batches, pick};
use super::{Bucket, Settings};
use crate::launch::{KernelError, Launcher, Optional, OptionalExpand, TensorHandle, buffer};

pub(super) fn update(
    launcher: &Launcher,
    settings: &Settings,
    Bucket { moments, members }: &Bucket,
    factors: &TensorHandle,
) -> Result<(), KernelError> {
    let units = launcher.units();
    for members in batches(launcher, members, 2, moments.len() + 1) {
        let values = || members.iter().map(|member| &member.value);
        let grads = || members.iter().map(|member| &member.grad);
        let (tiles, cubes) = Tiles::arg(members, units * ITEMS * UPDATE_ROUNDS);
        let grid = launcher.grid(cubes, units, values().chain(grads()).chain(moments))?;
        let wide = moments[0].dtype;
        let number = |value: f64| InputScalar::new(value, wide);
        let (mut numbers, mut starts) = (SequenceArg::new(), SequenceArg::new());
        for member in members {
            numbers.push(member.number);
            starts.push(member.start);
        }
        // SAFETY: a `Share` keeps every access within its tensor, and the step has checked that each
        // member has its place in the moments and the factors.
        unsafe {
            adamw_update::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                tiles,
                Tensors::arg(values()),
                Tensors::arg(grads()),
                buffer(&moments[0]),
                buffer(&moments[1]),
                moments.get(2).map(buffer),
                buffer(factors),
                numbers,
                starts,
                ConstantsLaunch::new(
                    number(1.0 - settings.betas[0]),
                    number(1.0 - settings.betas[1]),
                    number(settings.weight_decay),
                    number(settings.epsilon),
                ),
                settings.variant.cautious,
                [members[0].value.dtype, wide],
            );
        }
    }
    Ok(())
}

#[derive(CubeType, CubeLaunch)]
struct Constants {
    first_share: InputScalar,
    second_share: InputScalar,
    weight_decay: InputScalar,
    epsilon: InputScalar,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn adamw_update<E: Float, A: Float>(
    tiles: &Tiles,
    parameters: &mut Tensors<E>,
    grads: &Tensors<E>,
    first: &mut [Lane<A>],
    second: &mut [Lane<A>],
    largest: &mut Optional<Box<[Lane<A>]>>,
    factors: &[f32],
    numbers: &Sequence<usize>,
    starts: &Sequence<usize>,
    constants: &Constants,
    #[comptime] cautious: bool,
    #[define(E, A)] _types: [ElemType; 2],
) {
    if factors[APPLIES] == 0.0f32 {
        terminate!();
    }
    let first_round = tiles.share();
    let slot = first_round.slot;
    let (own, start) = (OWN + EACH * pick(numbers, slot), pick(starts, slot));
    let rate = A::cast_from(factors[own]);
    let descent = Descent::<A> {
        shrink: A::new(1.0f32) - rate * constants.weight_decay.get::<A>(),
        unbiased_rate: rate * A::cast_from(factors[own + 1]),
        unbias_second: A::cast_from(factors[own + 2]),
        epsilon: constants.epsilon.get::<A>(),
    };
    let grad_factor = Lane::<A>::cast_from(factors[GRAD_FACTOR]);
    let (of_values, of_grads) = (parameters.layout(slot), grads.layout(slot));

    for round in 0..UPDATE_ROUNDS {
        let share = first_round.after(round);
        if !share.holds(0usize) {
            break;
        }
        // Every load comes before the first store, so that all are in flight together.
        let offsets = of_values.offsets(&share);
        let mut values = parameters.read(&share, &offsets);
        let slopes = grads.read(&share, &of_grads.offsets(&share));
        let mut means = Array::<Lane<A>>::new(ITEMS);
        let mut squares = Array::<Lane<A>>::new(ITEMS);
        #[unroll]
        for item in 0..ITEMS {
            let place = start + share.position(item);
            let slope = Lane::<A>::cast_from(slopes[item]) * grad_factor;
            means[item] =
                blend::<A, Const<1>>(first[place], slope, constants.first_share.get::<A>());
            squares[item] = blend::<A, Const<1>>(
                second[place],
                slope * slope,
                constants.second_share.get::<A>(),
            );
        }
        #[unroll]
        for item in 0..ITEMS {
            if share.holds(item) {
                let place = start + share.position(item);
                let mut square = squares[item];
                first[place] = means[item];
                second[place] = square;
                #[comptime]
                match largest {
                    Optional::Some(largest) => {
                        let old = largest[place];
                        square = select_many(old.greater_than(&square), old, square);
                        largest[place] = square;
                    }
                    Optional::None => {}
                }
                let value = Lane::<A>::cast_from(values[item]);
                let stepped = descent.apply::<Const<1>>(value, means[item], square, cautious);
                values[item] = Lane::<E>::cast_from(stepped);
            }
        }
        parameters.write(&share, &offsets, &values);
    }
}
