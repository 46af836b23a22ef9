//! Result layouts that Burn 0.22's Fusion reads rightly.
//!
//! A fused kernel picks a vector width for each tensor, and lets the stride of a dim of size 1
//! narrow it, although that stride is never used. If the kernel then overwrites that tensor, it
//! counts positions in the narrow width and steps in the widest, so it scrambles every tensor that it
//! touches. Burn's `reshape` leaves such a stride whenever it adds a dim to a permuted tensor.

/// Whether the dims that move through memory do so in another order than they are numbered.
pub(crate) fn is_permuted(shape: &[usize], strides: &[usize]) -> bool {
    let moving = shape.iter().zip(strides).filter(|(size, _)| **size > 1);
    !moving.rev().is_sorted_by_key(|(_, stride)| stride)
}

/// Gives each dim of size 1 a stride that narrows no vector: the usual one in a row-major tensor,
/// and one that spans the whole of a permuted tensor.
pub(crate) fn align_unit_dims(shape: &[usize], strides: &mut [usize]) {
    if !shape.contains(&1) {
        return;
    }
    let moving = shape.iter().zip(&*strides).filter(|(size, _)| **size > 1);
    let whole = moving.map(|(size, stride)| size * stride).max();
    let whole = whole.filter(|_| is_permuted(shape, strides));
    let mut inner = 1;
    for (&size, stride) in shape.iter().zip(strides).rev() {
        if size == 1 {
            *stride = whole.unwrap_or(inner);
        } else {
            inner = size * *stride;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn aligned(shape: [usize; 3], mut strides: [usize; 3]) -> [usize; 3] {
        align_unit_dims(&shape, &mut strides);
        strides
    }

    #[test]
    fn unit_dims_are_outermost_unless_the_rest_is_row_major() {
        assert_eq!(aligned([8, 2, 1], [1, 8, 1]), [1, 8, 16]);
        assert_eq!(aligned([2, 1, 2], [1, 1, 2]), [1, 4, 2]);
        assert_eq!(aligned([2, 1, 4], [4, 1, 1]), [4, 4, 1]);
        assert_eq!(aligned([8, 2, 1], [2, 1, 16]), [2, 1, 1]);
    }

    #[test]
    fn padded_rows_are_not_permuted() {
        assert!(!is_permuted(&[5, 1, 3], &[4, 1, 1]));
        assert!(is_permuted(&[5, 1, 3], &[1, 1, 5]));
    }
}
