//! SSD and the gated delta rule as loops, for backends without CubeCL.
//!
//! The columns of a state, one for each element of a value, do not affect each other. So the loops
//! take one column through a whole segment at a time, and its history is no larger than the keys.

use std::iter::zip;
use std::ops::Range;

use kindling_kernels::recurrent::{ChunkedSizes, Rule};

use crate::Segments;
use crate::backend::direct::{Backward, Loops, Real, dot, round_into};
use crate::recurrent::time_step;

/// Takes the values, the queries, the keys, the two gates, the skip, the bias of `delta` and the
/// initial states. Gives the result and the final states.
pub(super) struct Chunked {
    pub segments: Segments,
    pub sizes: ChunkedSizes,
}

/// One head of one segment, in the terms that both rules share. Its gradient has the same form.
struct Sequence<R> {
    key_dim: usize,
    /// Scaled and normalized, as the state meets them.
    queries: Vec<R>,
    keys: Vec<R>,
    decays: Vec<R>,
    gains: Vec<R>,
}

impl<R: Real> Sequence<R> {
    fn zeros(len: usize, key_dim: usize) -> Self {
        let [queries, keys, decays, gains] =
            [key_dim, key_dim, 1, 1].map(|width| vec![R::zero(); len * width]);
        Self {
            key_dim,
            queries,
            keys,
            decays,
            gains,
        }
    }

    /// Where the query and the key of step `t` lie.
    fn line(&self, t: usize) -> Range<usize> {
        t * self.key_dim..(t + 1) * self.key_dim
    }

    /// Takes a column of the state through step `t`, and gives the residual.
    fn advance(&self, t: usize, state: &mut [R], value: R, corrects: bool) -> R {
        let key = &self.keys[self.line(t)];
        multiply(state, self.decays[t]);
        let residual = if corrects {
            value - dot(state, key)
        } else {
            value
        };
        add_scaled(state, self.gains[t] * residual, key);
        residual
    }
}

fn multiply<R: Real>(numbers: &mut [R], factor: R) {
    numbers.iter_mut().for_each(|number| *number *= factor);
}

fn add_scaled<R: Real>(sums: &mut [R], factor: R, terms: &[R]) {
    zip(sums, terms).for_each(|(sum, &term)| *sum += factor * term);
}

impl Chunked {
    /// Where a head's query or key lies.
    fn key_at(&self, row: usize, head: usize) -> Range<usize> {
        let ChunkedSizes {
            heads,
            groups,
            key_dim,
            ..
        } = self.sizes;
        let start = (row * groups + head / (heads / groups)) * key_dim;
        start..start + key_dim
    }

    fn value_at(&self, row: usize, head: usize, column: usize) -> usize {
        (row * self.sizes.heads + head) * self.sizes.value_dim + column
    }

    /// Where a column of a segment's state lies.
    fn column_at(&self, id: usize, head: usize, column: usize) -> impl Iterator<Item = usize> {
        let ChunkedSizes {
            heads,
            key_dim,
            value_dim,
            ..
        } = self.sizes;
        let [key_stride, value_stride] = self.sizes.state_strides();
        let start = (id * heads + head) * key_dim * value_dim + column * value_stride;
        (0..key_dim).map(move |key| start + key * key_stride)
    }

    /// A column of `states`, or zeros if there are none.
    fn column<R: Real>(&self, states: &[R], id: usize, head: usize, column: usize) -> Vec<R> {
        let number = |at: usize| states.get(at).copied().unwrap_or(R::zero());
        self.column_at(id, head, column).map(number).collect()
    }

    /// Each segment's id and rows, with each head.
    fn spans_and_heads(&self) -> impl Iterator<Item = (usize, Range<usize>, usize)> {
        let heads = if self.sizes.value_dim == 0 {
            0
        } else {
            self.sizes.heads
        };
        let spans = self.segments.spans().enumerate();
        spans.flat_map(move |(id, rows)| (0..heads).map(move |head| (id, rows.clone(), head)))
    }

    fn query_scale<R: Real>(&self) -> R {
        match self.sizes.rule {
            Rule::Delta { scale, .. } => R::of(scale),
            _ => R::one(),
        }
    }

    /// What divides a query or a key, if anything does.
    fn length<R: Real>(&self, line: &[R]) -> Option<R> {
        let normalizes = matches!(self.sizes.rule, Rule::Delta { l2_norm: true, .. });
        normalizes.then(|| (dot(line, line) + R::of(Rule::EPSILON)).sqrt())
    }

    fn sequence<R: Real>(&self, inputs: [&[R]; 8], rows: Range<usize>, head: usize) -> Sequence<R> {
        let [_, q, k, first, second, _, bias, _] = inputs;
        let mut sequence = Sequence::zeros(rows.len(), self.sizes.key_dim);
        for (t, row) in rows.enumerate() {
            let at = row * self.sizes.heads + head;
            (sequence.decays[t], sequence.gains[t]) = match self.sizes.rule {
                Rule::Ssd { softplus } => {
                    let (step, _) = time_step(first[at], bias.get(head), softplus);
                    ((step * second[head]).exp(), step)
                }
                _ => (first[at].exp(), second[at]),
            };
            let (own, given) = (sequence.line(t), self.key_at(row, head));
            self.add_line(
                &mut sequence.queries[own.clone()],
                &q[given.clone()],
                self.query_scale(),
            );
            self.add_line(&mut sequence.keys[own], &k[given], R::one());
        }
        sequence
    }

    /// Adds a query or a key to `sums`, as the state meets it.
    fn add_line<R: Real>(&self, sums: &mut [R], line: &[R], scale: R) {
        add_scaled(
            sums,
            self.length(line).map_or(scale, |length| scale / length),
            line,
        );
    }

    /// Adds the gradient of a `line` as it was given to `grad`, from that of its form in a
    /// [`Sequence`].
    fn add_line_grad<R: Real>(&self, grad: &mut [R], line: &[R], scale: R, of_scaled: &[R]) {
        let Some(length) = self.length(line) else {
            return add_scaled(grad, scale, of_scaled);
        };
        add_scaled(grad, scale / length, of_scaled);
        // A norm takes away the part that lies along the line.
        let along = dot(line, of_scaled) / length / length;
        add_scaled(grad, -along * scale / length, line);
    }
}

impl Loops<8, 2> for Chunked {
    type Saved = ();

    fn forward<R: Real>(&self, inputs: [&[R]; 8], [y, finals]: [&mut [R]; 2]) {
        let ([v, .., skip, _, initial], corrects) = (inputs, self.sizes.rule.corrects());
        for (id, span, head) in self.spans_and_heads() {
            let sequence = self.sequence(inputs, span.clone(), head);
            for column in 0..self.sizes.value_dim {
                let mut state = self.column(initial, id, head, column);
                for (t, row) in span.clone().enumerate() {
                    let at = self.value_at(row, head, column);
                    sequence.advance(t, &mut state, v[at], corrects);
                    let skipped = skip.get(head).map_or(R::zero(), |&skip| skip * v[at]);
                    y[at] = dot(&state, &sequence.queries[sequence.line(t)]) + skipped;
                }
                zip(self.column_at(id, head, column), state)
                    .for_each(|(at, last)| finals[at] = last);
            }
        }
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 8, 2>, grads: [&mut [R]; 8]) {
        let inputs @ [v, q, k, first, second, skip, bias, initial] = pass.inputs;
        let [
            of_v,
            of_q,
            of_k,
            of_first,
            of_second,
            of_skip,
            of_bias,
            of_initial,
        ] = grads;
        let ([grad, of_finals], corrects) = (pass.grads, self.sizes.rule.corrects());
        let ChunkedSizes { heads, key_dim, .. } = self.sizes;
        // Each head's gradients of SSD's parameters, which are sums over all rows.
        let parameters = if corrects { 0 } else { heads };
        let [mut rate_sums, mut skip_sums, mut bias_sums] = [(); 3].map(|()| vec![0.0; parameters]);
        // A column before each row and after the last, and each row's residual.
        let (mut history, mut residuals) = (Vec::<R>::new(), Vec::<R>::new());
        for (id, span, head) in self.spans_and_heads() {
            let sequence = self.sequence(inputs, span.clone(), head);
            let mut of = Sequence::<R>::zeros(span.len(), key_dim);
            for column in 0..self.sizes.value_dim {
                let value_at = |t: usize| self.value_at(span.start + t, head, column);
                history.clear();
                residuals.clear();
                history.extend(self.column(initial, id, head, column));
                for t in 0..span.len() {
                    history.extend_from_within(t * key_dim..);
                    let state = &mut history[(t + 1) * key_dim..];
                    residuals.push(sequence.advance(t, state, v[value_at(t)], corrects));
                }

                let mut flow = self.column(of_finals, id, head, column);
                for t in (0..span.len()).rev() {
                    let (before, after) = history[t * key_dim..].split_at(key_dim);
                    let (at, line) = (value_at(t), sequence.line(t));
                    let (key, of_key) = (&sequence.keys[line.clone()], &mut of.keys[line.clone()]);
                    let (decay, gain) = (sequence.decays[t], sequence.gains[t]);
                    add_scaled(&mut of.queries[line.clone()], grad[at], after);
                    add_scaled(&mut flow, grad[at], &sequence.queries[line]);
                    add_scaled(of_key, gain * residuals[t], &flow);
                    let of_written = dot(&flow, key);
                    of.gains[t] += of_written * residuals[t];
                    of_v[at] = of_written * gain;
                    if corrects {
                        add_scaled(&mut flow, -of_v[at], key);
                        add_scaled(of_key, -of_v[at] * decay, before);
                    }
                    of.decays[t] += dot(&flow, before);
                    multiply(&mut flow, decay);
                    if let Some(&skip) = skip.get(head) {
                        of_v[at] += grad[at] * skip;
                        skip_sums[head] += (grad[at] * v[at]).wide();
                    }
                }
                if !of_initial.is_empty() {
                    zip(self.column_at(id, head, column), flow)
                        .for_each(|(at, of)| of_initial[at] = of);
                }
            }

            for (t, row) in span.enumerate() {
                let (line, at) = (self.key_at(row, head), row * heads + head);
                let [of_query, of_key] = [&of.queries, &of.keys].map(|all| &all[of.line(t)]);
                self.add_line_grad(
                    &mut of_q[line.clone()],
                    &q[line.clone()],
                    self.query_scale(),
                    of_query,
                );
                self.add_line_grad(&mut of_k[line.clone()], &k[line], R::one(), of_key);
                let (of_log, of_gain) = (of.decays[t] * sequence.decays[t], of.gains[t]);
                if let Rule::Ssd { softplus } = self.sizes.rule {
                    let (step, slope) = time_step(first[at], bias.get(head), softplus);
                    of_first[at] = (of_gain + of_log * second[head]) * slope;
                    rate_sums[head] += (of_log * step).wide();
                    bias_sums[head] += of_first[at].wide();
                } else {
                    (of_first[at], of_second[at]) = (of_log, of_gain);
                }
            }
        }
        for (grads, sums) in [
            (of_second, rate_sums),
            (of_skip, skip_sums),
            (of_bias, bias_sums),
        ] {
            round_into(grads, &sums);
        }
    }
}
