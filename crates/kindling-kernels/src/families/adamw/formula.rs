//! AdamW's arithmetic on one vector.

use cubecl::prelude::*;

/// A running mean, after a value that counts for `share` of it.
#[cube]
pub(super) fn blend<A: Float, N: Size>(
    old: Vector<A, N>,
    new: Vector<A, N>,
    share: A,
) -> Vector<A, N> {
    old * Vector::new(A::new(1.0f32) - share) + new * Vector::new(share)
}

/// How one step moves a parameter, given its moments.
#[derive(CubeType)]
pub(super) struct Descent<A: Float> {
    /// What weight decay leaves of the parameter.
    pub shrink: A,
    /// The learning rate, times the first moment's bias correction.
    pub unbiased_rate: A,
    pub unbias_second: A,
    pub epsilon: A,
}

#[cube]
impl<A: Float> Descent<A> {
    pub fn apply<N: Size>(
        &self,
        value: Vector<A, N>,
        first: Vector<A, N>,
        square: Vector<A, N>,
        #[comptime] cautious: bool,
    ) -> Vector<A, N> {
        let spread = (square * Vector::new(self.unbias_second)).sqrt() + Vector::new(self.epsilon);
        let change = first / spread * Vector::new(self.unbiased_rate);
        let mut decayed = value * Vector::new(self.shrink);
        if cautious {
            let zeros = Vector::<A, N>::new(A::new(0.0f32));
            let positive = value.greater_equal(&zeros);
            decayed = select_many(
                first.greater_equal(&zeros),
                select_many(positive, decayed, value),
                select_many(positive, value, decayed),
            );
        }
        decayed - change
    }
}
