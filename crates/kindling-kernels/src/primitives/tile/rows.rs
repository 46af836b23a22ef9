//! Arithmetic along the rows of an accumulator.

use cubecl::prelude::*;

use super::accumulator::AccumulatorShape;
use super::ptx;
use super::tiles::Tiles;
use crate::primitives::math;
use crate::primitives::operator::ReduceOp;
use crate::primitives::types::Acc;

/// The reduction over the units that share a row.
#[derive(CubeType)]
pub(crate) struct RowReduce {
    slots: Shared<[Acc]>,
    #[cube(comptime)]
    shape: AccumulatorShape,
}

impl AccumulatorShape {
    /// The elements of shared memory that a [`RowReduce`] of this shape takes.
    pub fn row_reduce_slots(self) -> usize {
        match self.tiles.is_plain() && self.tiles.lanes > 1 {
            true => self.rows * self.tiles.lanes,
            false => 0,
        }
    }
}

#[cube]
impl RowReduce {
    pub fn new(#[comptime] shape: AccumulatorShape) -> RowReduce {
        RowReduce {
            slots: Shared::<[Acc]>::new_slice(comptime!(shape.row_reduce_slots().max(1))),
            shape,
        }
    }

    /// Turns this unit's value for each of its own rows into that row's, with the same bits in all
    /// the units that share it. Every multiplier must call it.
    pub fn reduce<O: ReduceOp>(&mut self, values: &mut Array<Acc>) {
        let shape = comptime!(self.shape);
        let (units, lanes) = (comptime!(shape.tiles.units), comptime!(shape.tiles.lanes));
        if comptime!(shape.row_reduce_slots() > 0) {
            let unit = UNIT_POS as usize;
            sync_cube();
            #[unroll]
            for row in 0..comptime!(shape.own_rows()) {
                self.slots[row * units + unit] = values[row];
            }
            sync_cube();
            #[unroll]
            for row in 0..comptime!(shape.own_rows()) {
                let first = row * units + unit / lanes * lanes;
                let mut total = self.slots[first];
                for lane in 1..lanes {
                    total = combine::<O>(total, self.slots[first + lane]);
                }
                values[row] = total;
            }
        } else {
            #[unroll]
            for row in 0..comptime!(shape.own_rows()) {
                #[unroll]
                for round in 0..comptime!(shape.tiles.lanes.ilog2()) {
                    let other = plane_shuffle_xor(values[row], comptime!(1u32 << round));
                    values[row] = combine::<O>(values[row], other);
                }
            }
        }
    }
}

#[cube]
fn combine<O: ReduceOp>(a: Acc, b: Acc) -> Acc {
    O::reduce::<Acc, Const<1>>(Vector::new(a), Vector::new(b)).extract(0usize)
}

/// `2^x`. Beside NVIDIA's tensor cores it is one instruction, which is right to two ulps.
#[cube]
pub(crate) fn exp2(x: Acc, #[comptime] tiles: Tiles) -> Acc {
    if comptime!(tiles.kind.is_nvidia()) {
        Acc::cast_from(ptx::special::exp2(f32::cast_from(x)))
    } else if math::is_double::<Acc>() {
        math::exp::<Acc>(x * Acc::cast_from(std::f64::consts::LN_2))
    } else {
        math::exp::<Acc>(x * Acc::cast_from(std::f32::consts::LN_2))
    }
}
