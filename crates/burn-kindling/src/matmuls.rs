//! Linear maps of very many rows.
//!
//! A packed batch often has tens of thousands of rows but a width of only a hundred or so. The
//! gradient of a weight is then a sum over all those rows into a small matrix, and one ordinary
//! matmul leaves most of a GPU idle while it works that out. [`tall_linear`] splits the rows into
//! blocks, multiplies the blocks as one batch and adds up the results, which is known as split-K.
//! [`window_linear`] does the same for a window of neighbouring rows, which makes it a
//! one-dimensional convolution that never crosses from one sequence into the next.
//!
//! The matmuls themselves are Burn's. Its tuner may choose TF32, and may choose another algorithm
//! in another run, so the last bits of a result can differ between runs.
//!
//! # Examples
//!
//! This weight subtracts the row before from the row after. At the ends of a sequence, the missing
//! neighbour counts as zero.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::{Segments, matmuls::window_linear};
//!
//! let device = Device::flex();
//! let segments = Segments::from_lengths(&[3, 2], &device)?;
//! let x = Tensor::<2>::from_floats([[1.0], [2.0], [4.0], [10.0], [30.0]], &device);
//! let weight = Tensor::from_floats([[-1.0], [0.0], [1.0]], &device);
//!
//! let differences = window_linear(x, weight, &segments, 1);
//! assert_eq!(differences.into_data().try_to_vec::<f32>()?, [2.0, 3.0, -2.0, 30.0, -10.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use crate::linear::{tall_linear, window_linear};
