use burn::tensor::DType;
use kindling_catalogue::linear::oracle as linear;
use kindling_kernels::linear::finish_weight_gradient;

use super::fixture::{Fixture, in_every_variant};
use crate::harness::*;

in_every_variant!(weight_gradient);

fn weight_gradient(fixture: &Fixture) {
    let dtype = if fixture.dtype == DType::F64 {
        DType::F64
    } else {
        DType::F32
    };
    let (products, host_products) = Fixture {
        dtype,
        ..fixture.clone()
    }
    .input(&random(&[4, 5, 8], 1));
    let [(x, mut host_x), (grad, host_grad)] =
        [5, 8].map(|width| fixture.input(&random(&[11, width], 2)));
    // The first eight rows are what `products` stands for.
    host_x.data[..8 * 5].fill(0.0);
    let [_, left_over] = linear::matmul_backward(&host_x, &Array::full(&[5, 8], 0.0), &host_grad);
    let expected = Array::from_fn(&[5, 8], |i| {
        left_over.data[i] + host_products.data.iter().skip(i).step_by(40).sum::<f64>()
    });
    let found = finish_weight_gradient(&fixture.launcher(), &products, &x, &grad).unwrap();
    fixture.check(&found, &expected, "weight gradient");
}
