//! How fast each pair turns.

use cubecl::prelude::*;

use super::angle::Fraction;
use crate::launch::{Optional, OptionalExpand, Strided, TensorHandle};
use crate::primitives::math::{nan, unless_nan};

/// The radians by which each pair turns for each position.
#[derive(Clone, Debug)]
pub enum Frequencies<Table = TensorHandle> {
    /// Pair `j` of `n` has `base^(-j / n)`.
    Base(f64),
    /// One for each pair, in f32 or f64.
    Table(Table),
}

/// No table's frequency may reach this.
const FASTEST: f32 = 4e9;

/// [`Frequencies`] on the device. A base needs no table in memory: any power of the ratio between
/// neighbouring pairs is a product of a few scalars.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Spectrum<F: Float> {
    /// That ratio to the powers 1, 2, 4 and so on.
    squarings: Sequence<Fraction>,
    table: Optional<Strided<F, Const<1>>>,
}

impl<F: Float> Spectrum<F> {
    pub fn arg(frequencies: &Frequencies, pairs: usize) -> SpectrumLaunch<F> {
        let mut squarings = SequenceArg::new();
        let table = match frequencies {
            Frequencies::Table(table) => Some(Strided::row_major(table, 1)),
            Frequencies::Base(base) => {
                for bit in 0..pairs.next_power_of_two().ilog2() {
                    let exponent = (1usize << bit) as f64 / pairs as f64;
                    squarings.push(Fraction::arg(base.powf(-exponent)));
                }
                None
            }
        };
        SpectrumLaunch::new(squarings, table)
    }
}

#[cube]
impl<F: Float> Spectrum<F> {
    /// The sines and cosines of `N` pairs at `position`. They are in runs of `run` pairs, the first
    /// from `first` on, and each `gap` pairs after the start of the one before.
    pub fn at<A: Float, N: Size>(
        &self,
        first: usize,
        gap: usize,
        #[comptime] run: usize,
        position: u32,
    ) -> (Vector<A, N>, Vector<A, N>) {
        let mut sines = Vector::<A, N>::empty();
        let mut cosines = Vector::<A, N>::empty();
        #[comptime]
        match &self.table {
            Optional::Some(table) =>
            {
                #[unroll]
                for lane in 0..N::value() {
                    let radians = table.element(first + lane / run * gap + lane % run);
                    let frequency = Fraction::of_radians::<F>(radians.abs());
                    let (sin, cos) = frequency.multiple(position).sin_cos::<A>();
                    let signed = select(radians < F::new(0.0f32), -sin, sin);
                    let usable = unless_nan::<F>(radians.abs() < F::new(FASTEST), radians);
                    sines.insert(lane, select(usable, signed, nan::<A>()));
                    cosines.insert(lane, cos);
                }
            }
            Optional::None => {
                let start = self.frequency_of(first);
                let mut high = start.high;
                let mut low = start.low;
                #[unroll]
                for lane in 0..N::value() {
                    if comptime!(lane > 0 && lane % run == 0) {
                        let restart = self.frequency_of(first + lane / run * gap);
                        high = restart.high;
                        low = restart.low;
                    } else if comptime!(lane > 0) {
                        let next = Fraction { high, low }.times(&self.squarings[0usize]);
                        high = next.high;
                        low = next.low;
                    }
                    let (sin, cos) = Fraction { high, low }.multiple(position).sin_cos::<A>();
                    sines.insert(lane, sin);
                    cosines.insert(lane, cos);
                }
            }
        }
        (sines, cosines)
    }

    fn frequency_of(&self, pair: usize) -> Fraction {
        let radian = Fraction::radian();
        let mut high = radian.high;
        let mut low = radian.low;
        #[unroll]
        for bit in 0..self.squarings.len() {
            let slower = Fraction { high, low }.times(&self.squarings[bit]);
            let set = (pair >> bit) & 1 == 1;
            high = select(set, slower.high, high);
            low = select(set, slower.low, low);
        }
        Fraction { high, low }
    }
}
