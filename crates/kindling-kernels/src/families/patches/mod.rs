//! Unfolding an image into its patches, and folding them back. Each is the other's gradient.
//!
//! A patch is the set of pixels that a convolution's kernel covers at one position, and a *tap* is
//! one element of that kernel. A [`Geometry`] says where the patches fall. The same two kernels
//! serve signals of one dim and volumes of three.
//!
//! Both ops gather, so neither needs atomics. A unit takes one vector of positions along a row,
//! with all the kernel's taps along that row. The columns that it needs are then known at compile
//! time, so it loads whole vectors and picks lanes out of them in registers.

mod axis;
mod col2im;
mod geometry;
mod im2col;
mod line;
mod policy;

pub use col2im::col2im;
pub use geometry::{Geometry, Sweep, Window};
pub use im2col::im2col;
