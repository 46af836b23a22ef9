//! How a group of units holds a row, and the row's statistics.

use cubecl::prelude::*;

use super::policy::{ITEMS_IN_REGISTERS, UNITS_WITHOUT_PLANES, WIDEST_VECTOR};
use super::spec::{Activation, NormSpec};
use crate::launch::{Launcher, accumulator};
use crate::primitives::activation::mish::{SATURATION, mish};
use crate::primitives::groups::{Groups, broadcast_first};
use crate::primitives::operator::Sum;
use crate::primitives::policy::activation::FEW_PIECES;
use crate::primitives::reduce::GroupReduce;

/// The part of a launch that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RowLayout {
    pub groups: Groups,
    pub activation: Activation,
    pub width: usize,
    /// The vectors of a row that each unit holds.
    pub items: usize,
}

impl RowLayout {
    pub fn new(launcher: &Launcher, dtype: ElemType, columns: usize, spec: &NormSpec) -> Self {
        let few = spec.activation.pieces() <= FEW_PIECES;
        let widest = if few { WIDEST_VECTOR } else { 1 };
        let width = launcher.vector_width_dividing(dtype, columns).min(widest);
        let vectors = (columns / width).max(1);
        let (units, plane) = match launcher.plane() {
            Some(plane) => (launcher.units(), plane),
            None => (launcher.units_up_to(UNITS_WITHOUT_PLANES), 1),
        };
        let size = vectors.div_ceil(ITEMS_IN_REGISTERS).max(plane.min(vectors));
        let size = size.next_power_of_two().min(units);
        Self {
            groups: Groups::new(launcher, units, size),
            activation: spec.activation,
            width,
            items: vectors.div_ceil(size),
        }
    }

    pub fn unrolls_items(&self) -> bool {
        self.items <= ITEMS_IN_REGISTERS
    }

    pub fn unrolls_pieces(&self) -> bool {
        self.activation.pieces() <= FEW_PIECES
    }

    pub fn arg(self, shape: [usize; 2], spec: &NormSpec, dtype: ElemType) -> RowsLaunch {
        let epsilon = InputScalar::new(spec.epsilon, accumulator(dtype));
        RowsLaunch::new(shape[0], shape[1] / self.width, epsilon, self)
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Rows {
    pub count: usize,
    /// The vectors in a row of the result.
    pub vectors: usize,
    epsilon: InputScalar,
    #[cube(comptime)]
    pub layout: RowLayout,
}

#[cube]
impl Rows {
    /// This unit's row among those that a cube takes together as number `block`.
    pub fn row(&self, block: usize) -> usize {
        let groups = comptime!(self.layout.groups);
        block * comptime!(groups.count()) + UNIT_POS as usize / comptime!(groups.size)
    }

    /// Which vector of its row is this unit's `item`th. It may be past the end.
    pub fn vector(&self, item: usize) -> usize {
        let size = comptime!(self.layout.groups.size);
        item * size + UNIT_POS as usize % size
    }

    /// The number of a vector in the whole result, held within it.
    pub fn index(&self, row: usize, item: usize) -> usize {
        row.min(self.count - 1) * self.vectors + self.vector(item).min(self.vectors - 1)
    }

    pub fn exists(&self, row: usize, item: usize) -> bool {
        (row < self.count) & (self.vector(item) < self.vectors)
    }

    /// The activation's value and slope, given the piece that won.
    pub fn activate<A: Float, N: Size>(
        &self,
        winner: Vector<A, N>,
    ) -> (Vector<A, N>, Vector<A, N>) {
        let mut values = winner;
        let mut slopes = Vector::<A, N>::new(A::new(1.0f32));
        if comptime!(self.layout.activation == Activation::Mish) {
            #[unroll]
            for lane in 0..N::value() {
                let (value, slope) = mish::<A>(winner.extract(lane), A::new(SATURATION as f32));
                values.insert(lane, value);
                slopes.insert(lane, slope);
            }
        }
        (values, slopes)
    }

    /// `values`, or zeros if `item` is past the end of the row.
    pub fn within<A: Float, N: Size>(&self, item: usize, values: Vector<A, N>) -> Vector<A, N> {
        select(
            self.vector(item) < self.vectors,
            values,
            Vector::new(A::new(0.0f32)),
        )
    }

    /// A row's mean in every lane, from each unit's `sums`. Every unit of the cube must call it.
    pub fn mean<A: Float, N: Size>(&self, sums: Vector<A, N>) -> Vector<A, N> {
        let mut own = sums.extract(0usize);
        #[unroll]
        for lane in 1..N::value() {
            own += sums.extract(lane);
        }
        let mut group = GroupReduce::<A, Const<1>>::plane_raking(comptime!(self.layout.groups));
        let sum = group.reduce::<Sum>(Vector::new(own)).extract(0usize);
        Vector::new(sum / A::cast_from(self.vectors * N::value()))
    }

    /// Gives a row mean 0 and variance 1, and returns the factor that it was scaled by.
    /// Every unit of the cube must call it.
    pub fn standardise<A: Float, N: Size>(&self, values: &mut Array<Vector<A, N>>) -> Vector<A, N> {
        let items = comptime!(self.layout.items);
        let unroll = comptime!(self.layout.unrolls_items());
        // A large mean would be rounded by more than a flat row varies. Differences from the row's
        // first element have a small one, and are exactly 0 in a constant row.
        let first = broadcast_first::<A>(values[0].extract(0usize), comptime!(self.layout.groups));
        let mut sums = Vector::<A, N>::new(A::new(0.0f32));
        #[unroll(unroll)]
        for item in 0..items {
            values[item] -= Vector::new(first);
            sums += self.within::<A, N>(item, values[item]);
        }
        let mean = self.mean::<A, N>(sums);
        let mut squares = Vector::<A, N>::new(A::new(0.0f32));
        #[unroll(unroll)]
        for item in 0..items {
            let centred = self.within::<A, N>(item, values[item] - mean);
            values[item] = centred;
            squares += centred * centred;
        }
        let variance = self.mean::<A, N>(squares).extract(0usize);
        let factor = Vector::new((variance + self.epsilon.get::<A>()).sqrt().recip());
        #[unroll(unroll)]
        for item in 0..items {
            values[item] *= factor;
        }
        factor
    }
}

#[cube]
pub(super) fn packed<T: Numeric, N: Size>(lanes: &Array<T>) -> Vector<T, N> {
    let mut vector = Vector::<T, N>::empty();
    #[unroll]
    for lane in 0..N::value() {
        vector.insert(lane, lanes[lane]);
    }
    vector
}
