use burn::tensor::DType;
use cubecl::prelude::Scalar;
use kindling_catalogue::activation::oracle;
use kindling_kernels::{maxout, mish};

use super::rig::{Force, Layout, Rig, in_every_variant};
use crate::harness::*;

in_every_variant!(mish_kernels);
in_every_variant!(maxout_kernels);

fn mish_kernels(rig: &Rig) {
    let on = rig.launcher();
    for shape in [&[3, 50, 40][..], &[37, 29], &[3]] {
        let (x, host) = rig.input(&random(shape, 1));
        let (grad, host_grad) = rig.input(&random(shape, 2));
        let (value, x_grad) = (
            oracle::mish(&host, 3.0),
            oracle::mish_backward(&host, 3.0, &host_grad),
        );

        // First while the inputs are shared, then in place.
        rig.check(
            &mish::backward(&on, &x, grad.clone(), 3.0).unwrap(),
            &x_grad,
            "gradient",
        );
        rig.check(
            &mish::forward(&on, x.clone(), 3.0).unwrap(),
            &value,
            "value",
        );
        rig.check(
            &mish::backward(&on, &x, grad, 3.0).unwrap(),
            &x_grad,
            "gradient in place",
        );
        rig.check(
            &mish::forward(&on, x, 3.0).unwrap(),
            &value,
            "value in place",
        );
    }
}

fn maxout_kernels(rig: &Rig) {
    let on = rig.launcher();
    for (shape, pieces) in [
        (&[5, 30, 48][..], 3),
        (&[41, 14], 2),
        (&[9, 5], 1),
        (&[7, 33], 11),
    ] {
        let (x, host) = rig.input(&with_specials(shape, 20, 1));
        let (value, winners) = oracle::maxout(&host, pieces);
        rig.check(&maxout::forward(&on, &x, pieces).unwrap(), &value, "value");

        let (maxima, indices) =
            maxout::forward_with_indices(&on, &x, pieces, i32::elem_type_native()).unwrap();
        rig.check(&maxima, &value, "value beside indices");
        rig.check(&indices, &winners, "indices");
        let (grad, host_grad) = rig.input(&random(&value.shape, 2));
        let x_grad = oracle::maxout_backward(&host, pieces, &host_grad);
        rig.check(
            &maxout::backward(&on, &indices, &grad, pieces).unwrap(),
            &x_grad,
            "gradient",
        );
    }
}

#[test]
fn mish_reuses_a_buffer_that_nothing_else_holds() {
    let Some(rig) = Rig::new(DType::F32, Layout::Padded, Force::Nothing) else {
        return;
    };
    let (x, _) = rig.input(&random(&[5, 8], 1));
    // Only the input's own buffer has padded rows.
    assert_eq!(
        mish::forward(&rig.launcher(), x.clone(), 20.0)
            .unwrap()
            .strides()[0],
        8
    );
    rig.read(&x);
    assert_eq!(
        mish::forward(&rig.launcher(), x, 20.0).unwrap().strides()[0],
        16
    );
}
