//! Result layouts that Burn 0.22's Fusion reads rightly.
//!
//! A fused kernel picks a vector width for each tensor, and lets the stride of a dim of size 1
//! narrow it, although that stride is never used. If the kernel then overwrites that tensor, it
//! counts positions in the narrow width and steps in the widest, so it scrambles every tensor that it
//! touches. Such a stride comes from permuting a row-major tensor whose last dim has size 1, and from
//! a `reshape` that adds a dim to a permuted tensor.

/// Whether the dims that move through memory do so in another order than they are numbered.
pub(crate) fn is_permuted(shape: &[usize], strides: &[usize]) -> bool {
    let moving = shape.iter().zip(strides).filter(|(size, _)| **size > 1);
    !moving.rev().is_sorted_by_key(|(_, stride)| stride)
}

/// Gives each dim of size 1 a stride that narrows no vector, however the dims are permuted later:
/// a multiple of the span of the innermost dim.
pub(crate) fn align_unit_dims(shape: &[usize], strides: &mut [usize]) {
    let moving = shape.iter().zip(&*strides).filter(|(size, _)| **size > 1);
    let Some(span) = moving
        .min_by_key(|(_, stride)| **stride)
        .map(|(size, stride)| size * stride)
    else {
        return;
    };
    for (_, stride) in shape.iter().zip(strides).filter(|(size, _)| **size == 1) {
        *stride = (*stride).max(1).next_multiple_of(span.max(1));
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
    fn no_unit_dim_is_inside_the_innermost_dim() {
        assert_eq!(aligned([8, 2, 1], [1, 8, 1]), [1, 8, 8]);
        assert_eq!(aligned([2, 1, 2], [1, 0, 2]), [1, 2, 2]);
        assert_eq!(aligned([8, 2, 1], [2, 1, 1]), [2, 1, 2]);
        assert_eq!(aligned([1, 2, 4], [8, 4, 1]), [8, 4, 1]);
    }

    #[test]
    fn padded_rows_are_not_permuted() {
        assert!(!is_permuted(&[5, 1, 3], &[4, 1, 1]));
        assert!(is_permuted(&[5, 1, 3], &[1, 1, 5]));
    }
}
