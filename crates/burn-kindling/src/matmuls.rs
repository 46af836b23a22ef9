//! Linear maps of very many rows, on tensor cores where a device has them.
//!
//! [`linear`] is a matmul and a bias. [`segment_linear`] gives each segment a matrix of its own.
//! [`window_linear`] multiplies a window of neighbouring rows, which makes it a one-dimensional
//! convolution that never crosses from one sequence into the next, and [`window_maxout`] adds a bias
//! and a maxout to that.
//!
//! A packed batch often has tens of thousands of rows but a width of only a hundred or so. The
//! gradient of a weight is then a sum over all those rows into a small matrix, which would leave
//! most of a GPU idle. So the backward pass splits the rows into blocks and adds up their products
//! in a fixed order, which is known as split-K.
//!
//! Tiles are chosen by rule. Nothing is tuned at start-up, a new number of rows compiles nothing,
//! and results repeat bit for bit. On NVIDIA's cards, f32 factors are rounded to TF32 unless
//! [`set_matmul_precision`] asks otherwise.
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

pub use crate::linear::{
    MatmulPrecision, linear, matmul_precision, segment_linear, set_matmul_precision, tall_linear,
    window_linear, window_maxout,
};
