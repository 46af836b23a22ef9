//! What to sort.

use crate::launch::KernelError;
use crate::primitives::segments::SegmentCounts;

/// Positions along a line are kept in 32 bits.
const LONGEST_LINE: usize = u32::MAX as usize;

/// The dim and the direction of a [`sort`](super::sort), and how much of its result to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SortSpec {
    /// The dim to sort along.
    pub dim: usize,
    /// Whether the largest value comes first.
    pub descending: bool,
    /// How many results to keep along `dim`, if not all.
    pub keep: Option<usize>,
}

impl SortSpec {
    /// Sorts all of `dim`, smallest first.
    pub fn new(dim: usize) -> Self {
        Self {
            dim,
            descending: false,
            keep: None,
        }
    }

    /// Keeps the `k` largest along `dim`, largest first.
    pub fn top(k: usize, dim: usize) -> Self {
        Self {
            dim,
            descending: true,
            keep: Some(k),
        }
    }

    /// Checks this and `segments` against an input of `shape`, and gives the shape of the results.
    ///
    /// ```
    /// # use kindling_kernels::sort::SortSpec;
    /// assert_eq!(SortSpec::top(3, 1).output_shape(&[2, 5], None)?, [2, 3]);
    /// assert!(SortSpec::top(3, 0).output_shape(&[2, 5], None).is_err());
    /// # Ok::<(), kindling_kernels::KernelError>(())
    /// ```
    pub fn output_shape(
        &self,
        shape: &[usize],
        segments: Option<SegmentCounts>,
    ) -> Result<Vec<usize>, KernelError> {
        let (dim, refuse) = (self.dim, |message| Err(KernelError::Argument(message)));
        let Some(&len) = shape.get(dim) else {
            return refuse(format!("dim {dim} is out of range for shape {shape:?}"));
        };
        let size = || format!("dim {dim} of shape {shape:?} has size {len}");
        let keep = self.keep.unwrap_or(len);
        match segments.map(|counts| counts.rows()) {
            _ if len > LONGEST_LINE => refuse(format!(
                "{}, which is past the limit of {LONGEST_LINE}",
                size()
            )),
            _ if keep > len => refuse(format!("`k` is {keep}, but {}", size())),
            Some(rows) if rows != len => {
                refuse(format!("{}, but `segments` has {rows} rows", size()))
            }
            Some(_) if keep != len => {
                refuse("a sort within `segments` keeps every result".to_owned())
            }
            _ => {
                let mut shape = shape.to_vec();
                shape[dim] = keep;
                Ok(shape)
            }
        }
    }
}
