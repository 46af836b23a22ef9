//! The decisions of a step, made by one cube.

use cubecl::prelude::*;

use super::table::Lane;
use super::{Controls, Settings};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, TensorHandle, buffer, scratch,
};
use crate::primitives::operator::Sum;
use crate::primitives::reduce::GroupReduce;

/// The rate of a parameter that this step leaves alone.
pub const NO_GRADIENT: f32 = -1.0;
/// The loss scale stays within this factor of 1, so that no run of steps makes it 0 or infinite.
pub const SCALE_RANGE: f32 = 4_294_967_296.0;

// The places in `Controls::counts`.
/// The steps since the loss scale last changed.
pub const CLEAN_STEPS: usize = 0;
pub const SKIPPED_STEPS: usize = 1;
pub const STEPS: usize = 2;

// The places in the factors. Those from `OWN` on are `EACH` for each parameter: its rate, and the
// bias corrections of its two moments.
/// 1, or 0 if the step is skipped.
pub(super) const APPLIES: usize = 0;
/// What undoes the loss scale, and clips.
pub(super) const GRAD_FACTOR: usize = 1;
pub(super) const OWN: usize = 2;
pub(super) const EACH: usize = 3;

/// Moves `controls` on, and returns the step's factors.
pub(super) fn plan(
    launcher: &Launcher,
    settings: &Settings,
    controls: &Controls,
    squares: Option<&TensorHandle>,
) -> Result<TensorHandle, KernelError> {
    let (parameters, units) = (controls.rates.shape()[0], launcher.units());
    let factors = scratch(launcher, &[OWN + EACH * parameters], controls.scale.dtype);
    let grid = launcher.grid(1, units, [&factors])?;
    let rules = RulesLaunch::new(
        (1.0 - settings.betas[0]) as f32,
        (1.0 - settings.betas[1]) as f32,
        settings.max_norm.unwrap_or(f32::MAX),
        settings.growth_interval.unwrap_or(0),
        u32::from(settings.skips),
    );
    // SAFETY: the step has checked that each vector has the places that the kernel uses.
    unsafe {
        adamw_plan::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            squares.map(buffer),
            squares.map_or(0, |squares| squares.shape()[0]),
            buffer(&controls.rates),
            buffer(&controls.counts),
            buffer(&controls.scale),
            buffer(&controls.norm),
            buffer(&factors),
            parameters,
            rules,
            units,
            launcher.plane(),
        );
    }
    Ok(factors)
}

#[derive(CubeType, CubeLaunch)]
struct Rules {
    first_share: f32,
    second_share: f32,
    max_norm: f32,
    /// 0 for a scale that never changes.
    growth_interval: u32,
    skips: u32,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn adamw_plan(
    squares: &Optional<Box<[Lane<f32>]>>,
    tiles: usize,
    rates: &[f32],
    counts: &mut [u32],
    scale: &mut [f32],
    norm: &mut [f32],
    factors: &mut [f32],
    parameters: usize,
    rules: &Rules,
    #[comptime] units: usize,
    #[comptime] plane: Option<usize>,
) {
    let mut total = 0.0f32;
    #[comptime]
    match squares {
        Optional::Some(squares) => {
            let mut own = Lane::<f32>::new(0.0f32);
            for tile in range_stepped(UNIT_POS as usize, tiles, units) {
                own += squares[tile];
            }
            let mut cube = GroupReduce::<f32, Const<1>>::butterfly(1usize, units, units, plane);
            total = cube.reduce::<Sum>(own).extract(0usize);
        }
        Optional::None => {}
    }
    let applies = rules.skips == 0 || is_finite(total);

    if UNIT_POS == 0 {
        let length = total.sqrt();
        let clip = select(length > rules.max_norm, rules.max_norm / length, 1.0f32);
        norm[0] = length;
        factors[APPLIES] = f32::cast_from(applies);
        factors[GRAD_FACTOR] = clip / scale[0];
        counts[SKIPPED_STEPS] += u32::cast_from(!applies);
        if rules.growth_interval > 0 {
            let clean = select(applies, counts[CLEAN_STEPS] + 1, 0u32);
            let grows = clean >= rules.growth_interval;
            let change = select(applies, select(grows, 2.0f32, 1.0f32), 0.5f32);
            scale[0] = clamp(scale[0] * change, 1.0f32 / SCALE_RANGE, SCALE_RANGE);
            counts[CLEAN_STEPS] = select(grows, 0u32, clean);
        }
    }
    for number in range_stepped(UNIT_POS as usize, parameters, units) {
        if applies && rates[number] >= 0.0f32 {
            let steps = counts[STEPS + number] + 1;
            counts[STEPS + number] = steps;
            let own = OWN + EACH * number;
            factors[own] = rates[number];
            factors[own + 1] = 1.0f32 / filled(rules.first_share, steps);
            factors[own + 2] = 1.0f32 / filled(rules.second_share, steps);
        }
    }
}

/// By its bits, which no fast math can fold.
#[cube]
fn is_finite(value: f32) -> bool {
    (u32::reinterpret(value) & 0x7f80_0000u32) != 0x7f80_0000u32
}

/// `1 - (1 - share)^steps`, by squaring. It never forms the power, whose difference from 1 would
/// keep few of its digits.
#[cube]
fn filled(share: f32, steps: u32) -> f32 {
    let mut total = 0.0f32;
    let mut doubled = share;
    let mut left = steps;
    while left > 0 {
        if left & 1 == 1 {
            total += doubled - total * doubled;
        }
        doubled *= 2.0f32 - doubled;
        left >>= 1;
    }
    total
}
