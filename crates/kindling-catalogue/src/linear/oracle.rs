//! Matrix products.

use crate::Array;

/// The product of two matrices.
pub fn matmul(a: &Array, b: &Array) -> Array {
    let (inner, columns) = (b.shape[0], b.shape[1]);
    Array::from_fn(&[a.shape[0], columns], |i| {
        let term = |k| a.data[i / columns * inner + k] * b.data[k * columns + i % columns];
        (0..inner).map(term).sum()
    })
}

/// The gradients of both factors of [`matmul`].
pub fn matmul_backward(a: &Array, b: &Array, grad: &Array) -> [Array; 2] {
    [matmul(grad, &transposed(b)), matmul(&transposed(a), grad)]
}

fn transposed(matrix: &Array) -> Array {
    let (rows, columns) = (matrix.shape[0], matrix.shape[1]);
    Array::from_fn(&[columns, rows], |i| {
        matrix.data[i % rows * columns + i / rows]
    })
}
