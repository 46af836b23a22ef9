//! Finishing the gradients of the queries, keys and values, a line at a time.

use cubecl::prelude::*;

use super::lines::{Line, Lines, widened, zeros};
use super::pass::Pass;
use super::table::{Field, Table};
use crate::launch::{KernelError, Optional, OptionalExpand, Output, Strided, Target, TensorHandle};
use crate::primitives::types::{Acc, Loaded, Stored, Width};

impl Pass<'_> {
    /// The values' gradient, from the residuals and the gradients of the results and of what the
    /// rows write. It also records those of the gains and the skip.
    pub fn value_grads(
        &self,
        tensors @ [residuals, grad, of_written]: [&TensorHandle; 3],
    ) -> Result<TensorHandle, KernelError> {
        let (lines, width, grid) = self.lines(grad, &tensors)?;
        let out = Output::row_major(self.launcher, grad.shape(), grad.dtype, width);
        // SAFETY: every line is one that exists, and the tensors have one shape.
        unsafe {
            finish_values::launch_unchecked::<Stored, Acc, Width>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                lines,
                Strided::row_major(of_written, width),
                Strided::row_major(residuals, width),
                self.scan.skip.map(|_| Strided::row_major(grad, width)),
                out.arg(),
                self.types(),
                width,
            );
        }
        Ok(out.finish())
    }

    /// The gradient of the queries or the keys, from `partials`, which has several for each group.
    pub fn key_grads(
        &self,
        input: &TensorHandle,
        partials: &TensorHandle,
    ) -> Result<TensorHandle, KernelError> {
        let (lines, width, grid) = self.lines(input, &[partials])?;
        let out = Output::row_major(self.launcher, input.shape(), input.dtype, width);
        let (l2_norm, [stored, sums]) = (self.scan.rule.normalizes(), self.types());
        // SAFETY: every line is one that exists, and the partial gradients have it for each head.
        unsafe {
            finish_keys::launch_unchecked::<Stored, Acc, Loaded, Width>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                Strided::row_major(partials, width),
                lines,
                l2_norm.then(|| Strided::row_major(input, width)),
                out.arg(),
                partials.shape()[1] / self.sizes.groups,
                [stored, sums, partials.dtype],
                width,
            );
        }
        Ok(out.finish())
    }
}

/// The results' gradient is there if the op has a skip.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn finish_values<E: Float, A: Float, W: Size>(
    table: &mut Table,
    lines: &Lines,
    of_written: &Strided<Stored, Width>,
    residuals: &Strided<Stored, Width>,
    grad: &Optional<Strided<Stored, Width>>,
    out: &mut Target<Stored, Width>,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    let mut line = lines.own();
    let (row, head) = (line.row, line.head);
    let gain = table.get(comptime!(Field::Gain), head, row);
    let mut gain_terms = zeros();
    let mut skip_terms = zeros();
    for at in range_stepped(line.first, line.end, comptime!(line.step)) {
        let (flow, residual) = (widened(of_written, at), widened(residuals, at));
        let mut of_value = flow * Vector::new(gain);
        gain_terms += flow * residual;
        #[comptime]
        if let Optional::Some(grad) = grad {
            let incoming = widened(grad, at);
            of_value += incoming * Vector::new(table.get(comptime!(Field::Skip), head, row));
            skip_terms += incoming * residual;
        }
        if line.live {
            out.write(at, Vector::cast_from(of_value));
        }
    }
    let of_gain = line.sum(gain_terms);
    let of_skip = line.sum(skip_terms);
    if line.leads {
        table.set(comptime!(Field::OfGain), head, row, of_gain);
        table.set(comptime!(Field::OfSkip), head, row, of_skip);
    }
}

/// Vector `at` of the gradient of a group's line, which `heads` heads share.
#[cube]
fn sum_over_heads(
    partials: &Strided<Loaded, Width>,
    line: &Line,
    at: usize,
    heads: usize,
) -> Vector<Acc, Width> {
    let first = at + line.index * (heads - 1) * line.vectors;
    let mut sum = zeros();
    for head in 0..heads {
        sum += Vector::<Acc, Width>::cast_from(partials.vector(first + head * line.vectors));
    }
    sum
}

/// The `normalized` tensor is there if the op has a norm.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn finish_keys<E: Float, A: Float, P: Float, W: Size>(
    partials: &Strided<Loaded, Width>,
    lines: &Lines,
    normalized: &Optional<Strided<Stored, Width>>,
    out: &mut Target<Stored, Width>,
    heads_per_group: usize,
    #[define(E, A, P)] _types: [ElemType; 3],
    #[define(W)] _width: usize,
) {
    let mut line = lines.own();
    // A norm takes away the part of the gradient that lies along the line.
    let mut along = Acc::from_int(0);
    #[comptime]
    if let Optional::Some(input) = normalized {
        let mut terms = zeros();
        for at in range_stepped(line.first, line.end, comptime!(line.step)) {
            terms += widened(input, at) * sum_over_heads(partials, &line, at, heads_per_group);
        }
        along = line.sum(terms) / line.squared_length(input);
    }
    if line.live {
        for at in range_stepped(line.first, line.end, comptime!(line.step)) {
            let mut sum = sum_over_heads(partials, &line, at, heads_per_group);
            #[comptime]
            if let Optional::Some(input) = normalized {
                sum -= Vector::new(along) * widened(input, at);
            }
            out.write(at, Vector::cast_from(sum));
        }
    }
}
