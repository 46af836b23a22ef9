//! The forward pass of every scan.

use cubecl::ir::UIntKind;
use cubecl::prelude::*;

use super::engine::run::{Initial, fold, replay, restart, settle, step_at};
use super::engine::{
    Carry, Exchange, Footprint, Geometry, Plan, Tile, TileIterator, TileState, TileStateBuffer,
    Word, no_vectors,
};
use super::operators::{Extremum, LogSumExp, Product, WrappingProduct};
use super::policy::{GATED_RECURRENCE, RECURRENCE, SCAN, SCAN_WITH_CUBE_BARRIERS};
use super::spec::{Gating, ScanOp, ScanSpec, check_dims};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Strided, Target, TensorHandle,
    accumulator, check,
};
use crate::primitives::cache::Prefetch;
use crate::primitives::fast_math::{self, sigmoids};
use crate::primitives::operator::{Operator, ScanOperator, Sum};
use crate::primitives::scan::Aggregate;
use crate::primitives::types::{Acc, Stored, Width};

fn plan<'a, O: ScanOperator>(
    launcher: &Launcher,
    x: &TensorHandle,
    gating: Option<Gating>,
    buffers: usize,
    spec: &ScanSpec<'a>,
) -> Plan<'a> {
    let usual = match gating {
        None => SCAN,
        Some(Gating::Given) => RECURRENCE,
        Some(Gating::Logits) => GATED_RECURRENCE,
    };
    let footprint = Footprint {
        inputs: usual.inputs,
        buffers,
        parts: 2 * O::Parts::value(),
    };
    let plan = Plan::new(launcher, x, spec, usual, footprint);
    if gating.is_none() && plan.shape.innermost && !launcher.syncs_planes() {
        let smaller = Plan::new(launcher, x, spec, SCAN_WITH_CUBE_BARRIERS, footprint);
        if smaller.shape.carry != Carry::LookBack {
            return smaller;
        }
    }
    let leaves_registers = O::Parts::value() == 1 && x.dtype.size() <= 4;
    if plan.shape.carry == Carry::LookBack && leaves_registers {
        return plan.with_larger_tiles(launcher, x, usual, footprint);
    }
    plan
}

/// Replaces each element of `x` with the result of `op` over all the elements up to it. `x` may
/// hold floats or integers.
///
/// ```
/// # use kindling_kernels::scan::{ScanOp, ScanSpec, scan};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// // An exclusive sum turns lengths into offsets.
/// let lengths = device.ints(&[3], &[3, 1, 2]);
/// let mut spec = ScanSpec::new(&[0]);
/// spec.exclusive = true;
/// let offsets = scan(launcher, lengths, ScanOp::Sum, &spec)?;
/// assert_eq!(device.read_ints(&offsets), [0, 3, 4]);
/// # Ok(()) });
/// ```
pub fn scan(
    launcher: &Launcher,
    mut x: TensorHandle,
    op: ScanOp,
    spec: &ScanSpec,
) -> Result<TensorHandle, KernelError> {
    let dtype = x.dtype;
    if matches!(op, ScanOp::Sum | ScanOp::Prod) {
        // The bits are the same, and only unsigned overflow is defined in every kernel language.
        x.dtype = unsigned(dtype);
    }
    let mut scanned = match op {
        ScanOp::Sum => scan_with::<Sum>(launcher, x, spec),
        ScanOp::Prod if dtype.is_float() => checked::<Product>(launcher, x, spec),
        ScanOp::Prod => scan_with::<WrappingProduct>(launcher, x, spec),
        ScanOp::Max => scan_with::<Extremum<true>>(launcher, x, spec),
        ScanOp::Min => scan_with::<Extremum<false>>(launcher, x, spec),
        ScanOp::LogSumExp => {
            check::float("x", &x).and_then(|()| checked::<LogSumExp>(launcher, x, spec))
        }
    }?;
    scanned.dtype = dtype;
    Ok(scanned)
}

fn unsigned(dtype: ElemType) -> ElemType {
    match (dtype, dtype.size()) {
        (ElemType::Int(_), 1) => UIntKind::U8.into(),
        (ElemType::Int(_), 2) => UIntKind::U16.into(),
        (ElemType::Int(_), 4) => UIntKind::U32.into(),
        (ElemType::Int(_), 8) => UIntKind::U64.into(),
        _ => dtype,
    }
}

/// Scans `x` with any associative operator.
///
/// This one carries the last non-zero element forward, and does not commute:
///
/// ```
/// use cubecl::prelude::*;
/// use kindling_kernels::scan::{Acc, Operator, ScanSpec, State, scan_with};
///
/// struct FillForward;
///
/// #[cube]
/// impl Operator for FillForward {
///     type Parts = Const<1>;
///
///     fn identity() -> State<Const<1>> {
///         Vector::new(Acc::from_int(0))
///     }
///
///     fn lift(x: Acc) -> State<Const<1>> {
///         Vector::new(x)
///     }
///
///     fn combine(earlier: State<Const<1>>, later: State<Const<1>>) -> State<Const<1>> {
///         select(Self::value(later) == Acc::from_int(0), earlier, later)
///     }
///
///     fn value(state: State<Const<1>>) -> Acc {
///         state.extract(0usize)
///     }
/// }
///
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let x = device.floats(&[5], &[3.0, 0.0, 0.0, 5.0, 0.0]);
/// let filled = scan_with::<FillForward>(launcher, x, &ScanSpec::new(&[0]))?;
/// assert_eq!(device.read(&filled), [3.0, 3.0, 3.0, 5.0, 5.0]);
/// # Ok(()) });
/// ```
pub fn scan_with<O: Operator>(
    launcher: &Launcher,
    x: TensorHandle,
    spec: &ScanSpec,
) -> Result<TensorHandle, KernelError> {
    checked::<O>(launcher, x, spec)
}

fn checked<O: ScanOperator>(
    launcher: &Launcher,
    x: TensorHandle,
    spec: &ScanSpec,
) -> Result<TensorHandle, KernelError> {
    if !matches!(
        x.dtype,
        ElemType::Float(_) | ElemType::Int(_) | ElemType::UInt(_)
    ) {
        return Err(check::wrong_type("x", x.dtype, "a float or an integer"));
    }
    check_dims(x.shape(), spec.dims, spec.counts())?;
    launch::<O>(launcher, x, None, None, None, spec)
}

/// Launches on arguments that have been checked. It writes the final state of each sequence that
/// has steps to `finals`.
pub(super) fn launch<O: ScanOperator>(
    launcher: &Launcher,
    x: TensorHandle,
    gates: Option<(&TensorHandle, Gating)>,
    initial: Option<&TensorHandle>,
    finals: Option<&Output>,
    spec: &ScanSpec,
) -> Result<TensorHandle, KernelError> {
    if x.shape().num_elements() == 0 {
        return Ok(x);
    }
    let (gates, gating) = gates.unzip();
    let buffers = 1 + usize::from(initial.is_some()) + usize::from(finals.is_some());
    let plan = plan::<O>(launcher, &x, gating, buffers, spec);
    let (order, width) = (&plan.order, plan.shape.width);
    let out = plan.output_over(launcher, &x);
    let tile_state = TileStateBuffer::new::<O>(launcher, &plan, x.dtype)?;
    let grid = plan.grid(
        launcher,
        [
            Some(&x),
            gates,
            initial,
            finals.map(|finals| &finals.tensor),
            tile_state.tensor(),
        ]
        .into_iter()
        .flatten(),
    )?;
    // SAFETY: `Tile` and `Target` keep every access within its tensor, and the tile state has room
    // for every partition of the plan.
    unsafe {
        scan_forward::launch_unchecked::<O, Stored, Acc, Word, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Strided::arg(&x, order, width),
            gates.map(|gates| Strided::arg(gates, order, width)),
            initial.map(|initial| Strided::arg(initial, order, 1)),
            out.arg(),
            finals.map(Output::arg),
            Geometry::arg(&plan),
            tile_state.arg(),
            gating,
            spec.reverse,
            spec.exclusive,
            [x.dtype, accumulator(x.dtype), tile_state.word],
            plan.shape.width,
        );
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_forward<O: ScanOperator, E: Float, A: Float, W: Int, V: Size>(
    x: &Strided<Stored, Width>,
    given_gates: &Optional<Strided<Stored, Width>>,
    initial: &Initial,
    out: &mut Target<Stored, Width>,
    finals: &mut Optional<Target<Stored, Const<1>>>,
    geometry: &Geometry,
    tile_state: &Optional<TileState>,
    #[comptime] gating: Option<Gating>,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
    #[define(E, A, W)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let mut exchange = Exchange::new(comptime!(geometry.shape.exchange_shape));
    let mut iter = TileIterator::<O>::new(geometry, tile_state, reverse);
    let mut fetched = no_vectors(comptime!(geometry.shape));
    let mut fetched_gates = no_vectors(comptime!(geometry.shape));
    if comptime!(geometry.shape.double_buffered) {
        let first = iter.tile(geometry);
        first.fetch_into(x, &mut fetched);
        first.fetch_any(given_gates, &mut fetched_gates);
    }
    while iter.active {
        let mut tile = iter.tile(geometry);
        if comptime!(!geometry.shape.double_buffered) {
            tile.fetch_into(x, &mut fetched);
            tile.fetch_any(given_gates, &mut fetched_gates);
        }
        let mut ahead = Prefetch::new();
        iter.prefetch(geometry, &tile, x, &mut ahead);
        if comptime!(gating == Some(Gating::Logits)) {
            iter.prefetch_any(geometry, &tile, given_gates, &mut ahead);
        }
        iter.load_flags(geometry, &mut tile);
        let mut gates = if given_gates.is_some() {
            tile.arrange(&fetched_gates, &mut exchange)
        } else {
            tile.blank()
        };
        let mut elements = tile.arrange(&fetched, &mut exchange);
        if iter.loads_next() {
            let next = iter.next_tile(geometry);
            next.fetch_into(x, &mut fetched);
            next.fetch_any(given_gates, &mut fetched_gates);
        }
        if comptime!(gating == Some(Gating::Logits)) {
            #[unroll]
            for at in 0..comptime!(geometry.shape.items * geometry.shape.width) {
                let (replaced, kept) = sigmoids::<Acc>(gates[at], fast_math::suits::<Stored>());
                gates[at] = kept;
                elements[at] *= replaced;
            }
        }

        let prefix = iter.prefix(
            &fold::<O>(geometry, &tile, &elements, &gates, initial, reverse),
            tile_state,
        );
        if iter.writes {
            #[comptime]
            if let Optional::Some(finals) = finals {
                write_finals::<O>(
                    geometry, &tile, &prefix, &elements, &gates, initial, finals, reverse,
                );
            }
            replay::<O>(
                geometry,
                &tile,
                prefix,
                &mut elements,
                &gates,
                initial,
                reverse,
                exclusive,
            );
            tile.store(&elements, &mut exchange, out);
        }
        iter.keep_prefetch(geometry, &ahead);
        iter.advance();
    }
}

/// Writes the state after each step of the run that is the last of its sequence. Few runs have one.
#[cube]
fn write_finals<O: ScanOperator>(
    geometry: &Geometry,
    tile: &Tile,
    prefix: &Aggregate<O>,
    elements: &Array<Acc>,
    gates: &Array<Acc>,
    initial: &Initial,
    finals: &mut Target<Stored, Const<1>>,
    #[comptime] reverse: bool,
) {
    let (run, lanes) = (comptime!(tile.shape.run()), comptime!(tile.shape.lanes()));
    if tile.opens_anywhere(comptime!(!reverse)) {
        let mut state = Aggregate::<O>::identity(lanes);
        state.set(prefix);
        settle::<O>(&mut state);
        #[unroll]
        for turn in 0..run {
            let step = comptime!(step_at(turn, run, reverse));
            restart::<O>(&mut state, geometry, tile, initial, step, reverse, true);
            #[unroll]
            for lane in 0..lanes {
                let at = comptime!(step * lanes + lane);
                state.states[lane] = O::advance(state.states[lane], elements[at], gates[at]);
            }
            if tile.opens(step, comptime!(!reverse)) & tile.holds(step) {
                let sequence = geometry.sequence(tile, step);
                #[unroll]
                for lane in 0..lanes {
                    finals.write(
                        sequence + lane,
                        Vector::cast_from(O::value(state.states[lane])),
                    );
                }
            }
        }
    }
}
