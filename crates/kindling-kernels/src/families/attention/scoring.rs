//! From dot products to weights.
//!
//! A weight is `exp(outer * (logit - normalizer))`. Usually the *logit* is the dot product itself, and
//! `outer` the scale. Scaling only the difference keeps the largest weight at 1, however large the
//! logits are.

use std::f64::consts::LOG2_E;

use cubecl::prelude::*;

use super::inputs::AttentionInputs;
use crate::launch::accumulator;
use crate::primitives::math::{ln, tanh};
use crate::primitives::tile::{Tiles, exp2};
use crate::primitives::types::Acc;

/// `outer` stays within this factor of 1, so that f32 holds its products and its reciprocal. A cap
/// that is further off gives the same weights.
const OUTER_RANGE: f64 = 1e18;

/// What makes a logit of a dot product `s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Curve {
    Identity,
    /// `inner * s`, for a scale that is not positive.
    Linear,
    /// `tanh(inner * s)`, where `outer` is the cap.
    Capped,
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Scoring {
    inner: InputScalar,
    /// `outer`, for an exponential in base 2.
    binary_outer: InputScalar,
    inverse_outer: InputScalar,
    scale: InputScalar,
    #[cube(comptime)]
    curve: Curve,
    #[cube(comptime)]
    tiles: Tiles,
}

impl Scoring {
    pub fn arg(inputs: &AttentionInputs, tiles: Tiles) -> ScoringLaunch {
        let scale = inputs.options.scale(inputs.dims()[0]);
        let bounded = |outer: f64| outer.clamp(OUTER_RANGE.recip(), OUTER_RANGE);
        let (curve, outer) = match inputs.options.softcap() {
            Some(cap) => (Curve::Capped, bounded(cap)),
            None if bounded(scale) == scale => (Curve::Identity, scale),
            None => (Curve::Linear, 1.0),
        };
        let [inner, binary_outer, inverse_outer, scale] =
            [scale / outer, outer * LOG2_E, outer.recip(), scale]
                .map(|value| InputScalar::new(value, accumulator(tiles.dtype)));
        ScoringLaunch::new(inner, binary_outer, inverse_outer, scale, curve, tiles)
    }
}

#[cube]
impl Scoring {
    pub fn logit(&self, product: Acc) -> Acc {
        match comptime!(self.curve) {
            Curve::Identity => product,
            Curve::Linear => product * self.inner.get::<Acc>(),
            Curve::Capped => tanh::<Acc>(product * self.inner.get::<Acc>()),
        }
    }

    /// The weight of `logit`, where that of `reference` is 1.
    pub fn weight(&self, logit: Acc, reference: Acc) -> Acc {
        exp2(
            (logit - reference) * self.binary_outer.get::<Acc>(),
            comptime!(self.tiles),
        )
    }

    /// The reference that makes weights add up to 1, if they add up to `sum` against `largest`.
    pub fn normalizer(&self, largest: Acc, sum: Acc) -> Acc {
        largest + ln::<Acc>(sum) * self.inverse_outer.get::<Acc>()
    }

    /// The slope of `logit` against its scaled dot product, as a share of that at 0.
    pub fn slope(&self, logit: Acc) -> Acc {
        if comptime!(self.curve == Curve::Capped) {
            Acc::from_int(1) - logit * logit
        } else {
            Acc::from_int(1)
        }
    }

    pub fn scale(&self) -> Acc {
        self.scale.get::<Acc>()
    }
}
