//! Dropout whose mask is a hash of a seed and a position, so that nothing stores it.

use cubecl::prelude::*;

use crate::launch::{Optional, OptionalExpand, Strided, TensorHandle, accumulator};
use crate::primitives::math::HASH_MULTIPLIERS;

#[derive(CubeType, CubeLaunch)]
pub(crate) struct Dropout {
    seed: Strided<f32, Const<1>>,
    /// Hashes below this are dropped.
    threshold: u32,
    boost: InputScalar,
}

impl Dropout {
    pub fn arg(seed: &TensorHandle, probability: f64, dtype: ElemType) -> DropoutLaunch {
        DropoutLaunch::new(
            Strided::row_major(seed, 1),
            (probability * 2f64.powi(32)) as u32,
            InputScalar::new((1.0 - probability).recip(), accumulator(dtype)),
        )
    }
}

/// MurmurHash3's finaliser.
#[cube]
pub(crate) fn mix(value: u32) -> u32 {
    let first = (value ^ (value >> 16)) * comptime!(HASH_MULTIPLIERS[0]);
    let second = (first ^ (first >> 13)) * comptime!(HASH_MULTIPLIERS[1]);
    second ^ (second >> 16)
}

/// Applies dropout, if there is any, to vector number `vector` of `row`.
#[cube]
pub(crate) fn dropped<A: Float, N: Size>(
    values: Vector<A, N>,
    dropout: &Optional<Dropout>,
    row: usize,
    vector: usize,
) -> Vector<A, N> {
    #[comptime]
    match dropout {
        Optional::Some(dropout) => {
            let of_row = mix(mix(row as u32) + u32::reinterpret(dropout.seed.element(0usize)));
            let salt = u32::reinterpret(dropout.seed.element(1usize));
            let mut factors = Vector::<A, N>::empty();
            #[unroll]
            for lane in 0..N::value() {
                let column = (vector * N::value() + lane) as u32;
                let kept = mix(of_row ^ mix(column + salt)) >= dropout.threshold;
                factors.insert(lane, select(kept, dropout.boost.get::<A>(), A::new(0.0f32)));
            }
            values * factors
        }
        Optional::None => values,
    }
}
