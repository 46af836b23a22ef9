//! The sizes of a call, which are checked before it has tensors on a device.

use cubecl::ir::ElemType;

use super::chunks::Form;
use super::table::Field;
use super::{Rule, fused};
use crate::families::recurrent::policy::chunked::MOST_STEPS;
use crate::launch::{KernelError, Launcher, accumulator, check};
use crate::primitives::segments::SegmentCounts;

/// The widest key of the gated delta rule, and the most states of a channel of SSD.
pub const MAX_KEY_DIM: usize = 256;

/// The sizes of a [`Chunked`](super::Chunked).
#[derive(Clone, Copy, Debug)]
pub struct ChunkedSizes {
    pub rule: Rule,
    pub segments: usize,
    pub rows: usize,
    pub heads: usize,
    pub groups: usize,
    pub key_dim: usize,
    pub value_dim: usize,
    /// A bound on the rows of any segment.
    pub(super) longest: usize,
    /// Whether the forward pass goes a row at a time.
    pub(super) in_steps: bool,
}

impl ChunkedSizes {
    /// From the shapes of the keys and of the values.
    pub fn new(
        rule: Rule,
        k: &[usize],
        v: &[usize],
        counts: &SegmentCounts,
    ) -> Result<Self, KernelError> {
        let ([_, keys, values, ..], rows) = (rule.names(), counts.rows());
        let (heads, value_dim) = match *v {
            [found, heads, dim] if found == rows => (heads, dim),
            _ => {
                let expected = format!("[rows, heads, dim] with the {rows} rows of `segments`");
                return Err(check::wrong_shape(values, v, expected));
            }
        };
        let divides = |groups| !rule.corrects() && heads.checked_rem(groups) == Some(0);
        let (groups, key_dim) = match *k {
            [found, groups, dim @ 1..=MAX_KEY_DIM]
                if found == rows && (groups == heads || divides(groups)) =>
            {
                (groups, dim)
            }
            _ => {
                let expected = match rule.corrects() {
                    true => {
                        format!("[{rows}, {heads}, key dim] with a key dim of 1 to {MAX_KEY_DIM}")
                    }
                    false => format!(
                        "[{rows}, groups, n] with groups that divide the {heads} heads, and 1 to \
                         {MAX_KEY_DIM} states"
                    ),
                };
                return Err(check::wrong_shape(keys, k, expected));
            }
        };
        if let Rule::Delta { scale, .. } = rule
            && !scale.is_finite()
        {
            return Err(KernelError::Argument(format!(
                "`scale` must be finite, not {scale}"
            )));
        }
        let segments = counts.segments();
        // Of a batch that is refilled in place, only the mean length is known.
        let in_steps = match counts.is_exact() {
            true => counts.longest() <= MOST_STEPS,
            false => rows <= segments,
        };
        let sizes = Self {
            rule,
            segments,
            rows,
            heads,
            groups,
            key_dim,
            value_dim,
            longest: counts.longest(),
            in_steps,
        };
        check::elements(&sizes.state_shape()).map(|_| sizes)
    }

    pub fn state_shape(&self) -> [usize; 4] {
        match self.rule.corrects() {
            true => [self.segments, self.heads, self.key_dim, self.value_dim],
            false => [self.segments, self.heads, self.value_dim, self.key_dim],
        }
    }

    /// The steps along a key and along a value, within a dense state.
    pub fn state_strides(&self) -> [usize; 2] {
        match self.rule.corrects() {
            true => [self.value_dim, 1],
            false => [1, self.key_dim],
        }
    }

    /// The bytes of an element and the number of elements, for a trail and for the table. These are
    /// the largest buffers that a call allocates for itself, with its backward pass if it `trains`.
    pub fn scratch(
        &self,
        launcher: &Launcher,
        dtype: ElemType,
        trains: bool,
    ) -> [(usize, usize); 2] {
        let form = Form::new(launcher, dtype);
        let (lines, in_chunks) = (self.rows * self.heads, trains || !self.in_steps);
        let lines_if = |needed: bool| {
            if needed && self.value_dim > 0 {
                lines
            } else {
                0
            }
        };
        let fields = lines_if(true) * Field::count(trains);
        if lines_if(in_chunks) > 0 && fused::suits(form, self) {
            let rows = fused::largest_scratch(self, form, trains);
            return [(dtype.size(), rows), (accumulator(dtype).size(), fields)];
        }
        let trail = match lines_if(in_chunks) {
            0 => 0,
            _ => self.states(form) * self.key_dim + lines_if(trains || self.rule.corrects()),
        };
        let table = fields
            + lines_if(in_chunks && self.rule.corrects()) * form.side
            + lines_if(trains) * self.partials_dim();
        [
            (dtype.size(), trail * self.value_dim),
            (accumulator(dtype).size(), table),
        ]
    }

    /// One for each head of each [slot](crate::families::recurrent::slots).
    pub(super) fn states(&self, form: Form) -> usize {
        (self.rows / form.side + self.segments) * self.heads
    }

    /// The room that each head of each row has among the table's partial gradients.
    pub(super) fn partials_dim(&self) -> usize {
        match self.rule.corrects() {
            true => self.key_dim.max(self.value_dim),
            false => self.key_dim,
        }
    }
}
