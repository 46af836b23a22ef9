//! Baselines along dim 1 of `[outer, len, inner]`, built from stock ops.

use burn::tensor::Tensor;

/// `x` one step later, starting from `first`.
pub fn delayed(x: Tensor<3>, first: f64) -> Tensor<3> {
    let [outer, len, inner] = x.dims();
    let first = Tensor::full([outer, 1, inner], first, (&x.device(), x.dtype()));
    Tensor::cat(vec![first, x.narrow(1, 0, len - 1)], 1)
}

/// Joins neighbouring steps, solves that recurrence of half the length, and fills in the rest.
/// Linear work, for a length that is a power of two.
pub fn recurrence(gates: Tensor<3>, inputs: Tensor<3>) -> Tensor<3> {
    let [outer, len, inner] = inputs.dims();
    if len == 1 {
        return inputs;
    }
    let halves = |x: Tensor<3>| {
        let pairs = x.reshape([outer, len / 2, 2 * inner]);
        (
            pairs.clone().narrow(2, 0, inner),
            pairs.narrow(2, inner, inner),
        )
    };
    let ((even_gates, odd_gates), (even_inputs, odd_inputs)) = (halves(gates), halves(inputs));
    let odd = recurrence(
        odd_gates.clone() * even_gates.clone(),
        odd_gates * even_inputs.clone() + odd_inputs,
    );
    let even = if len == 2 {
        even_inputs
    } else {
        even_gates * delayed(odd.clone(), 0.0) + even_inputs
    };
    Tensor::cat(vec![even, odd], 2).reshape([outer, len, inner])
}
