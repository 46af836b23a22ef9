//! Pooling the rows of each node's neighbours. The gradient is the same op against the edges.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::heads::{Heads, dims};
use super::table::{DeviceGraph, Edges, End, PLACE};
use crate::launch::{
    KernelError, Launcher, Matrix, Optional, OptionalExpand, RowVectors, TensorHandle, check,
};
use crate::primitives::math::reciprocal;
use crate::primitives::pooling::Pooling;
use crate::primitives::reduce_by_key::{Outputs, Terms, TermsExpand, lower_bound, reduce_by_key};
use crate::primitives::types::{Acc, Loaded, Stored, Width};

/// Pools the rows of each target's sources. If it `keeps_winners`, a maximum or minimum also gives
/// the place of each winner among its target's edges, as a `u32`.
pub fn aggregate(
    launcher: &Launcher,
    x: &TensorHandle,
    graph: &DeviceGraph,
    pooling: Pooling,
    keeps_winners: bool,
) -> Result<(TensorHandle, Option<TensorHandle>), KernelError> {
    let [_, width] = dims("x", x, graph.counts.sources)?;
    let index = (keeps_winners && pooling.has_winner()).then(u32::elem_type_native);
    let shape = [graph.counts.targets, width];
    let out = Outputs::new(launcher, shape, x.dtype, pooling, index)?;
    pass_messages(launcher, x, Factor::One, graph, End::Target, &out)?;
    Ok(out.finish())
}

/// The gradient of [`aggregate`]. A maximum or minimum needs its `winners`.
pub fn aggregate_backward(
    launcher: &Launcher,
    grad: &TensorHandle,
    graph: &DeviceGraph,
    pooling: Pooling,
    winners: Option<&TensorHandle>,
) -> Result<TensorHandle, KernelError> {
    let [_, width] = dims("grad", grad, graph.counts.targets)?;
    let factor = match (pooling, winners) {
        (Pooling::Sum, None) => Factor::One,
        (Pooling::Mean, None) => Factor::InverseDegree,
        (Pooling::Max | Pooling::Min, Some(winners)) => {
            check::shape("winners", winners, grad.shape())?;
            check::dtype("winners", winners, u32::elem_type_native())?;
            Factor::Winners(winners)
        }
        _ => {
            let message = format!("`winners` go with Max and Min alone, and this is {pooling:?}");
            return Err(KernelError::Argument(message));
        }
    };
    let shape = [graph.counts.sources, width];
    let out = Outputs::new(launcher, shape, grad.dtype, Pooling::Sum, None)?;
    pass_messages(launcher, grad, factor, graph, End::Source, &out)?;
    Ok(out.finish().0)
}

/// Each node at the end `into` sums its neighbours' heads, times their edges' `weights`.
pub fn weighted_aggregate(
    launcher: &Launcher,
    x: &TensorHandle,
    weights: &TensorHandle,
    graph: &DeviceGraph,
    into: End,
) -> Result<TensorHandle, KernelError> {
    let [_, heads, dim] = dims("x", x, graph.counts.nodes(into.opposite()))?;
    check::shape("weights", weights, &[graph.counts.edges, heads])?;
    check::parameter("weights", weights, x.dtype)?;
    // A vector must lie within one head.
    let width = launcher.vector_width_dividing(x.dtype, dim);
    let launcher = &launcher.clone().with_max_vector_width(width);
    let nodes = graph.counts.nodes(into);
    let shape = [nodes, check::elements(&[heads, dim])?];
    let out = Outputs::new(launcher, shape, x.dtype, Pooling::Sum, None)?.in_wide_blocks();
    pass_messages(launcher, x, Factor::Weights(weights), graph, into, &out)?;
    let (shape, strides) = (vec![nodes, heads, dim], vec![heads * dim, dim, 1]);
    let sums = out.finish().0.handle;
    Ok(TensorHandle::new(sums, shape, strides, x.dtype))
}

/// What an edge multiplies its neighbour's row by.
#[derive(Clone, Copy)]
enum Factor<'a> {
    One,
    Weights(&'a TensorHandle),
    /// The gradient of a mean.
    InverseDegree,
    /// The gradient of a maximum: 1 in the columns that the edge won, and 0 in the others.
    Winners(&'a TensorHandle),
}

fn pass_messages(
    launcher: &Launcher,
    rows: &TensorHandle,
    factor: Factor,
    graph: &DeviceGraph,
    into: End,
    out: &Outputs,
) -> Result<(), KernelError> {
    if graph.counts.edges == 0 || out.values.is_empty() {
        return out.clear(launcher);
    }
    let (weights, winners) = match factor {
        Factor::Weights(weights) => (Some(weights), None),
        Factor::Winners(winners) => (None, Some(winners)),
        Factor::One | Factor::InverseDegree => (None, None),
    };
    let scalars = RowVectors {
        width: 1,
        straddle: false,
    };
    let terms = || {
        MessagesLaunch::new(
            graph.sorted_by(into),
            Heads::arg(rows, out.vectors.width),
            weights.map(|it| Matrix::arg(it, scalars)),
            winners.map(|it| Matrix::arg(it, out.vectors)),
            out.breadth / weights.map_or(1, |weights| weights.shape()[1]),
            matches!(factor, Factor::InverseDegree),
        )
    };
    let others = weights.into_iter().chain(winners);
    let inputs = Vec::from_iter(others.chain([&graph.table, rows]));
    let types = [weights.unwrap_or(rows).dtype, u32::elem_type_native()];
    // SAFETY: the table's nodes and numbers are within its counts, which the callers have checked
    // every tensor against.
    unsafe { reduce_by_key::<Messages>(launcher, graph.counts.edges, terms, &inputs, types, out) }
}

/// The row that each edge carries, keyed by the node that it goes to.
#[derive(CubeType, CubeLaunch)]
struct Messages {
    edges: Edges,
    rows: Heads<Stored, Width>,
    weights: Optional<Matrix<Loaded, Const<1>>>,
    /// Only ever compared, so a wrong one cannot stray.
    winners: Optional<Matrix<u32, Width>>,
    vectors_in_head: FastDivmod<usize>,
    #[cube(comptime)]
    divides_by_degree: bool,
}

#[cube]
impl Terms for Messages {
    fn count(&self) -> usize {
        self.edges.count
    }

    fn key(&self, index: usize) -> u32 {
        self.edges.node(index) as u32
    }

    fn term(&self, index: usize, vector: usize) -> Vector<Acc, Width> {
        let neighbour = self.edges.neighbour(index);
        let (head, within) = self.vectors_in_head.div_mod(vector);
        let mut row = Vector::<Acc, Width>::cast_from(self.rows.vector(neighbour, head, within));
        #[comptime]
        if let Optional::Some(weights) = &self.weights {
            let weight = weights.element(self.edges.number(index), head);
            row *= Vector::new(Acc::cast_from(weight));
        }
        if comptime!(self.divides_by_degree) {
            let degree = Acc::cast_from(self.edges.in_degree(neighbour));
            row *= Vector::new(reciprocal::<Acc>(degree));
        }
        #[comptime]
        if let Optional::Some(winners) = &self.winners {
            let place = Vector::new(self.edges.get(PLACE, index) as u32);
            let won = winners
                .run(neighbour, vector * Width::value())
                .equal(&place);
            row = select_many(won, row, Vector::new(Acc::from_int(0)));
        }
        row
    }

    fn is_skipped(&self, _index: usize) -> bool {
        false.runtime()
    }

    fn start(&self, key: usize) -> usize {
        if self.edges.are_by_target() {
            self.edges.start(key)
        } else {
            lower_bound::<Messages>(self, key as u32)
        }
    }

    fn size(&self, key: usize) -> usize {
        self.edges.in_degree(key)
    }
}
