//! CubeCL kernels, forward and backward, for ragged sequences, scans and fused element-wise ops.
//!
//! This crate knows nothing of Burn; `burn-kindling` is the extension built on it. Each function
//! takes a [`Launcher`] and tensors of any strides, checks them, allocates its outputs and queues
//! its kernels. Nothing reads back from the device. A tensor passed by value may be overwritten,
//! if no other handle shares its buffer. As everywhere in CubeCL, a tensor's shape and strides must
//! stay within its buffer. Items hidden from these docs serve `burn-kindling` and its tests,
//! and may change.
//!
//! This takes the mean of each of two sequences. It needs CubeCL's `wgpu` feature, and a device:
//!
//! ```no_run
//! use cubecl::Device;
//! use cubecl::device::WgpuDeviceKind;
//! use cubecl::prelude::*;
//! use kindling_kernels::ragged::{Pooling, SegmentTable, pool};
//! use kindling_kernels::{Launcher, TensorHandle};
//!
//! let client = Device::wgpu(WgpuDeviceKind::DefaultDevice)?.client();
//!
//! // Two rows and then one, each of width 2.
//! let segments = SegmentTable::new(&[2, 1]).unwrap().upload(&client);
//! let buffer = client.create_from_slice(f32::as_bytes(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
//! let x = TensorHandle::new_contiguous([3, 2], buffer, f32::elem_type_native());
//!
//! let means = pool(&Launcher::new(&client), &x, &segments, Pooling::Mean)?;
//!
//! // This result is row-major. Others may follow their input's layout, so check the strides.
//! assert_eq!(means.strides()[..], [2, 1]);
//! let bytes = client.read_one(means.handle)?;
//! assert_eq!(f32::from_bytes(&bytes), [2.0, 3.0, 5.0, 6.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// `#[cube]` code is lowered, not run: it has no iterators, let chains, `div_ceil` or
// `is_multiple_of`. The macro also generates public items with no docs, and binds type parameters
// that a body need not name.
#![allow(
    missing_docs,
    clippy::collapsible_if,
    clippy::extra_unused_type_parameters,
    clippy::needless_range_loop,
    clippy::manual_div_ceil,
    clippy::manual_is_multiple_of,
    clippy::too_many_arguments
)]

#[doc(hidden)]
pub mod any_float;

// Three layers: `families` builds on `primitives`, and both build on `launch`.
mod families;
mod launch;
mod primitives;

pub use families::*;
pub use launch::{KernelError, Launcher, TensorHandle, launches};
