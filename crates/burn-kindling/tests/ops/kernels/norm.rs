use burn::tensor::DType;
use cubecl::prelude::Scalar;
use kindling_catalogue::linear::oracle as linear;
use kindling_catalogue::norm::oracle;
use kindling_kernels::linear::finish_weight_gradient;
use kindling_kernels::norm::{self as kernels, Activation, NormInputs, NormSpec};

use super::rig::{Force, Layout, Rig, in_every_variant};
use crate::harness::*;

in_every_variant!(norm_kernels);

fn norm_kernels(rig: &Rig) {
    check(rig, [600, 24], Some(3));
    check(rig, [7, 37], None);
    weight_gradient(rig);
}

#[test]
fn rows_wider_than_a_plane_or_than_registers_hold() {
    for force in [Force::Nothing, Force::OtherCollectives] {
        if let Some(rig) = Rig::new(DType::F32, Layout::Dense, force) {
            check(&rig, [3, 600], Some(2));
            check(&rig, [2, 1031], None);
            check(&rig, [5, 6], Some(9));
        }
    }
}

fn check(rig: &Rig, shape: [usize; 2], pieces: Option<usize>) {
    let (on, wide) = (rig.launcher(), shape[1] * pieces.unwrap_or(1));
    let spec =
        NormSpec::new(pieces.map_or(Activation::Mish, |pieces| Activation::Maxout { pieces }));
    // A row of equal values has no deviation, and a gradient that is all cancellation.
    let unrepeated = Rig {
        layout: Layout::Gapped,
        ..rig.clone()
    };
    let (bias, host_bias) = unrepeated.input(&random(&[wide], 2));
    let (x, host_x) = rig.input(&random(&[shape[0], wide], 1));
    let [(gamma, host_gamma), (beta, host_beta)] =
        [3, 4].map(|seed| rig.input(&random(&[shape[1]], seed)));
    let (residual, host_residual) = rig.input(&random(&shape, 5));
    let (grad, host_grad) = unrepeated.input(&random(&shape, 6));
    let (value, expected) = oracle::activation_norm(
        [&host_x, &host_bias, &host_gamma, &host_beta],
        pieces,
        &host_grad,
    );
    let value = Array::from_fn(&shape, |i| value.data[i] + host_residual.data[i]);

    let inputs = NormInputs {
        bias: &bias,
        gamma: &gamma,
        seed: None,
    };
    let index = u32::elem_type_native();
    let (result, picks) =
        kernels::forward_with_picks(&on, &x, inputs, &beta, Some(&residual), &spec, index).unwrap();
    rig.check(&result, &value, &format!("{spec:?} of {shape:?}"));
    let (picked, winners) = match pieces {
        Some(_) => (&picks.values, Some(&picks.pieces)),
        None => (&x, None),
    };
    let grads = kernels::backward(&on, picked, winners, inputs, &grad, &spec, [true; 2]).unwrap();
    let found = grads.x.into_iter().chain(grads.parameters.unwrap());
    for (number, (found, expected)) in found.zip(&expected).enumerate() {
        rig.check(
            &found,
            expected,
            &format!("gradient {number} of {spec:?} of {shape:?}"),
        );
    }
}

fn weight_gradient(rig: &Rig) {
    let dtype = if rig.dtype == DType::F64 {
        DType::F64
    } else {
        DType::F32
    };
    let (products, host_products) = Rig {
        dtype,
        ..rig.clone()
    }
    .input(&random(&[4, 5, 8], 1));
    let [(x, mut host_x), (grad, host_grad)] =
        [5, 8].map(|width| rig.input(&random(&[11, width], 2)));
    // The first eight rows are what `products` stands for.
    host_x.data[..8 * 5].fill(0.0);
    let [_, left_over] = linear::matmul_backward(&host_x, &Array::full(&[5, 8], 0.0), &host_grad);
    let expected = Array::from_fn(&[5, 8], |i| {
        left_over.data[i] + host_products.data.iter().skip(i).step_by(40).sum::<f64>()
    });
    let found = finish_weight_gradient(&rig.launcher(), &products, &x, &grad).unwrap();
    rig.check(&found, &expected, "weight gradient");
}
