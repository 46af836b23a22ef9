//! Our results as the inputs of stock ops, which must read their layouts rightly.

use burn::tensor::DType;
use burn_kindling::affine;

use crate::harness::*;

const ORDERS: [[usize; 3]; 6] = [
    [0, 1, 2],
    [0, 2, 1],
    [1, 0, 2],
    [1, 2, 0],
    [2, 0, 1],
    [2, 1, 0],
];

#[test]
fn gradients_pass_through_results_that_have_a_dim_of_size_one() {
    let device = device().autodiff();
    for stored in [[1, 2, 8], [2, 1, 8], [2, 8, 1]] {
        for order in ORDERS {
            let x = upload::<3, _>(&random(&stored, 1), DType::F32, &device).permute(order);
            let x = x.detach().require_grad();
            let weights = random(&x.dims(), 2);
            let result = affine(x.clone(), 2.0, 1.0);
            let values = download(result.clone());
            // Fusion makes one kernel of this product and its gradient.
            let product = result * upload::<3, _>(&weights, DType::F32, &device);
            let grad = x.grad(&product.backward()).unwrap();

            let what = format!("{stored:?} permuted by {order:?}");
            assert_exact(&download(grad), &weights.map(|weight| 2.0 * weight), &what);
            let expected = Array::from_fn(&values.shape, |i| values.data[i] * weights.data[i]);
            assert_close(&download(product), &expected, DType::F32, &what);
        }
    }
}
