//! Sorting along a dim or within segments, and picking the largest few.
//!
//! [`sort`] and [`top_k`] take floats or integers, and return the values with the indices that they
//! came from. Both are stable, so equal values keep their order. Both run on the device, whereas
//! Burn's own `sort` reads its tensor back to the host. The values carry gradients.
//!
//! # Examples
//!
//! This ranks the documents that were found for each of two queries.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::Segments;
//! use burn_kindling::sorting::{SortOptions, sort};
//!
//! let device = Device::flex();
//! let queries = Segments::from_lengths(&[3, 2], &device)?;
//! let scores = Tensor::<1>::from_floats([2.0, 9.0, 4.0, 1.0, 5.0], &device);
//!
//! let best_first = SortOptions::dim(0).with_descending(true).with_segments(&queries);
//! let (sorted, documents) = sort(scores, best_first);
//! sorted.to_data().assert_eq(&[9, 4, 2, 5, 1].into(), false);
//! documents.to_data().assert_eq(&[1, 2, 0, 1, 0].into(), false);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use crate::sort::{SortOptions, sort, top_k};
