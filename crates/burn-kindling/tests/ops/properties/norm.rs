use burn_kindling::{Activation, NormOptions, activation_norm};
use kindling_catalogue::norm::oracle;
use proptest::prelude::*;

use super::case::{Case, Incoming};
use super::laws;
use super::run::{Outcome, Run};
use super::view::View;
use crate::harness::Array;

#[derive(Clone, Debug)]
struct Norm {
    /// Maxout's. With none, the activation is mish.
    pieces: Option<usize>,
    residual: bool,
    rows: usize,
    width: usize,
}

fn cases() -> impl Strategy<Value = Norm> {
    // A narrower row can have next to no variance, which magnifies rounding past any tolerance.
    let width = prop_oneof![8..=40usize, (2..=40usize).prop_map(|vectors| 4 * vectors)];
    (
        proptest::option::of(1..=4usize),
        any::<bool>(),
        0..=40usize,
        width,
    )
        .prop_map(|(pieces, residual, rows, width)| Norm {
            pieces,
            residual,
            rows,
            width,
        })
}

impl Case for Norm {
    fn shapes(&self) -> Vec<Vec<usize>> {
        let Self { rows, width, .. } = *self;
        let wide = width * self.pieces.unwrap_or(1);
        let mut shapes = vec![vec![rows, wide], vec![wide], vec![width], vec![width]];
        shapes.extend(self.residual.then(|| vec![rows, width]));
        shapes
    }

    /// With `x` and the bias both expanded, a row may be constant.
    fn admits(&self, views: &[View]) -> bool {
        !matches!(views, [View::Expanded(_), View::Expanded(_), ..])
    }

    fn apply(&self, mut run: Run) -> Outcome {
        let activation = self
            .pieces
            .map_or(Activation::Mish, |pieces| Activation::Maxout { pieces });
        let (x, bias, gamma, beta) = (run.input(), run.input(), run.input(), run.input());
        let residual = self.residual.then(|| run.input());
        run.finish(activation_norm(
            x,
            bias,
            gamma,
            beta,
            residual,
            NormOptions::new(activation),
        ))
    }

    fn oracle(&self, inputs: &[Array], grad: Incoming) -> Outcome {
        let grad = grad(&[self.rows, self.width]);
        let (mut value, grads) =
            oracle::activation_norm(std::array::from_fn(|i| &inputs[i]), self.pieces, &grad);
        if let Some(residual) = inputs.get(4) {
            value = Array::from_fn(&value.shape, |i| value.data[i] + residual.data[i]);
        }
        (value, grads.into_iter().chain([grad]).collect())
    }
}

#[test]
fn agree_with_the_oracle() {
    laws::agrees_with_the_oracle(cases());
}

#[test]
fn match_finite_differences() {
    laws::matches_finite_differences(cases());
}
