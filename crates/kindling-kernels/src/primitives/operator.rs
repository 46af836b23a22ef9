//! The operators that scans and reductions are generic over.

use cubecl::prelude::*;

use super::types::Acc;

/// What an [`Operator`] remembers of a range of elements.
pub type State<Parts> = Vector<Acc, Parts>;

/// An associative way to combine ranges of elements. It need not commute.
///
/// [`scan_with`](crate::scan::scan_with) has an example.
#[cube]
pub trait Operator: Send + Sync + 'static {
    /// The numbers in a state: `Const<1>`, `Const<2>` or `Const<4>`.
    type Parts: Size;

    /// The state of no elements.
    fn identity() -> State<Self::Parts>;

    /// The state of the one element `x`.
    fn lift(x: Acc) -> State<Self::Parts>;

    /// The state of one range followed by another.
    fn combine(earlier: State<Self::Parts>, later: State<Self::Parts>) -> State<Self::Parts>;

    /// The result that a state stands for.
    fn value(state: State<Self::Parts>) -> Acc;
}

/// An [`Operator`] with the fast paths that kernels use. Any operator is one; those that can do
/// better than the obvious implement this directly.
#[cube]
pub(crate) trait ScanOperator: Send + Sync + 'static {
    type Parts: Size;
    type FastPath: FastPath<Self::Parts>;

    fn identity() -> State<Self::Parts>;

    fn combine(earlier: State<Self::Parts>, later: State<Self::Parts>) -> State<Self::Parts>;

    /// Adds one element to a range. Only the linear recurrence has a `gate`.
    fn append(state: State<Self::Parts>, x: Acc, gate: Acc) -> State<Self::Parts>;

    /// Turns the state of a whole prefix into the form that `advance` and `value` take. Nothing
    /// will come before it, so that form may be simpler.
    fn settle(prefix: State<Self::Parts>) -> State<Self::Parts>;

    /// As `append`, on a settled state.
    fn advance(state: State<Self::Parts>, x: Acc, gate: Acc) -> State<Self::Parts>;

    fn value(state: State<Self::Parts>) -> Acc;
}

/// A cheaper way to the state of a short range, which holds for all but extreme elements.
#[cube]
pub(crate) trait FastPath<Parts: Size>: Send + Sync + 'static {
    fn exists() -> comptime_type!(bool);

    /// The partial result of no elements.
    fn start() -> State<Parts>;

    fn push(partial: State<Parts>, x: Acc, gate: Acc) -> State<Parts>;

    /// The operator's state for a partial result, and whether that can be trusted.
    fn finish(partial: State<Parts>) -> (State<Parts>, bool);
}

pub(crate) struct NoFastPath;

#[cube]
impl<Parts: Size> FastPath<Parts> for NoFastPath {
    fn exists() -> comptime_type!(bool) {
        comptime!(false)
    }

    fn start() -> State<Parts> {
        State::<Parts>::empty()
    }

    fn push(partial: State<Parts>, _x: Acc, _gate: Acc) -> State<Parts> {
        partial
    }

    fn finish(partial: State<Parts>) -> (State<Parts>, bool) {
        (partial, false.runtime())
    }
}

#[cube]
impl<O: Operator> ScanOperator for O {
    type Parts = O::Parts;
    type FastPath = NoFastPath;

    fn identity() -> State<O::Parts> {
        <O as Operator>::identity()
    }

    fn combine(earlier: State<O::Parts>, later: State<O::Parts>) -> State<O::Parts> {
        <O as Operator>::combine(earlier, later)
    }

    fn append(state: State<O::Parts>, x: Acc, _gate: Acc) -> State<O::Parts> {
        <O as Operator>::combine(state, O::lift(x))
    }

    fn settle(prefix: State<O::Parts>) -> State<O::Parts> {
        prefix
    }

    fn advance(state: State<O::Parts>, x: Acc, _gate: Acc) -> State<O::Parts> {
        <O as Operator>::combine(state, O::lift(x))
    }

    fn value(state: State<O::Parts>) -> Acc {
        <O as Operator>::value(state)
    }
}

/// An associative and commutative way to combine vectors, lane by lane.
#[cube]
pub(crate) trait ReduceOp: Send + Sync + 'static {
    fn reduce<A: Float, N: Size>(a: Vector<A, N>, b: Vector<A, N>) -> Vector<A, N>;
}

/// The larger number. Whether a NaN wins is up to the device.
pub(crate) struct Max;

#[cube]
impl ReduceOp for Max {
    fn reduce<A: Float, N: Size>(a: Vector<A, N>, b: Vector<A, N>) -> Vector<A, N> {
        max(a, b)
    }
}

pub(crate) struct Sum;

#[cube]
impl ReduceOp for Sum {
    fn reduce<A: Float, N: Size>(a: Vector<A, N>, b: Vector<A, N>) -> Vector<A, N> {
        a + b
    }
}

#[cube]
impl Operator for Sum {
    type Parts = Const<1>;

    fn identity() -> State<Const<1>> {
        Vector::new(Acc::from_int(0))
    }

    fn lift(x: Acc) -> State<Const<1>> {
        Vector::new(x)
    }

    fn combine(earlier: State<Const<1>>, later: State<Const<1>>) -> State<Const<1>> {
        earlier + later
    }

    fn value(state: State<Const<1>>) -> Acc {
        state.extract(0usize)
    }
}
