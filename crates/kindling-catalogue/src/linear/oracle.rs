//! Matrix products.

use crate::Array;
use crate::ragged::oracle::spans;

/// The product of two matrices.
pub fn matmul(a: &Array, b: &Array) -> Array {
    let (inner, columns) = (b.shape[0], b.shape[1]);
    let mut product = Array::full(&[a.shape[0], columns], 0.0);
    for (i, factor) in a.data.iter().enumerate() {
        let sums = &mut product.data[i / inner * columns..][..columns];
        let terms = &b.data[i % inner * columns..][..columns];
        // Tests are built without optimization, where an iterator takes several times as long.
        let mut column = 0;
        while column < columns {
            sums[column] += factor * terms[column];
            column += 1;
        }
    }
    product
}

/// The gradients of both factors of [`matmul`].
pub fn matmul_backward(a: &Array, b: &Array, grad: &Array) -> [Array; 2] {
    [matmul(grad, &transposed(b)), matmul(&transposed(a), grad)]
}

pub(super) fn transposed(matrix: &Array) -> Array {
    let (rows, columns) = (matrix.shape[0], matrix.shape[1]);
    Array::from_fn(&[columns, rows], |i| {
        matrix.data[i % rows * columns + i / rows]
    })
}

/// The sums over all dims but the last.
pub fn column_sums(values: &Array) -> Array {
    let columns = values.shape[values.shape.len() - 1];
    Array::from_fn(&[columns], |column| {
        values.data.iter().skip(column).step_by(columns).sum()
    })
}

/// Each segment's rows times its own matrix, and the gradients of both factors.
pub fn segment_matmul(
    x: &Array,
    weights: &Array,
    lengths: &[usize],
    grad: &Array,
) -> (Array, [Array; 2]) {
    let rows = |array: &Array, first: usize, count: usize| {
        let width = array.shape[array.shape.len() - 1];
        Array::new(
            &[count, width],
            array.data[first * width..][..count * width].to_vec(),
        )
    };
    let (mut y, mut of_x, mut of_weights) = (Vec::new(), Vec::new(), Vec::new());
    for (segment, span) in spans(lengths).into_iter().enumerate() {
        let [own, own_grad] = [x, grad].map(|packed| rows(packed, span.start, span.len()));
        let weight = rows(weights, segment * x.shape[1], x.shape[1]);
        let [of_own, of_weight] = matmul_backward(&own, &weight, &own_grad);
        y.extend(matmul(&own, &weight).data);
        of_x.extend(of_own.data);
        of_weights.extend(of_weight.data);
    }
    let grads = [
        Array::new(&x.shape, of_x),
        Array::new(&weights.shape, of_weights),
    ];
    (Array::new(&grad.shape, y), grads)
}
