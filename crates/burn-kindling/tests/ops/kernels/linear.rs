use burn::tensor::DType;
use kindling_catalogue::linear::oracle as linear;
use kindling_kernels::linear::{Rows, add_input_gradient, finish_weight_gradient, forward};
use kindling_kernels::{MatmulPrecision, TensorHandle, TileKind};

use super::fixture::{Fixture, Force, Layout, in_every_variant};
use crate::harness::*;

in_every_variant!(weight_gradient);
in_every_variant!(added_input_gradient);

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

fn added_input_gradient(fixture: &Fixture) {
    // Sums of these are exact in every type.
    let signs = |shape: &[usize], seed| {
        let values = random(shape, seed);
        fixture.input(&Array::from_fn(shape, |i| values.data[i].signum()))
    };
    // A tensor core's tile that ends within a line, and several tiles to a row.
    for (width, is_shared) in [(96, false), (264, true)] {
        let (weight, host_weight) = signs(&[width, 24], 1);
        let (grad, host_grad) = signs(&[137, 24], 2);
        let (sum, host_sum) = signs(&[137, width], 3);
        let [of_x, _] = linear::matmul_backward(&host_sum, &host_weight, &host_grad);
        let expected = Array::from_fn(&[137, width], |i| host_sum.data[i] + of_x.data[i]);

        let kept = is_shared.then(|| sum.clone());
        let found = add_input_gradient(&fixture.launcher(), &weight, &grad, Rows::Plain, sum);
        assert_exact(&fixture.read(&found.unwrap()), &expected, "the sum");
        if let Some(kept) = kept {
            assert_exact(&fixture.read(&kept), &host_sum, "the shared term");
        }
    }
}

#[test]
fn f32_is_rounded_to_tf32_only_on_tensor_cores_and_only_if_allowed() {
    // TF32 has ten bits after the point. Truncating this to those would give 1.
    let (factor, rounded) = (1.0 + 3.0 / 4096.0, 1.0 + 1.0 / 1024.0);
    let identity = Array::from_fn(&[32, 32], |i| f64::from(i / 32 == i % 32));
    let full = Array::full(&[32, 32], factor);
    let forces = [Force::Nothing, Force::Tiles(TileKind::Mma)];
    let layouts = [Layout::Dense, Layout::Transposed, Layout::Gapped];
    let variants = forces
        .into_iter()
        .flat_map(|force| layouts.map(|layout| (layout, force)));
    for fixture in variants.filter_map(|(layout, force)| Fixture::new(DType::F32, layout, force)) {
        let [identity, full] = [&identity, &full].map(|matrix| fixture.input(matrix).0);
        for precision in [MatmulPrecision::Tf32, MatmulPrecision::Exact] {
            let launcher = fixture.launcher().with_matmul_precision(precision);
            let rounds = launcher.tile_kind(full.dtype) >= TileKind::Mma;
            assert!(!rounds || precision == MatmulPrecision::Tf32);
            let expected = Array::full(&[32, 32], if rounds { rounded } else { factor });
            for [x, weight] in [[&full, &identity], [&identity, &full]] {
                let y = forward(&launcher, x, weight, None, Rows::Plain).unwrap();
                assert_exact(
                    &fixture.read(&y),
                    &expected,
                    &format!("{precision:?}, {fixture:?}"),
                );
            }
        }
    }
}

#[test]
fn a_sum_that_the_device_would_cut_short_is_refused() {
    let Some(fixture) = Fixture::new(DType::F32, Layout::Dense, Force::Nothing) else {
        return;
    };
    let terms = 1 << 20;
    let [x, weight] = [[1, terms], [terms, 1]].map(|shape| {
        let (one, _) = fixture.input(&Array::full(&[1, 1], 1.0));
        TensorHandle::new(one.handle, shape, [0, 0], one.dtype)
    });
    let expected = Array::full(&[1, 1], terms as f64);
    match forward(&fixture.launcher(), &x, &weight, None, Rows::Plain) {
        Ok(y) => assert_exact(&fixture.read(&y), &expected, "the product"),
        Err(error) => assert!(error.to_string().contains("on lavapipe"), "{error}"),
    }
}
