//! The rotary embedding and the cross-entropy loss.

use burn_kindling::{LossOptions, LossReduction};

use crate::Array;

/// Turns pair `j` of each head of `x` by `positions[row] * frequencies[j]`.
pub fn rotary(x: &Array, positions: &[f64], frequencies: &[f64], interleaved: bool) -> Array {
    let (mut turned, pairs) = (x.clone(), frequencies.len());
    for (row, position) in positions.iter().enumerate() {
        for head in 0..x.shape[1] {
            for (pair, frequency) in frequencies.iter().enumerate() {
                let places = if interleaved {
                    [2 * pair, 2 * pair + 1]
                } else {
                    [pair, pair + pairs]
                };
                let [a, b] = places.map(|place| x.position(&[row, head, place]));
                let (sin, cos) = (position * frequency).sin_cos();
                turned.data[a] = x.data[a] * cos - x.data[b] * sin;
                turned.data[b] = x.data[a] * sin + x.data[b] * cos;
            }
        }
    }
    turned
}

/// The loss, and the gradient of the logits given that of the loss.
pub fn cross_entropy(
    logits: &Array,
    targets: &[i32],
    options: LossOptions,
    grad: &Array,
) -> (Array, Array) {
    let (classes, smoothing) = (logits.shape[1], options.smoothing());
    let counted = targets.iter().filter(|&&target| target >= 0).count();
    let factor = match options.reduction() {
        LossReduction::Mean => 1.0 / counted.max(1) as f64,
        _ => 1.0,
    };
    let (mut losses, mut of_logits) = (vec![0.0; targets.len()], Array::full(&logits.shape, 0.0));
    for (row, &target) in targets
        .iter()
        .enumerate()
        .filter(|(_, target)| **target >= 0)
    {
        let own = &logits.data[row * classes..][..classes];
        let largest = own.iter().copied().fold(f64::MIN, f64::max);
        let log_sum = match (target as usize) < classes {
            true => own
                .iter()
                .map(|logit| (logit - largest).exp())
                .sum::<f64>()
                .ln(),
            false => f64::NAN,
        };
        let scale = factor * grad.data[row % grad.data.len()];
        // The labels add up to 1.
        losses[row] = log_sum;
        for (class, logit) in own.iter().enumerate() {
            let label = smoothing / classes as f64
                + (1.0 - smoothing) * f64::from(class == target as usize);
            if label > 0.0 {
                losses[row] += label * (largest - logit);
            }
            of_logits.data[row * classes + class] =
                ((logit - largest - log_sum).exp() - label) * scale;
        }
    }
    let loss = match options.reduction() {
        LossReduction::None => Array::new(&[targets.len()], losses),
        _ => Array::full(&[1], losses.iter().sum::<f64>() * factor),
    };
    (loss, of_logits)
}
