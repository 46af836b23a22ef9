//! The recurrences with a state, one element at a time. Absent inputs are given as zeros.

use crate::Array;
use crate::ragged::oracle::spans;

/// `x * sigmoid(x)`, and its slope.
fn silu(x: f64) -> (f64, f64) {
    let sigmoid = 1.0 / (1.0 + (-x).exp());
    (x * sigmoid, sigmoid * (1.0 + x * (1.0 - sigmoid)))
}

/// The result and the final states of a causal convolution, and the gradients of its four inputs.
pub fn causal_conv1d(
    inputs @ [x, weight, bias, initial]: [&Array; 4],
    lengths: &[usize],
    activated: bool,
    [grad, of_finals]: [&Array; 2],
) -> ([Array; 2], [Array; 4]) {
    let (width, taps) = (weight.shape[0], weight.shape[1]);
    let (mut y, mut finals) = (x.clone(), initial.clone());
    let mut grads = inputs.map(|input| input.map(|_| 0.0));
    for (id, rows) in spans(lengths).into_iter().enumerate() {
        for channel in 0..width {
            let slots = (0..taps - 1).map(|slot| initial.position(&[id, slot, channel]));
            let elements = rows.clone().map(|row| row * width + channel);
            // Which input holds each element of the state and then of the rows, and where.
            let before = slots.clone().map(|at| (3, at));
            let sources = Vec::from_iter(before.chain(elements.clone().map(|at| (0, at))));
            for (window, at) in sources.windows(taps).zip(elements) {
                let terms = || window.iter().zip(channel * taps..);
                let term = |(&(input, from), tap): (&(usize, usize), usize)| {
                    inputs[input].data[from] * weight.data[tap]
                };
                let sum = bias.data[channel] + terms().map(term).sum::<f64>();
                let (value, slope) = if activated { silu(sum) } else { (sum, 1.0) };
                let adjoint = grad.data[at] * slope;
                y.data[at] = value;
                grads[2].data[channel] += adjoint;
                for (&(input, from), tap) in terms() {
                    grads[input].data[from] += adjoint * weight.data[tap];
                    grads[1].data[tap] += adjoint * inputs[input].data[from];
                }
            }
            for (at, &(input, from)) in slots.zip(&sources[rows.len()..]) {
                finals.data[at] = inputs[input].data[from];
                grads[input].data[from] += of_finals.data[at];
            }
        }
    }
    ([y, finals], grads)
}

/// The result and the final states of a selective scan, and the gradients of its nine inputs. The
/// gate counts only if the scan is `gated`.
pub fn selective_scan(
    inputs @ [x, delta, a, b, c, skip, gate, bias, initial]: [&Array; 9],
    lengths: &[usize],
    [softplus, gated]: [bool; 2],
    [grad, of_finals]: [&Array; 2],
) -> ([Array; 2], [Array; 9]) {
    let (width, n) = (a.shape[0], a.shape[1]);
    let each = |f: &dyn Fn(usize) -> f64| Array::from_fn(&x.shape, f);
    let raw = each(&|at| delta.data[at] + bias.data[at % width]);
    let (steps, slopes) = match softplus {
        true => (
            raw.map(|raw| raw.exp().ln_1p()),
            raw.map(|raw| 1.0 / (1.0 + (-raw).exp())),
        ),
        false => (raw.clone(), raw.map(|_| 1.0)),
    };
    let gating = |at: usize| {
        if gated {
            silu(gate.data[at])
        } else {
            (1.0, 0.0)
        }
    };
    let of_sums = each(&|at| grad.data[at] * gating(at).0);
    let mut sums = each(&|at| skip.data[at % width] * x.data[at]);

    let (mut finals, mut grads) = (initial.clone(), inputs.map(|input| input.map(|_| 0.0)));
    let [
        of_x,
        of_delta,
        of_a,
        of_b,
        of_c,
        of_skip,
        of_gate,
        of_bias,
        of_initial,
    ] = &mut grads;
    for (id, rows) in spans(lengths).into_iter().enumerate() {
        for (state, &rate) in a.data.iter().enumerate() {
            let own = id * width * n + state;
            let places = rows
                .clone()
                .map(|row| (row * width + state / n, row * n + state % n));
            let mut history = vec![initial.data[own]];
            for (t, (at, shared)) in places.clone().enumerate() {
                let step = steps.data[at];
                history.push((step * rate).exp() * history[t] + step * x.data[at] * b.data[shared]);
                sums.data[at] += history[t + 1] * c.data[shared];
            }
            finals.data[own] = history[rows.len()];
            let mut flow = of_finals.data[own];
            for (t, (at, shared)) in places.enumerate().rev() {
                let (step, decay) = (steps.data[at], (steps.data[at] * rate).exp());
                flow += of_sums.data[at] * c.data[shared];
                of_c.data[shared] += of_sums.data[at] * history[t + 1];
                of_b.data[shared] += flow * step * x.data[at];
                of_x.data[at] += flow * step * b.data[shared];
                of_a.data[state] += flow * history[t] * decay * step;
                let by_step = history[t] * decay * rate + x.data[at] * b.data[shared];
                of_delta.data[at] += flow * by_step * slopes.data[at];
                flow *= decay;
            }
            of_initial.data[own] = flow;
        }
    }
    for at in 0..x.data.len() {
        of_x.data[at] += of_sums.data[at] * skip.data[at % width];
        of_skip.data[at % width] += of_sums.data[at] * x.data[at];
        of_gate.data[at] = grad.data[at] * sums.data[at] * gating(at).1;
        of_bias.data[at % width] += of_delta.data[at];
    }
    ([each(&|at| sums.data[at] * gating(at).0), finals], grads)
}
