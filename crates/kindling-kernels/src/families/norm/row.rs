//! How a group of units holds a row, and the row's statistics.

use cubecl::prelude::*;

use super::policy::Tuning;
use super::spec::Steps;
use crate::launch::{Launcher, Optional, OptionalExpand, TripCount, accumulator};
use crate::primitives::activation::pointwise::Curve;
use crate::primitives::groups::{Groups, broadcast_first};
use crate::primitives::operator::Sum;
use crate::primitives::policy::activation::FEW_PIECES;
use crate::primitives::reduce::{BlockedSum, Blocks, GroupReduce};

/// The part of a launch that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RowLayout {
    pub groups: Groups,
    pub pieces: usize,
    pub centres: bool,
    pub width: usize,
    /// The vectors of a row that each unit holds.
    pub items: usize,
    /// Whether those are few enough for registers. The backward pass then loads its next row while
    /// it works on one.
    pub unrolls_items: bool,
    /// Whether the backward pass stores the pieces' gradients through shared memory.
    pub exchanges_parts: bool,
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
        let parts_bytes = groups.units * steps.pieces * width * dtype.size();
        Self {
            groups,
            pieces: steps.pieces,
            centres: steps.centres,
            width,
            items,
            unrolls_items: items <= tuning.items,
            exchanges_parts: (2..=FEW_PIECES).contains(&steps.pieces)
                && groups.size > 1
                && parts_bytes <= launcher.shared_bytes() / 2,
        }
    }

    /// The elements of a row that each unit has room for.
    pub fn elements(&self) -> usize {
        self.items * self.width
    }

    pub fn unrolls_pieces(&self) -> bool {
        self.pieces <= FEW_PIECES
    }

    pub fn arg(self, [rows, columns]: [usize; 2], steps: &Steps, dtype: ElemType) -> RowsLaunch {
        let epsilon = InputScalar::new(steps.epsilon, accumulator(dtype));
        let curve = steps.pointwise.map(|function| function.arg(dtype));
        let share = InputScalar::new((columns as f64).recip(), accumulator(dtype));
        let [items, pieces] = [self.items, self.pieces].map(TripCount::arg);
        RowsLaunch::new(
            rows,
            columns / self.width,
            share,
            epsilon,
            curve,
            items,
            pieces,
            self,
        )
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
    /// The weight of one element in a mean.
    share: InputScalar,
    epsilon: InputScalar,
    curve: Optional<Curve>,
    /// The layout's items and pieces, for loops over them.
    pub items: TripCount,
    pub pieces: TripCount,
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
        let vector = select(self.has(item), self.vector(item), self.vectors - 1);
        row.min(self.count - 1) * self.vectors + vector
    }

    pub fn exists(&self, row: usize, item: usize) -> bool {
        (row < self.count) & self.has(item)
    }

    /// Whether this unit's `item`th vector is within the row. Only its last may not be.
    fn has(&self, item: usize) -> bool {
        (item + 1 < comptime!(self.layout.items)) | (self.vector(item) < self.vectors)
    }

    /// The activation's value and slope, given the piece that won.
    pub fn activate<A: Float, N: Size>(
        &self,
        winner: Vector<A, N>,
    ) -> (Vector<A, N>, Vector<A, N>) {
        #[comptime]
        match &self.curve {
            Optional::Some(curve) => curve.at::<A, N>(winner),
            Optional::None => (winner, Vector::<A, N>::new(A::new(1.0f32))),
        }
    }

    /// `values`, or zeros if `item` is past the end of the row.
    pub fn within<A: Float, N: Size>(&self, item: usize, values: Vector<A, N>) -> Vector<A, N> {
        select(self.has(item), values, Vector::new(A::new(0.0f32)))
    }

    /// A row's means of `M` quantities at once, from each unit's `sums` of them. Every unit of the
    /// cube must call it.
    pub fn means<A: Float, M: Size>(&self, sums: Vector<A, M>) -> Vector<A, M> {
        let mut group = GroupReduce::<A, M>::plane_raking(comptime!(self.layout.groups));
        group.reduce::<Sum>(sums) * Vector::new(self.share.get::<A>())
    }

    /// Takes the row's first element from all of them, and gives this unit's sum of what is left.
    /// Every unit of the cube must call it.
    ///
    /// A large mean would be rounded by more than a flat row varies. These differences have a small
    /// one, and are exactly 0 in a constant row.
    pub fn shift<A: Float, N: Size>(&self, values: &mut Array<Vector<A, N>>) -> A {
        let unroll = comptime!(self.layout.unrolls_items);
        let own = values[0].extract(0usize);
        let first = broadcast_first::<A>(own, comptime!(self.layout.groups));
        let blocks = comptime!(Blocks::of(self.layout.items));
        let mut sum = BlockedSum::<A, N>::new(A::new(-0.0f32), blocks);
        #[unroll(unroll)]
        for item in 0..self.items.get() {
            values[item] -= Vector::new(first);
            sum.add(item, self.within::<A, N>(item, values[item]));
        }
        sum.total()
    }

    /// Takes `mean` from the row, zeroes what is past its end, and gives this unit's sum of squares.
    pub fn centre<A: Float, N: Size>(&self, values: &mut Array<Vector<A, N>>, mean: A) -> A {
        let unroll = comptime!(self.layout.unrolls_items);
        let blocks = comptime!(Blocks::of(self.layout.items));
        let mut squares = BlockedSum::<A, N>::new(A::new(0.0f32), blocks);
        #[unroll(unroll)]
        for item in 0..self.items.get() {
            let centred = self.within::<A, N>(item, values[item] - Vector::new(mean));
            values[item] = centred;
            squares.add(item, centred * centred);
        }
        squares.total()
    }

    /// What gives a row of this `variance` a mean square of 1.
    pub fn factor<A: Float>(&self, variance: A) -> A {
        (variance + self.epsilon.get::<A>()).sqrt().recip()
    }

    /// Gives a row a mean square of 1, and a mean of 0 if the norm centres. Every unit of the cube
    /// must call it.
    pub fn standardise<A: Float, N: Size>(&self, values: &mut Array<Vector<A, N>>) {
        let unroll = comptime!(self.layout.unrolls_items);
        let mut mean = A::new(0.0f32);
        if comptime!(self.layout.centres) {
            let sum = Vector::new(self.shift::<A, N>(values));
            mean = self.means::<A, Const<1>>(sum).extract(0usize);
        }
        let squares = Vector::new(self.centre::<A, N>(values, mean));
        let factor = self.factor::<A>(self.means::<A, Const<1>>(squares).extract(0usize));
        #[unroll(unroll)]
        for item in 0..self.items.get() {
            values[item] *= Vector::new(factor);
        }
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
