//! What the backward pass needs of a whole row.

use cubecl::prelude::*;

use super::row::Rows;
use crate::primitives::reduce::{BlockedSum, Blocks};

#[derive(CubeType)]
pub(super) struct Moments<A: Float> {
    /// What standardises the centred row.
    pub factor: A,
    /// The mean of the gradient, or 0 if the norm does not centre.
    pub mean: A,
    /// The mean of the gradient times the standardised row.
    pub along: A,
}

#[cube]
impl<A: Float> Moments<A> {
    /// Also centres `values`. Each sum of the gradient shares a reduction with one of the row, since
    /// few rows are resident to hide those. Every unit of the cube must call it.
    pub fn of<N: Size>(
        values: &mut Array<Vector<A, N>>,
        grads: &Array<Vector<A, N>>,
        rows: &Rows,
    ) -> Moments<A> {
        let blocks = comptime!(Blocks::of(rows.layout.items));
        let unroll = comptime!(rows.layout.unrolls_items);
        let mut firsts = Vector::<A, Const<2>>::new(A::new(0.0f32));
        if comptime!(rows.layout.centres) {
            let mut sum = BlockedSum::<A, N>::new(A::new(-0.0f32), blocks);
            #[unroll(unroll)]
            for item in 0..rows.items.get() {
                sum.add(item, grads[item]);
            }
            firsts = both_means::<A>(rows.shift::<A, N>(values), sum.total(), rows);
        }
        let squares = rows.centre::<A, N>(values, firsts.extract(0usize));
        let mut products = BlockedSum::<A, N>::new(A::new(0.0f32), blocks);
        #[unroll(unroll)]
        for item in 0..rows.items.get() {
            products.add(item, grads[item] * values[item]);
        }
        let seconds = both_means::<A>(squares, products.total(), rows);
        let factor = rows.factor::<A>(seconds.extract(0usize));
        Moments::<A> {
            factor,
            mean: firsts.extract(1usize),
            along: seconds.extract(1usize) * factor,
        }
    }
}

#[cube]
fn both_means<A: Float>(of_row: A, of_grads: A, rows: &Rows) -> Vector<A, Const<2>> {
    let mut sums = Vector::<A, Const<2>>::new(of_row);
    sums.insert(1usize, of_grads);
    rows.means::<A, Const<2>>(sums)
}
