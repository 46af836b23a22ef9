use burn::tensor::{Distribution, Tensor};
use kindling_kernels::norm::{Activation, NormSpec};

use crate::stock::{degenerate, in_full_precision, widen};
use crate::{maxout, mish};

pub(super) fn activation_norm(
    x: Tensor<2>,
    parameters: [Tensor<1>; 3],
    residual: Option<Tensor<2>>,
    spec: &NormSpec,
) -> Tensor<2> {
    let [rows, wide] = x.dims();
    if rows * wide == 0 {
        let shape = [rows, wide / spec.activation.pieces()];
        let unused = parameters.map(|parameter| degenerate(parameter, shape));
        return (unused.into_iter().chain(residual)).fold(degenerate(x, shape), Tensor::add);
    }
    let [bias, gamma, beta] = parameters.map(|parameter| widen(parameter).unsqueeze::<2>());
    in_full_precision(x, |x| {
        let activated = match spec.activation {
            Activation::Mish => mish(x + bias),
            other => maxout(x + bias, other.pieces()),
        };
        // A large mean would be rounded by more than a flat row varies. Shifting a row changes no
        // result, so the shift needs no gradient.
        let shifted = activated.clone() - activated.detach().narrow(1, 0, 1);
        let centred = shifted.clone() - shifted.mean_dim(1);
        let deviation = (centred.clone().square().mean_dim(1) + spec.epsilon).sqrt();
        let mut result = centred / deviation * gamma + beta;
        if spec.dropout > 0.0 {
            let keep = 1.0 - spec.dropout;
            result = result.random_like(Distribution::Bernoulli(keep)) * result / keep;
        }
        residual.map(widen).into_iter().fold(result, Tensor::add)
    })
}
