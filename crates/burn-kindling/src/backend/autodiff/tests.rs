use burn::backend::autodiff::Autodiff;
use burn::backend::autodiff::checkpoint::strategy::BalancedCheckpointing;
use burn::backend::ops::FloatTensorOps;
use burn::backend::tensor::FloatTensor;
use burn::backend::{AutodiffBackend, Flex};
use burn::tensor::TensorData;

use super::Node;

type Ad = Autodiff<Flex, BalancedCheckpointing>;

fn leaf(value: f32) -> FloatTensor<Ad> {
    Ad::float_from_data(TensorData::from([value]), &Default::default()).require_grad()
}

/// `[x * y, x]`, or `[x, x]` if there is no `y`.
fn product_and_x(x: FloatTensor<Ad>, y: Option<FloatTensor<Ad>>) -> [FloatTensor<Ad>; 2] {
    let times = |a, b: Option<_>| b.into_iter().fold(a, Flex::float_mul);
    let node =
        Node::<Flex, BalancedCheckpointing, 2, _>::with_optional([x], [y]).keeping([true; 2]);
    node.retained_pair(
        |([x], [y])| ([times(x.clone(), y), x], ()),
        move |pass| {
            let ([of_product, of_copy], [x, y]) = (pass.grad, pass.inputs);
            let zero = Flex::float_mul_scalar(x.clone().unwrap(), 0.into());
            let of_product = of_product.unwrap_or(zero);
            let of_x = times(of_product.clone(), y);
            let of_x = of_copy.into_iter().fold(of_x, Flex::float_add);
            [Some(of_x), Some(times(of_product, x))]
        },
    )
}

/// The gradients of `x = 2` and of `y`, if the loss weighs each output as given.
fn gradients(y: Option<f32>, weights: [Option<f32>; 2]) -> Vec<f32> {
    let (x, y) = (leaf(2.0), y.map(leaf));
    let outputs = product_and_x(x.clone(), y.clone()).into_iter().zip(weights);
    let terms = outputs.filter_map(|(output, weight)| Some(Ad::float_mul(output, leaf(weight?))));
    let grads = Ad::backward(terms.reduce(Ad::float_add).unwrap());
    let read = |leaf| {
        Ad::grad(&leaf, &grads)
            .unwrap()
            .into_data()
            .try_to_vec::<f32>()
    };
    let leaves = [x].into_iter().chain(y);
    leaves.flat_map(|leaf| read(leaf).unwrap()).collect()
}

#[test]
fn both_outputs_carry_gradients() {
    assert_eq!(
        gradients(Some(3.0), [Some(10.0), Some(100.0)]),
        [130.0, 20.0]
    );
}

#[test]
fn the_loss_may_ignore_either_output() {
    assert_eq!(gradients(Some(3.0), [Some(10.0), None]), [30.0, 20.0]);
    assert_eq!(gradients(Some(3.0), [None, Some(100.0)]), [100.0, 0.0]);
}

#[test]
fn an_optional_input_may_be_absent() {
    assert_eq!(gradients(None, [Some(10.0), Some(100.0)]), [110.0]);
}
