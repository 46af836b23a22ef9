//! The softmax over each target's edges.
//!
//! Reductions by key leave each target's totals, which are few enough to stay in the cache. A last
//! kernel then streams through the edges in the caller's order.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::heads::dims;
use super::table::{DeviceGraph, Edges, End, TARGET};
use crate::launch::{
    KernelError, Launcher, Matrix, Optional, OptionalExpand, Order, Output, RowVectors, Strided,
    Target, TensorHandle, accumulator, check,
};
use crate::primitives::online_softmax::{OnlineSoftmax, inverses, weighted};
use crate::primitives::pooling::Pooling;
use crate::primitives::reduce_by_key::{Outputs, Terms, TermsExpand, reduce_by_key};
use crate::primitives::types::{Acc, Loaded, Width};

/// The softmax of `scores`, which are `[edges, heads]`.
pub fn edge_softmax(
    launcher: &Launcher,
    scores: &TensorHandle,
    graph: &DeviceGraph,
) -> Result<TensorHandle, KernelError> {
    let mut pass = Pass::new(launcher, "scores", scores, graph)?;
    let out = Output::row_major(launcher, scores.shape(), scores.dtype, pass.vectors.width);
    if !out.is_empty() {
        pass.largest = Some(pass.reduce(Pooling::Max)?);
        pass.normalize(&pass.reduce(Pooling::Sum)?, None, &out)?;
    }
    Ok(out.finish())
}

/// The gradient of [`edge_softmax`], whose result was `shares`. It may write over `grad`.
pub fn edge_softmax_backward(
    launcher: &Launcher,
    shares: &TensorHandle,
    grad: TensorHandle,
    graph: &DeviceGraph,
) -> Result<TensorHandle, KernelError> {
    check::like("grad", &grad, shares)?;
    let mut pass = Pass::new(launcher, "shares", shares, graph)?;
    let out = Output::reusing(launcher, &grad, &Order::logical(2), pass.vectors.width);
    if !out.is_empty() {
        // Halves sum only roughly to 1, which would leak a share of `grad`'s mean into every edge.
        if shares.dtype != accumulator(shares.dtype) {
            pass.totals = Some(pass.reduce(Pooling::Sum)?);
        }
        pass.grad = Some(&grad);
        let sums = pass.reduce(Pooling::Sum)?;
        let grad = pass.grad.take();
        pass.normalize(&sums, grad, &out)?;
    }
    Ok(out.finish())
}

/// The forward pass has scores and their `largest`, and the backward pass shares and their `grad`.
struct Pass<'a> {
    launcher: &'a Launcher<'a>,
    graph: &'a DeviceGraph,
    values: &'a TensorHandle,
    largest: Option<TensorHandle>,
    /// What each target's shares sum to, if not to 1.
    totals: Option<TensorHandle>,
    grad: Option<&'a TensorHandle>,
    vectors: RowVectors,
}

impl<'a> Pass<'a> {
    fn new(
        launcher: &'a Launcher<'a>,
        argument: &'static str,
        values: &'a TensorHandle,
        graph: &'a DeviceGraph,
    ) -> Result<Self, KernelError> {
        let shape: [usize; 2] = dims(argument, values, graph.counts.edges)?;
        launcher.check_addressable(check::elements(&shape)?)?;
        let vectors = RowVectors::dividing(launcher, accumulator(values.dtype), shape[1]);
        Ok(Self {
            launcher,
            graph,
            values,
            largest: None,
            totals: None,
            grad: None,
            vectors,
        })
    }

    fn inputs(&self) -> impl Iterator<Item = &TensorHandle> {
        let optional = self.largest.iter().chain(&self.totals).chain(self.grad);
        optional.chain([&self.graph.table, self.values])
    }

    fn arg(&self) -> EdgeTermsLaunch {
        let optional = |it: Option<&TensorHandle>| it.map(|it| Matrix::arg(it, self.vectors));
        EdgeTermsLaunch::new(
            self.graph.sorted_by(End::Target),
            Matrix::arg(self.values, self.vectors),
            optional(self.largest.as_ref()),
            optional(self.totals.as_ref()),
            self.grad.map(|it| Matrix::arg(it, self.vectors)),
        )
    }

    /// Pools each target's terms, without rounding them.
    fn reduce(&self, pooling: Pooling) -> Result<TensorHandle, KernelError> {
        let (counts, dtype) = (self.graph.counts, self.values.dtype);
        let shape = [counts.targets, self.values.shape()[1]];
        let out = Outputs::new(self.launcher, shape, accumulator(dtype), pooling, None)?;
        let (inputs, terms) = (Vec::from_iter(self.inputs()), || self.arg());
        let types = [dtype, u32::elem_type_native()];
        // SAFETY: the table's targets and numbers are within its counts, and each tensor has a row
        // for every target or for every edge.
        unsafe {
            reduce_by_key::<EdgeTerms>(self.launcher, counts.edges, terms, &inputs, types, &out)?;
        }
        Ok(out.finish().0)
    }

    fn normalize(
        &self,
        sums: &TensorHandle,
        grad: Option<&TensorHandle>,
        out: &Output,
    ) -> Result<(), KernelError> {
        let grid = out.grid(self.launcher, 1, self.inputs().chain(grad).chain([sums]))?;
        // SAFETY: as for the reduction, and a unit past the result does nothing.
        unsafe {
            normalize::launch_unchecked::<Loaded, Acc, Width>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                grad.map(|it| Strided::row_major(it, self.vectors.width)),
                self.arg(),
                Matrix::arg(sums, self.vectors),
                out.arg(),
                self.values.shape()[1] / self.vectors.width,
                [self.values.dtype, sums.dtype],
                self.vectors.width,
            );
        }
        Ok(())
    }
}

/// A [`Pass`] on the device. Its terms are the values, their exponentials once there is a `largest`,
/// or their products with `grad`.
#[derive(CubeType, CubeLaunch)]
struct EdgeTerms {
    edges: Edges,
    values: Matrix<Loaded, Width>,
    largest: Optional<Matrix<Acc, Width>>,
    totals: Optional<Matrix<Acc, Width>>,
    grad: Optional<Matrix<Loaded, Width>>,
}

#[cube]
impl EdgeTerms {
    fn value(&self, edge: usize, column: usize) -> Vector<Acc, Width> {
        Vector::<Acc, Width>::cast_from(self.values.run(edge, column))
    }

    fn of_edge(&self, edge: usize, target: usize, column: usize) -> Vector<Acc, Width> {
        let mut term = self.value(edge, column);
        #[comptime]
        if let Optional::Some(largest) = &self.largest {
            let mut softmax = OnlineSoftmax::<Acc, Width>::new(false);
            softmax.largest = max(softmax.largest, largest.run(target, column));
            term = softmax.exponential(term);
        }
        #[comptime]
        if let Optional::Some(totals) = &self.totals {
            term *= inverses::<Acc, Width>(totals.run(target, column), false);
        }
        #[comptime]
        if let Optional::Some(grad) = &self.grad {
            term = weighted::<Acc, Width>(term, Vector::cast_from(grad.run(edge, column)));
        }
        term
    }
}

#[cube]
impl Terms for EdgeTerms {
    fn count(&self) -> usize {
        self.edges.count
    }

    fn key(&self, index: usize) -> u32 {
        self.edges.node(index) as u32
    }

    fn term(&self, index: usize, vector: usize) -> Vector<Acc, Width> {
        let column = vector * Width::value();
        self.of_edge(self.edges.number(index), self.edges.node(index), column)
    }

    fn is_skipped(&self, _index: usize) -> bool {
        false.runtime()
    }

    fn start(&self, key: usize) -> usize {
        self.edges.start(key)
    }

    fn size(&self, key: usize) -> usize {
        self.edges.in_degree(key)
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn normalize<L: Float, A: Float, V: Size>(
    grad: &Optional<Strided<Loaded, Width>>,
    terms: &EdgeTerms,
    sums: &Matrix<Acc, Width>,
    out: &mut Target<Loaded, Width>,
    vectors_in_row: FastDivmod<usize>,
    #[define(L, A)] _types: [ElemType; 2],
    #[define(V)] _width: usize,
) {
    let index = out.share(0usize, 1usize);
    if index < out.vectors() {
        let (edge, vector) = vectors_in_row.div_mod(index);
        let (target, column) = (terms.edges.get(TARGET, edge), vector * Width::value());
        let sum = sums.run(target, column);
        let result = #[comptime]
        match grad {
            Optional::Some(grad) => {
                let own = Vector::<Acc, Width>::cast_from(grad.existing_vector(index));
                weighted::<Acc, Width>(terms.value(edge, column), own - sum)
            }
            Optional::None => {
                terms.of_edge(edge, target, column) * inverses::<Acc, Width>(sum, false)
            }
        };
        out.write(index, Vector::cast_from(result));
    }
}
