//! The families that have no segments.

use cubecl::prelude::Scalar;
use kindling_catalogue::activation::oracle as activation_oracle;
use kindling_catalogue::elementwise::oracle as elementwise_oracle;
use kindling_catalogue::embedding::oracle as embedding_oracle;
use kindling_catalogue::norm::oracle as norm_oracle;
use kindling_catalogue::patches::oracle as patches_oracle;
use kindling_kernels::elementwise::{self, BinaryOp, Formula};
use kindling_kernels::embedding::{self, BagMode, Bags, Lookups, PooledGrad};
use kindling_kernels::norm::{self, Activation, NormInputs, NormSpec};
use kindling_kernels::patches::{self, Geometry, Window};
use kindling_kernels::{TensorHandle, adamw, maxout, mish};

use super::tiling::tiled;
use crate::harness::*;

#[test]
fn mish() {
    let [x, grad] = [1, 2].map(|seed| random(&[211, 301], seed));
    tiled(3, x.data.len(), |t| {
        let (on, huge_x) = (t.fixture.launcher(), t.input(&x));
        let value = mish::forward(&on, huge_x.clone(), 20.0).unwrap();
        t.check(&value, &activation_oracle::mish(&x, 20.0), "value");
        drop(value);
        let x_grad = mish::backward(&on, &huge_x, t.input(&grad), 20.0).unwrap();
        let expected = activation_oracle::mish_backward(&x, 20.0, &grad);
        t.check(&x_grad, &expected, "gradient");
    });
}

#[test]
fn maxout() {
    let (x, grad) = (random(&[211, 300], 1), random(&[211, 100], 2));
    let (value, winners) = activation_oracle::maxout(&x, 3);
    tiled(3, x.data.len(), |t| {
        let (on, index) = (t.fixture.launcher(), i32::elem_type_native());
        let (maxima, indices) = maxout::forward_with_indices(&on, &t.input(&x), 3, index).unwrap();
        t.check(&maxima, &value, "value");
        t.check(&indices, &winners, "indices");
        let x_grad = maxout::backward(&on, &indices, &t.input(&grad), 3).unwrap();
        let expected = activation_oracle::maxout_backward(&x, 3, &grad);
        t.check(&x_grad, &expected, "gradient");
    });
}

/// Each is the other's gradient.
#[test]
fn im2col_and_col2im() {
    // With overlapping patches only the columns are huge; with a stride the images are too.
    for (shape, kernel, stride) in [([3, 3, 23, 40], 3, 1), ([5, 3, 62, 62], 2, 2)] {
        let host = patches_oracle::Patches::square(kernel, stride, 1, 1);
        let window = Window {
            kernel,
            stride,
            dilation: 1,
            padding: [1; 2],
        };
        let geometry = Geometry::new([shape[2], shape[3]], [window; 2]).unwrap();
        let x = random(&shape, 1);
        let unfolded = host.im2col(&x, -2.5);
        let grad = random(&unfolded.shape, 2);
        tiled(3, grad.data.len(), |t| {
            let on = t.fixture.launcher();
            let columns = patches::im2col(&on, &t.input(&x), &geometry, -2.5).unwrap();
            t.check(&columns, &unfolded, "im2col");
            drop(columns);
            let images = patches::col2im(&on, &t.input(&grad), &geometry).unwrap();
            t.check(&images, &host.col2im(&grad, &shape), "col2im");
        });
    }
}

#[test]
fn scale_bias() {
    for (shape, own) in [([5, 301, 40], [1, 301, 1]), ([101, 1, 600], [1, 1, 600])] {
        // Few bits, so that sums of millions are exact in f32, and small, so that they fit an f16.
        let x = random(&shape, 1).map(f64::signum);
        let grad = random(&shape, 2).map(|value| value.signum() / 1024.0);
        let [scale, bias] = [3, 4].map(|seed| random(&own, seed));
        let formula = Formula::new(BinaryOp::Mul);
        let (value, expected) =
            elementwise_oracle::formula([&x, &scale, &bias], formula.op, None, &grad);
        tiled(3, x.data.len(), |t| {
            let (on, x) = (t.fixture.launcher(), t.input(&x));
            let [scale, bias] = [&scale, &bias].map(|small| t.fixture.input(small).0);
            let found = elementwise::forward(&on, &formula, x.clone(), Some(&scale), Some(&bias));
            t.check(&found.unwrap(), &value, "value");

            let (operands, wanted) = ([&x, &scale], [&x.shape()[..], &own, &own].map(Some));
            let grads =
                elementwise::backward(&on, &formula, operands.map(Some), wanted, t.input(&grad));
            let [of_x, of_scale, of_bias] = grads.unwrap().map(Option::unwrap);
            t.check(&of_x, &expected[0], "x's gradient");
            t.check_total(&of_scale, &expected[1], "the scale's gradient");
            t.check_total(&of_bias, &expected[2], "the bias's gradient");
        });
    }
}

fn pairwise(transposed: bool) {
    let (shape, rows, columns) = ([5, 120, 104], 120, 104);
    let [x, y, grad] = [1, 2, 3].map(|seed| random(&shape, seed));
    let (formula, zero) = (
        Formula::new(BinaryOp::SquaredDiff),
        Array::full(&[1; 3], 0.0),
    );
    let (value, [of_x, of_y, _]) =
        elementwise_oracle::formula([&x, &y, &zero], formula.op, None, &grad);
    let turned = Array::from_fn(&[5, columns, rows], |i| {
        y.data[y.position(&[i / (rows * columns), i % rows, i / rows % columns])]
    });
    tiled(5, x.data.len(), |t| {
        let (on, x) = (t.fixture.launcher(), t.input(&x));
        let y = if transposed {
            let (handle, strides) = (t.input(&turned).handle, vec![rows * columns, 1, rows]);
            TensorHandle::new(handle, x.shape().clone(), strides, x.dtype)
        } else {
            t.input(&y)
        };
        let found = elementwise::forward(&on, &formula, x.clone(), Some(&y), None);
        t.check(&found.unwrap(), &value, "value");

        let (full, operands) = (Some(&x.shape()[..]), [Some(&x), Some(&y)]);
        let grads =
            elementwise::backward(&on, &formula, operands, [full, full, None], t.input(&grad));
        let [found_x, found_y, _] = grads.unwrap();
        t.check(&found_x.unwrap(), &of_x, "x's gradient");
        t.check(&found_y.unwrap(), &of_y, "y's gradient");
    });
}

#[test]
fn pairwise_in_one_layout() {
    pairwise(false);
}

#[test]
fn pairwise_with_a_transpose() {
    pairwise(true);
}

/// Each copy of the bags names its own copy of the table's rows.
#[test]
fn embedding_bag() {
    let table = random(&[401, 264], 1);
    // A bag of over 128 ids takes other kernels.
    for (mode, lengths) in [
        (BagMode::Max, random_lengths(23, 0..=9)),
        (BagMode::Sum, vec![3, 0, 150, 9]),
    ] {
        let bags = embedding_oracle::Bags::skewed(lengths, 401);
        let weights = random(&[bags.ids.len()], 2);
        let value = embedding_oracle::embedding_bag(&table, Some(&weights), &bags, mode);
        let grad = random(&value.shape, 3);
        let [of_table, of_weights] =
            embedding_oracle::embedding_bag_backward(&table, Some(&weights), &bags, mode, &grad);
        tiled(3, table.data.len(), |t| {
            let (on, table, index) = (
                t.fixture.launcher(),
                t.input(&table),
                i32::elem_type_native(),
            );
            let of_copy = |copy| bags.ids.iter().map(move |id| (copy * 401 + id) as i32);
            let ids: Vec<u8> = (0..t.copies)
                .flat_map(of_copy)
                .flat_map(i32::to_ne_bytes)
                .collect();
            let handle = t.fixture.client.create_from_slice(&ids);
            let lookups = Lookups {
                ids: TensorHandle::new_contiguous([ids.len() / 4], handle, index),
                bags: Bags::Ragged(t.segments(&bags.lengths)),
                weights: Some(t.input(&weights)),
            };
            let (pooled, winners) = if mode == BagMode::Max {
                let found = embedding::embedding_bag_with_indices(&on, &table, &lookups, index);
                found.map(|(maxima, winners)| (maxima, Some(winners)))
            } else {
                embedding::embedding_bag(&on, &table, &lookups, mode).map(|sums| (sums, None))
            }
            .unwrap();
            t.check(&pooled, &value, "value");

            let pooled = PooledGrad {
                grad: t.input(&grad),
                mode,
                winners,
            };
            let found = embedding::table_gradient(&on, &pooled, &lookups, table.shape()[0]);
            t.check(&found.unwrap(), &of_table, "the table's gradient");
            let found = embedding::weights_gradient(&on, &pooled, &lookups, &table);
            t.check(&found.unwrap(), &of_weights, "the weights' gradient");
        });
    }
}

#[test]
fn activation_norm() {
    for pieces in [Some(3), None] {
        let activation = pieces.map_or(Activation::Mish, |pieces| Activation::Maxout { pieces });
        let (spec, width) = (NormSpec::new(activation), 1440 / activation.pieces());
        let (x, bias) = (random(&[53, 1440], 1), random(&[1440], 2));
        let [gamma, beta] = [3, 4].map(|seed| random(&[width], seed));
        // Small, so that the parameters' gradients fit an f16.
        let grad = random(&[53, width], 5).map(|value| value / 256.0);
        let (value, expected) =
            norm_oracle::activation_norm([&x, &bias, &gamma, &beta], pieces, &grad);
        tiled(3, x.data.len(), |t| {
            let (on, x) = (t.fixture.launcher(), t.input(&x));
            let [bias, gamma, beta] = [&bias, &gamma, &beta].map(|small| t.fixture.input(small).0);
            let inputs = NormInputs {
                bias: &bias,
                gamma: &gamma,
                seed: None,
            };
            let (result, picked, winners) = if pieces.is_some() {
                let index = u32::elem_type_native();
                let (result, picks) =
                    norm::forward_with_picks(&on, &x, inputs, &beta, None, &spec, index).unwrap();
                drop(x);
                (result, picks.values, Some(picks.pieces))
            } else {
                let result = norm::forward(&on, &x, inputs, &beta, None, &spec).unwrap();
                (result, x, None)
            };
            t.check(&result, &value, "value");
            drop(result);

            let (grad, winners) = (t.input(&grad), winners.as_ref());
            let grads =
                norm::backward(&on, &picked, winners, inputs, &grad, &spec, [true; 2]).unwrap();
            t.check(&grads.x.unwrap(), &expected[0], "x's gradient");
            for (found, share) in grads.parameters.unwrap().iter().zip(&expected[1..]) {
                t.check_total(found, share, "a parameter's gradient");
            }
        });
    }
}

#[test]
fn a_first_step_of_adamw() {
    let [old, grad] = [1, 2].map(|seed| random(&[211, 301], seed));
    let step = adamw::Step {
        rate: 0.125,
        weight_decay: 0.0,
        betas: [0.5, 0.75],
        epsilon: 0.25,
        number: 1,
    };
    let change = grad.map(|grad| step.rate * grad / (grad.abs() + step.epsilon));
    let new = Array::from_fn(&old.shape, |i| old.data[i] - change.data[i]);
    tiled(5, old.data.len(), |t| {
        let (on, huge_grad) = (t.fixture.launcher(), t.input(&grad));
        let found = adamw::step(&on, t.input(&old), &huge_grad, [None; 2], &step).unwrap();
        t.check(&found[0], &new, "parameter");
        t.check(&found[1], &grad.map(|grad| grad / 2.0), "first moment");
        t.check(
            &found[2],
            &grad.map(|grad| grad * grad / 4.0),
            "second moment",
        );
    });
}
