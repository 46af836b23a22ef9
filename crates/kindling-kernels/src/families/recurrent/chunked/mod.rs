//! Recurrences whose state is a matrix: Mamba-2's SSD, and the gated delta rule.
//!
//! Both are one recurrence. At each row a head's state `S`, of `[key dim, value dim]`, does this:
//!
//! ```text
//! S = exp(log decay) * S
//! r = v, or under the delta rule v - S^T k      (the residual)
//! S = S + gain * k r^T
//! y = S^T q
//! ```
//!
//! A segment is cut into *chunks*, which start where it does. Within one, the recurrence is a few
//! matrix products, and only the state passes from each to the next. A pass has these steps:
//!
//! 1. [`coefficients`] finds each row's decay and gain, and [`decays`] sums the decays.
//! 2. Under the delta rule, [`feedback`] solves for how a chunk's residuals depend on each other.
//! 3. [`carry`] goes along each segment, and leaves a [`trail`] of the residuals and of the state
//!    before each chunk.
//! 4. [`attend`] gives each chunk's results, as linear attention on its rows and on that state.
//!
//! The backward pass carries the states again, and then their gradients against time. Each gradient
//! of `q` and `k` is a further [`attend`] with the tensors in other roles. Segments of a row or two
//! go to [`step`]. On Hopper, halves with keys of a usual size take the [`fused`] kernels instead.

mod attend;
mod attending;
mod backward;
mod carry;
mod chunks;
mod coefficients;
mod decays;
mod ends;
mod factors;
mod feedback;
mod forward;
mod fused;
mod gate_grads;
mod lines;
mod pairs;
mod pass;
mod row_grads;
mod sizes;
mod step;
mod strip;
mod table;
mod trail;

pub use backward::{ChunkedGrads, chunked_scan_backward};
pub use forward::chunked_scan;
pub use sizes::{ChunkedSizes, MAX_KEY_DIM};

use super::check_all;
use crate::launch::{KernelError, TensorHandle, accumulator, check};
use crate::primitives::segments::SegmentCounts;

/// Which recurrence a [`chunked_scan`] runs.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Rule {
    /// Mamba-2's, whose `c`, `b` and `x` are the queries, keys and values. Its states are
    /// transposed, to `[segments, heads, value dim, key dim]`.
    Ssd {
        /// Whether the time step is the softplus of `delta + delta_bias`.
        softplus: bool,
    },
    /// The gated delta rule.
    Delta {
        /// What the result is multiplied by.
        scale: f64,
        /// Whether queries and keys are first divided by their lengths.
        l2_norm: bool,
    },
}

impl Rule {
    /// What is added to a sum of squares, before its root divides a query or a key.
    pub const EPSILON: f64 = 1e-6;

    /// Whether what a row writes is corrected by what the state already holds for its key.
    pub fn corrects(self) -> bool {
        matches!(self, Self::Delta { .. })
    }

    fn normalizes(self) -> bool {
        matches!(self, Self::Delta { l2_norm: true, .. })
    }

    /// What the op calls its queries, keys, values and gates.
    pub fn names(self) -> [&'static str; 5] {
        match self {
            Self::Ssd { .. } => ["c", "b", "x", "delta", "a"],
            Self::Delta { .. } => ["q", "k", "v", "log_decay", "beta"],
        }
    }
}

/// The inputs of a [`chunked_scan`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Chunked<'a> {
    /// The recurrence.
    pub rule: Rule,
    /// The queries, of shape `[rows, groups, key dim]`. Only SSD may have fewer groups than heads.
    pub q: &'a TensorHandle,
    /// The keys, of the same shape.
    pub k: &'a TensorHandle,
    /// The values, of shape `[rows, heads, value dim]`.
    pub v: &'a TensorHandle,
    /// What decides the decays and the gains. For SSD they are `delta`, of `[rows, heads]`, and
    /// `a`, of `[heads]`. For the delta rule they are `log_decay` and `beta`, both of
    /// `[rows, heads]`.
    pub gates: [&'a TensorHandle; 2],
    /// For SSD, how much of `v` goes straight to the result, of shape `[heads]`.
    pub skip: Option<&'a TensorHandle>,
    /// For SSD, what is added to `delta`, of shape `[heads]`.
    pub delta_bias: Option<&'a TensorHandle>,
    /// The states before each segment.
    pub initial: Option<&'a TensorHandle>,
}

impl<'a> Chunked<'a> {
    /// With none of the optional inputs. The delta rule's gates have the type of the states.
    pub fn new(rule: Rule, [q, k, v]: [&'a TensorHandle; 3], gates: [&'a TensorHandle; 2]) -> Self {
        Self {
            rule,
            q,
            k,
            v,
            gates,
            skip: None,
            delta_bias: None,
            initial: None,
        }
    }

    fn check(&self, segments: &SegmentCounts) -> Result<ChunkedSizes, KernelError> {
        let [q, k, v, first, second] = self.rule.names();
        check::float(v, self.v)?;
        let sizes = ChunkedSizes::new(self.rule, self.k.shape(), self.v.shape(), segments)?;
        let shape = sizes.state_shape();
        let (dtype, sums) = (self.v.dtype, accumulator(self.v.dtype));
        let (keys, lines, heads) = (&self.k.shape()[..], &self.v.shape()[..2], &shape[1..2]);
        check_all(dtype, &[(k, Some(self.k), keys), (q, Some(self.q), keys)])?;
        let [of_first, of_second] = self.gates.map(Some);
        let parameters = [
            ("skip", self.skip, heads),
            ("delta_bias", self.delta_bias, heads),
        ];
        if self.rule.corrects() {
            check_all(
                sums,
                &[(first, of_first, lines), (second, of_second, lines)],
            )?;
            if let Some(&(name, Some(given), _)) = parameters.iter().find(|each| each.1.is_some()) {
                let expected = "no tensor under the delta rule".to_owned();
                return Err(check::wrong_shape(name, given.shape(), expected));
            }
        } else {
            check_all(dtype, &[(first, of_first, lines)])?;
            check_all(sums, &[(second, of_second, heads)])?;
            check_all(sums, &parameters)?;
        }
        check_all(sums, &[("initial", self.initial, &shape[..])])?;
        Ok(sizes)
    }

    fn tensors(&self) -> impl Iterator<Item = &'a TensorHandle> + use<'a> {
        let optional = [self.skip, self.delta_bias, self.initial];
        let always = [self.q, self.k, self.v].into_iter().chain(self.gates);
        always.chain(optional.into_iter().flatten())
    }
}
