//! Running sums, products and extrema, and linear recurrences.
//!
//! A scan replaces each element with the result of an operator over all the elements up to it.
//! [`cumsum`], [`cumprod`], [`cummax`], [`cummin`] and [`logcumsumexp`] are the common cases.
//! [`scan`] is the general form, and its [`ScanOptions`] can run it backward, leave each element
//! out of its own result, cover several dims, or restart it at every boundary of a packed batch.
//! [`scan_with`] does the same under an operator of your own.
//!
//! [`linear_recurrence`] takes the same options, and computes
//! `h[t] = gates[t] * h[t - 1] + inputs[t]` for all steps in parallel. That covers moving averages,
//! discounted returns and the state of a linear RNN. [`gated_recurrence`] is the form that a
//! minimal GRU needs. [`linear_recurrence_with_state`] and [`gated_recurrence_with_state`] also
//! return the final states, to carry into the next chunk of a stream.
//!
//! # Examples
//!
//! Generalized advantage estimation is one reversed recurrence. Each step's advantage is its own
//! temporal-difference error, plus `gamma * lambda` times the advantage of the next step. The
//! segments keep one episode from leaking into another.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::Segments;
//! use burn_kindling::scans::{ScanOptions, linear_recurrence};
//!
//! let device = Device::flex();
//! let episodes = Segments::from_lengths(&[3, 2], &device)?;
//! let errors = Tensor::<1>::from_floats([1.0, 2.0, 4.0, 1.0, 8.0], &device);
//! let gamma_lambda = errors.full_like(0.5);
//!
//! let backward = ScanOptions::dim(0).with_reverse(true).with_segments(&episodes);
//! let advantages = linear_recurrence(gamma_lambda, errors, None, backward);
//! assert_eq!(advantages.into_data().try_to_vec::<f32>()?, [3.0, 4.0, 4.0, 5.0, 8.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use crate::scan::{
    CustomScanOp, ScanOp, ScanOptions, Term, cummax, cummin, cumprod, cumsum, gated_recurrence,
    gated_recurrence_with_state, linear_recurrence, linear_recurrence_with_state, logcumsumexp,
    scan, scan_with,
};
