//! The sequences of a scan in a row-major tensor, and the loop that runs along them.

use std::array;

use burn::tensor::{Tensor, kind::Basic};

use crate::Segments;
use crate::scan::params::ScanParams;

/// The lanes that step together. Their states stay in the cache, and each step reads whole lines.
const LANES: usize = 1024;
/// The steps in one turn of a lone state's loop. A sum's step costs little more than the turn does.
const UNROLLED: usize = 4;

/// A tensor as `[outer, len, inner]`, with `len` cut into sequences.
#[derive(Clone)]
pub(in crate::scan) struct Sequences {
    /// The order of dims in which the scanned ones are neighbours.
    order: Vec<usize>,
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    segments: Option<Segments>,
    pub exclusive: bool,
    pub reverse: bool,
}

/// Which way a sweep runs.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::scan) enum Way {
    WithTheScan,
    Against,
}

impl Sequences {
    pub fn new(shape: &[usize], params: &ScanParams, segments: Option<&Segments>) -> Self {
        let dims = &params.dims;
        let others = (0..shape.len()).filter(|dim| !dims.contains(dim));
        let (outer, inner): (Vec<_>, Vec<_>) = others.partition(|&dim| dim < dims[dims.len() - 1]);
        let size = |dims: &[usize]| dims.iter().map(|&dim| shape[dim]).product();
        Self {
            outer: size(&outer),
            len: size(dims),
            inner: size(&inner),
            order: [&outer[..], dims, &inner].concat(),
            segments: segments.cloned(),
            exclusive: params.exclusive,
            reverse: params.reverse,
        }
    }

    /// A view of `x` whose row-major order is `[outer, len, inner]`.
    pub fn arrange<const D: usize, K: Basic>(&self, x: Tensor<D, K>) -> Tensor<D, K> {
        self.permute(x, |place| self.order[place])
    }

    /// The shape that [`Self::arrange`] gives a tensor of `shape`.
    pub fn arranged<const D: usize>(&self, shape: &[usize]) -> [usize; D] {
        array::from_fn(|place| shape[self.order[place]])
    }

    /// Undoes [`Self::arrange`].
    pub fn restore<const D: usize, K: Basic>(&self, x: Tensor<D, K>) -> Tensor<D, K> {
        let place_of = |dim| self.order.iter().position(|&other| other == dim);
        self.permute(x, |dim| place_of(dim).expect("the order has every dim"))
    }

    fn permute<const D: usize, K: Basic>(
        &self,
        x: Tensor<D, K>,
        source: impl Fn(usize) -> usize,
    ) -> Tensor<D, K> {
        match self.order.is_sorted() {
            true => x,
            false => x.permute(array::from_fn::<_, D, _>(source)),
        }
    }

    /// Carries a state along every sequence. `start` and `finish` are given the sequence's place in
    /// `[outer, segments, inner]`, and `step` its element's place in the tensor.
    #[inline]
    pub fn sweep<S: Copy>(
        &self,
        way: Way,
        mut start: impl FnMut(usize) -> S,
        mut step: impl FnMut(&mut S, usize),
        mut finish: impl FnMut(usize, S),
    ) {
        let whole = [self.len];
        let lengths = self.segments.as_ref().map_or(&whole[..], Segments::lengths);
        let (inner, backwards) = (self.inner, self.reverse == (way == Way::WithTheScan));
        let (mut first_row, mut sequence, mut states) = (0, 0, Vec::new());
        let outer = if inner == 0 { 0 } else { self.outer };
        for &len in lengths.iter().cycle().take(outer * lengths.len()) {
            if inner == 1 {
                // A lone state stays in a register, and each direction has a loop of its own.
                let mut state = start(sequence);
                match backwards {
                    true => unrolled(len, |turn| step(&mut state, first_row + len - 1 - turn)),
                    false => unrolled(len, |turn| step(&mut state, first_row + turn)),
                }
                finish(sequence, state);
            } else {
                let rows =
                    (0..len).map(|turn| first_row + if backwards { len - 1 - turn } else { turn });
                for first in (0..inner).step_by(LANES) {
                    let lanes = first..inner.min(first + LANES);
                    states.extend(lanes.clone().map(|lane| start(sequence + lane)));
                    for row in rows.clone() {
                        let places = states.iter_mut().zip(row * inner + first..);
                        places.for_each(|(state, at)| step(state, at));
                    }
                    let ends = lanes.zip(states.drain(..));
                    ends.for_each(|(lane, state)| finish(sequence + lane, state));
                }
            }
            (first_row, sequence) = (first_row + len, sequence + inner);
        }
    }

    /// As [`Self::sweep`], where every sequence starts from `start`, and its last state is dropped.
    #[inline]
    pub fn sweep_from<S: Copy>(&self, way: Way, start: S, step: impl FnMut(&mut S, usize)) {
        // With no elements there may still be very many empty sequences.
        if self.len > 0 {
            self.sweep(way, |_| start, step, |_, _| ());
        }
    }

    /// The result at a step, of the states on each side of it.
    #[inline]
    pub fn result<S>(&self, before: S, after: S) -> S {
        if self.exclusive { before } else { after }
    }

    /// Takes `flow`, the gradient that later steps send to the state after a step, back across that
    /// step. `grad` is the gradient of the step's result, and `gate` its slope with respect to the
    /// state before. Gives the whole gradient of the state after.
    #[inline]
    pub fn step_back(&self, flow: &mut f64, grad: f64, gate: f64) -> f64 {
        let (early, late) = self.result((grad, 0.0), (0.0, grad));
        let adjoint = *flow + late;
        *flow = times(gate, adjoint) + early;
        adjoint
    }
}

/// Calls `each` with `0..len` in order.
#[inline(always)]
fn unrolled(len: usize, mut each: impl FnMut(usize)) {
    let whole = len - len % UNROLLED;
    for first in (0..whole).step_by(UNROLLED) {
        for offset in 0..UNROLLED {
            each(first + offset);
        }
    }
    for turn in whole..len {
        each(turn);
    }
}

/// `a * b`, except that a zero wins over an infinity or a NaN.
#[inline]
pub(in crate::scan) fn times(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}
