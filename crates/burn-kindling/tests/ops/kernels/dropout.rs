//! The norm's kernels with dropout, and without each of their optional tensors.

use burn::backend::cubecl::dtype_to_elem_type;
use burn::tensor::DType;
use kindling_catalogue::norm::oracle;
use kindling_kernels::norm::{self as kernels, Activation, NormInputs, NormSpec};

use super::fixture::{Fixture, Force, Layout, in_every_variant};
use crate::harness::*;

in_every_variant! { norm_with_dropout:
    dense(F32, Dense, Nothing),
    f16_padded(F16, Padded, Nothing),
    wide_addresses(F32, Gapped, WideAddresses),
}

fn norm_with_dropout(fixture: &Fixture) {
    let (on, shape) = (fixture.launcher(), [70, 24]);
    let mut spec = NormSpec::new(Activation::Mish);
    spec.dropout = 0.5;
    let [(x, host_x), (grad, host_grad)] = [1, 2].map(|seed| fixture.input(&random(&shape, seed)));
    let [(bias, host_bias), (gamma, host_gamma)] =
        [3, 4].map(|seed| fixture.input(&random(&[24], seed)));
    // Never 0, so that a result of 0 was dropped.
    let (beta, host_beta) = fixture.input(&random(&[24], 5).map(|value| value + 1.0 / 64.0));
    let in_f32 = Fixture {
        dtype: DType::F32,
        ..fixture.clone()
    };
    let (seed, _) = in_f32.input(&vector(&[0.3, 0.7]));
    let inputs = NormInputs {
        bias: &bias,
        gamma: &gamma,
        seed: Some(&seed),
    };

    let result = kernels::forward(&on, &x, inputs, &beta, None, &spec).unwrap();
    let factors = fixture
        .read(&result)
        .map(|value| 2.0 * f64::from(value != 0.0));
    let mean = factors.data.iter().sum::<f64>() / factors.data.len() as f64;
    assert!((0.9..1.1).contains(&mean), "the mean factor is {mean}");
    let dropped = |values: &Array| Array::from_fn(&shape, |i| values.data[i] * factors.data[i]);
    let hosts = [&host_x, &host_bias, &host_gamma, &host_beta];
    let (value, expected) = oracle::activation_norm(hosts, None, &dropped(&host_grad));
    fixture.check(&result, &dropped(&value), "value");

    let backward = |wanted| kernels::backward(&on, &x, None, inputs, &grad, &spec, wanted).unwrap();
    let (of_x, parameters) = (
        backward([true, false]).x,
        backward([false, true]).parameters,
    );
    let found = [of_x.unwrap()].into_iter().chain(parameters.unwrap());
    for (number, (found, expected)) in found.zip(&expected).enumerate() {
        fixture.check(&found, expected, &format!("gradient {number}"));
    }
}

/// With every optional tensor, each pass binds more buffers than WebGPU's default limit.
#[test]
fn a_norm_gives_the_same_bits_on_a_device_with_few_bindings() {
    let [usual, limited] = [Force::Nothing, Force::LeastLimits]
        .map(|force| Fixture::new(DType::F32, Layout::Dense, force).map(|own| train(&own)));
    assert_eq!(usual, limited);
}

/// The result and the gradients of a norm that has every optional tensor.
fn train(fixture: &Fixture) -> Vec<Array> {
    let mut spec = NormSpec::new(Activation::Maxout { pieces: 2 });
    spec.dropout = 0.5;
    let shapes: [&[usize]; 7] = [&[9, 8], &[8], &[4], &[4], &[9, 4], &[9, 4], &[2]];
    let [x, bias, gamma, beta, residual, grad, seed] =
        &std::array::from_fn(|i| fixture.input(&random(shapes[i], i as u64)).0);
    let inputs = NormInputs {
        bias,
        gamma,
        seed: Some(seed),
    };
    let (on, index) = (fixture.launcher(), dtype_to_elem_type(DType::U32));
    let (y, picks) =
        kernels::forward_with_picks(&on, x, inputs, beta, Some(residual), &spec, index).unwrap();
    let pieces = Some(&picks.pieces);
    let grads =
        kernels::backward(&on, &picks.values, pieces, inputs, grad, &spec, [true; 2]).unwrap();
    let results = [y, grads.x.unwrap()]
        .into_iter()
        .chain(grads.parameters.unwrap());
    results.map(|result| fixture.read(&result)).collect()
}
