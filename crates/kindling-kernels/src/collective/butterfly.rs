//! Sums and maxima down the columns of a group of units, whose size is known only at run time.

use cubecl::prelude::*;

/// An aligned group of `size` units, in which those `breadth` apart share a column. Both are powers
/// of two, and the same throughout a cube.
#[derive(CubeType)]
pub(crate) struct Butterfly<A: Float, N: Size> {
    breadth: usize,
    size: usize,
    slots: Shared<[Vector<A, N>]>,
    #[cube(comptime)]
    plane: Option<usize>,
}

#[cube]
impl<A: Float, N: Size> Butterfly<A, N> {
    pub fn new(
        breadth: usize,
        size: usize,
        #[comptime] units: usize,
        #[comptime] plane: Option<usize>,
    ) -> Butterfly<A, N> {
        Butterfly::<A, N> {
            breadth,
            size,
            slots: Shared::new_slice(units),
            plane,
        }
    }

    /// Whether this unit is the first in its column.
    pub fn leads(&self) -> bool {
        UNIT_POS as usize & (self.size - 1) < self.breadth
    }

    /// The largest value in this unit's column. Every unit of the cube must call it.
    pub fn max(&mut self, own: Vector<A, N>) -> Vector<A, N> {
        self.trade(own, true)
    }

    /// The sum of this unit's column. Every unit of the cube must call it.
    pub fn sum(&mut self, own: Vector<A, N>) -> Vector<A, N> {
        self.trade(own, false)
    }

    /// Partners trade values at doubling distances, so that all end with the same bits.
    fn trade(&mut self, own: Vector<A, N>, #[comptime] largest: bool) -> Vector<A, N> {
        let mut total = own;
        let mut reach = self.breadth;
        if comptime!(self.plane.is_some()) {
            // A shuffle takes in only the units that reach it together.
            sync_cube();
            while reach < self.size.min(comptime!(self.plane.unwrap_or(1))) {
                let mut other = Vector::<A, N>::empty();
                #[unroll]
                for lane in 0..N::value() {
                    other.insert(lane, plane_shuffle_xor(total.extract(lane), reach as u32));
                }
                total = join::<A, N>(total, other, largest);
                reach *= 2;
            }
        }
        let unit = UNIT_POS as usize;
        while reach < self.size {
            sync_cube();
            self.slots[unit] = total;
            sync_cube();
            total = join::<A, N>(total, self.slots[unit ^ reach], largest);
            reach *= 2;
        }
        total
    }
}

/// The larger of each pair of lanes, or their sum.
#[cube]
pub(crate) fn join<A: Float, N: Size>(
    a: Vector<A, N>,
    b: Vector<A, N>,
    #[comptime] largest: bool,
) -> Vector<A, N> {
    if largest { max(a, b) } else { a + b }
}
