//! How a group of units holds a row, and the row's statistics.

use cubecl::prelude::*;

use super::policy::Tuning;
use super::spec::Steps;
use crate::launch::{Launcher, accumulator};
use crate::primitives::activation::pointwise::Curve;
use crate::primitives::groups::{Groups, broadcast_first};
use crate::primitives::operator::Sum;
use crate::primitives::policy::activation::FEW_PIECES;
use crate::primitives::reduce::GroupReduce;

/// The part of a launch that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RowLayout {
    pub groups: Groups,
    pub pieces: usize,
    pub centres: bool,
    pub width: usize,
    /// The vectors of a row that each unit holds.
    pub items: usize,
    /// Whether those are few enough for registers.
    pub unrolls_items: bool,
}

impl RowLayout {
    /// `columns` are those of the result.
    pub fn new(
        launcher: &Launcher,
        dtype: ElemType,
        columns: usize,
        steps: &Steps,
        tuning: &Tuning,
    ) -> Self {
        let few = steps.pieces <= FEW_PIECES;
        let widest = if few { tuning.widest_vector } else { 1 };
        let width = launcher.vector_width_dividing(dtype, columns).min(widest);
        let vectors = (columns / width).max(1);
        let wanted = tuning.items.min(tuning.elements / width);
        let groups = Groups::for_rows(launcher, vectors, wanted, tuning.units);
        let items = vectors.div_ceil(groups.size);
        Self {
            groups,
            pieces: steps.pieces,
            centres: steps.centres,
            width,
            items,
            unrolls_items: items <= tuning.items,
        }
    }

    pub fn unrolls_pieces(&self) -> bool {
        self.pieces <= FEW_PIECES
    }

    pub fn arg(self, [rows, columns]: [usize; 2], steps: &Steps, dtype: ElemType) -> RowsLaunch {
        let epsilon = InputScalar::new(steps.epsilon, accumulator(dtype));
        let curve = steps.pointwise.map(|function| function.arg(dtype));
        RowsLaunch::new(rows, columns / self.width, epsilon, curve.into(), self)
    }
}

/// The rows of a tensor whose last dim they run along, and their length.
pub(super) fn as_matrix(shape: &[usize]) -> [usize; 2] {
    let (&columns, leading) = shape.split_last().expect("the shape was checked");
    [leading.iter().product(), columns]
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Rows {
    pub count: usize,
    /// The vectors in a row of the result.
    pub vectors: usize,
    epsilon: InputScalar,
    curve: ComptimeOption<Curve>,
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
        #[comptime]
        match &self.curve {
            ComptimeOption::Some(curve) => curve.at::<A, N>(winner),
            ComptimeOption::None => (winner, Vector::<A, N>::new(A::new(1.0f32))),
        }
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

    /// Gives a row a mean square of 1, and a mean of 0 if the norm centres. Returns the factor that
    /// it was scaled by. Every unit of the cube must call it.
    pub fn standardise<A: Float, N: Size>(&self, values: &mut Array<Vector<A, N>>) -> Vector<A, N> {
        let items = comptime!(self.layout.items);
        let unroll = comptime!(self.layout.unrolls_items);
        let mut mean = Vector::<A, N>::new(A::new(0.0f32));
        if comptime!(self.layout.centres) {
            // A large mean would be rounded by more than a flat row varies. Differences from the
            // row's first element have a small one, and are exactly 0 in a constant row.
            let own = values[0].extract(0usize);
            let first = broadcast_first::<A>(own, comptime!(self.layout.groups));
            let mut sums = Vector::<A, N>::new(A::new(0.0f32));
            #[unroll(unroll)]
            for item in 0..items {
                values[item] -= Vector::new(first);
                sums += self.within::<A, N>(item, values[item]);
            }
            mean = self.mean::<A, N>(sums);
        }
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
