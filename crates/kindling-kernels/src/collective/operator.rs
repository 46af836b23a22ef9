use cubecl::prelude::*;

mod defined {
    cubecl::define_scalar!(pub Acc);
    cubecl::define_scalar!(pub Stored);
}

/// The type that an [`Operator`] computes in, fixed at each launch: f32 for halves and f32, f64 for
/// f64, and for integers their own type, widened to 32 bits.
pub type Acc = defined::Acc;

/// The type of the tensors themselves.
pub(crate) type Stored = defined::Stored;

/// What an [`Operator`] remembers of a stretch of elements.
pub type State<Parts> = Vector<Acc, Parts>;

/// An associative way to combine stretches of elements. It need not commute.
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

    /// The state of one stretch followed by another.
    fn combine(earlier: State<Self::Parts>, later: State<Self::Parts>) -> State<Self::Parts>;

    /// The result that a state stands for.
    fn value(state: State<Self::Parts>) -> Acc;
}

/// An [`Operator`] with the shortcuts that kernels use. Any operator is one; those that can do
/// better than the obvious implement this directly.
#[cube]
pub(crate) trait Combiner: Send + Sync + 'static {
    type Parts: Size;
    type Shortcut: Shortcut<Self::Parts>;

    fn identity() -> State<Self::Parts>;

    fn combine(earlier: State<Self::Parts>, later: State<Self::Parts>) -> State<Self::Parts>;

    /// Adds one element to a stretch. Only the linear recurrence has a `gate`.
    fn append(state: State<Self::Parts>, x: Acc, gate: Acc) -> State<Self::Parts>;

    /// Turns the state of a whole prefix into the form that `advance` and `value` take. Nothing
    /// will come before it, so that form may be simpler.
    fn settle(prefix: State<Self::Parts>) -> State<Self::Parts>;

    /// As `append`, on a settled state.
    fn advance(state: State<Self::Parts>, x: Acc, gate: Acc) -> State<Self::Parts>;

    fn value(state: State<Self::Parts>) -> Acc;
}

/// A cheaper way to the state of a short stretch, which holds for all but extreme elements.
#[cube]
pub(crate) trait Shortcut<Parts: Size>: Send + Sync + 'static {
    fn exists() -> comptime_type!(bool);

    /// The tally of no elements.
    fn start() -> State<Parts>;

    fn tally(tally: State<Parts>, x: Acc) -> State<Parts>;

    /// The operator's state for a tally, and whether that can be trusted.
    fn finish(tally: State<Parts>) -> (State<Parts>, bool);
}

pub(crate) struct NoShortcut;

#[cube]
impl<Parts: Size> Shortcut<Parts> for NoShortcut {
    fn exists() -> comptime_type!(bool) {
        comptime!(false)
    }

    fn start() -> State<Parts> {
        State::<Parts>::empty()
    }

    fn tally(tally: State<Parts>, _x: Acc) -> State<Parts> {
        tally
    }

    fn finish(tally: State<Parts>) -> (State<Parts>, bool) {
        (tally, false.runtime())
    }
}

#[cube]
impl<O: Operator> Combiner for O {
    type Parts = O::Parts;
    type Shortcut = NoShortcut;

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

pub(crate) struct Sum;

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
