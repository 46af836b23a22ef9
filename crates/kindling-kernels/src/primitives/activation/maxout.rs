//! How maxout's shapes relate.

use crate::launch::{KernelError, check};

/// The shape of maxout's result for an input of `shape`.
///
/// ```
/// # use kindling_kernels::maxout;
/// assert_eq!(maxout::output_shape(&[5, 12], 3)?, [5, 4]);
/// assert!(maxout::output_shape(&[5, 12], 5).is_err());
/// # Ok::<(), kindling_kernels::KernelError>(())
/// ```
pub fn output_shape(shape: &[usize], pieces: usize) -> Result<Vec<usize>, KernelError> {
    if pieces == 0 {
        return Err(KernelError::Argument(
            "`pieces` must be at least 1, not 0".into(),
        ));
    }
    match shape.split_last() {
        Some((last, leading)) if last % pieces == 0 => Ok([leading, &[last / pieces]].concat()),
        _ => {
            let expected = format!("a last dim that is a multiple of `pieces` ({pieces})");
            Err(check::wrong_shape("x", shape, expected))
        }
    }
}

/// The shape of the input that gives a result of `shape`.
///
/// ```
/// # use kindling_kernels::maxout;
/// assert_eq!(maxout::input_shape(&[5, 4], 3)?, [5, 12]);
/// # Ok::<(), kindling_kernels::KernelError>(())
/// ```
pub fn input_shape(shape: &[usize], pieces: usize) -> Result<Vec<usize>, KernelError> {
    let mut shape = shape.to_vec();
    if let Some(last) = shape.last_mut() {
        *last = last.saturating_mul(pieces);
    }
    check::elements(&shape)?;
    Ok(shape)
}
