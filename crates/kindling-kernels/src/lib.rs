//! CubeCL kernels, forward and backward, for ragged sequences, scans and fused element-wise ops.
//!
//! This crate knows nothing of Burn. If you use Burn, you want `burn-kindling`, which is built on
//! it. The kernels for matmuls, transformers, recurrences with a state, graphs and sorting are here
//! too, but their API is that of `burn-kindling`.
//!
//! Each op takes a [`Launcher`] and tensors of any strides. It checks them, allocates its outputs
//! and queues its kernels, and it reads nothing back from the device. A tensor that you pass by
//! value may be overwritten, unless another handle shares its buffer, so pass a clone of one that
//! you still need. As everywhere in CubeCL, a tensor's shape and strides must stay within its
//! buffer. Items that are hidden from these docs serve `burn-kindling` and the tests, and may
//! change.
//!
//! The feature `cuda` adds the tiles that use NVIDIA's tensor cores. It links LLVM, as CubeCL's CUDA
//! runtime does.
//!
//! # A first op
//!
//! Start by opening a CubeCL client. This one needs CubeCL's `wgpu` feature:
//!
//! ```no_run
//! use cubecl::{Device, device::WgpuDeviceKind};
//!
//! let client = Device::wgpu(WgpuDeviceKind::DefaultDevice)?.client();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Then upload some numbers, launch an op and read its result. This takes the mean of each of two
//! sequences:
//!
//! ```
//! use cubecl::prelude::*;
//! use kindling_kernels::ragged::{Pooling, SegmentTable, pool};
//! use kindling_kernels::{Launcher, TensorHandle};
//!
//! # kindling_kernels::doctest::run(|_, device| {
//! # let client = device.client.clone();
//! let launcher = Launcher::new(&client);
//!
//! // The first sequence has two rows and the second has one. Each row holds two numbers.
//! let segments = SegmentTable::new(&[2, 1]).unwrap().upload(&client);
//! let buffer = client.create_from_slice(f32::as_bytes(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
//! let x = TensorHandle::new_contiguous([3, 2], buffer, f32::elem_type_native());
//!
//! let means = pool(&launcher, &x, &segments, Pooling::Mean)?;
//!
//! // This result is row-major. Others may follow their input's layout, so check the strides.
//! assert_eq!(means.strides()[..], [2, 1]);
//! let bytes = client.read_one(means.handle)?;
//! assert_eq!(f32::from_bytes(&bytes), [2.0, 3.0, 5.0, 6.0]);
//! # Ok(()) });
//! ```
//!
//! # Reading the other examples
//!
//! The other examples leave that set-up out. In them, `launcher` is a `&Launcher`, and `device` is
//! a small helper that takes the steps above. It is not part of the API.
//!
//! | The examples write | It does this |
//! |---|---|
//! | `device.floats(shape, values)` | It uploads an f32 tensor, from values in row-major order. |
//! | `device.ints(shape, values)` | It does the same for i32. |
//! | `device.segments(lengths)` | It uploads a [`SegmentTable`](ragged::SegmentTable). |
//! | `device.read(tensor)` | It reads f32 values in row-major order, to three decimal places. |
//! | `device.read_ints(tensor)` | It reads i32 values in row-major order. |
//!
//! In a backward function, `grad` is the gradient of the loss with respect to the op's result.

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
#[doc(hidden)]
pub mod doctest;

// Three layers: `families` builds on `primitives`, and both build on `launch`.
mod families;
mod launch;
mod primitives;

pub use families::*;
pub use launch::{KernelError, Launcher, MatmulPrecision, TensorHandle, TileKind, launches};
