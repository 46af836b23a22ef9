//! Running kernels on tensors whose layouts are built by hand.
//!
//! CubeCL carves tensors out of pages that it recycles, so a sanitizer sees neither a stray access
//! within a page nor a read of stale memory. With `KINDLING_FRESH_BUFFERS` set, every input, output
//! and scratch tensor is a new allocation of its own instead. CUDA's are rounded up to 512 bytes;
//! nothing writes that slack, so `initcheck` reports the reads that `memcheck` cannot.

use burn::backend::cubecl::{dtype_to_elem_type, elem_type_to_dtype};
use burn::tensor::{DType, TensorData};
use cubecl::MemoryAllocationMode;
use cubecl::ir::features::Plane;
use cubecl::prelude::{AddressType, Client};
pub use kindling_catalogue::{Force, Layout};
use kindling_kernels::{Launcher, TensorHandle};

use crate::harness::*;

pub const FRESH_BUFFERS: &str = "KINDLING_FRESH_BUFFERS";
const TRACEABLE_TILES: &str = "KINDLING_TRACEABLE_TILES";

/// One variant of the kernels: a type, a layout for every input, and a launcher.
#[derive(Clone)]
pub struct Fixture {
    pub client: Client,
    pub dtype: DType,
    pub layout: Layout,
    pub force: Force,
}

impl std::fmt::Debug for Fixture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:?} {:?} forcing {:?}",
            self.dtype, self.layout, self.force
        )
    }
}

impl Fixture {
    /// `None`, with a note, if this machine cannot run the variant.
    pub fn new(dtype: DType, layout: Layout, force: Force) -> Option<Self> {
        let mut client = cube_device_for("each kernel variant")?.client();
        // Only WGSL runs on a device with lowered limits. Elsewhere the launcher alone keeps to them.
        if force == Force::LeastLimits && client.name() == "wgpu<wgsl>" {
            client = LEAST_DEVICE.client();
        }
        supported(&device(), &[dtype]).pop()?;
        if force == Force::WideAddresses && !client.features().supports_address(AddressType::U64) {
            announce_once(format!(
                "{} has no 64-bit addresses, so those are not tested",
                client.name()
            ));
            return None;
        }
        if force == Force::OtherCollectives && client.properties().hardware.plane_size_min == 1 {
            announce_once(format!(
                "{} has no planes, so shuffles are not tested",
                client.name()
            ));
            return None;
        }
        if let Force::Tiles(kind) = force
            && let launcher = Launcher::new(&client).with_tiles_up_to(kind)
            && launcher.tile_kind(dtype_to_elem_type(dtype)) != kind
        {
            announce_once(format!(
                "{} has no {kind:?} tiles of {dtype:?}, so those are not tested",
                client.name()
            ));
            return None;
        }
        if std::env::var_os(FRESH_BUFFERS).is_some() {
            announce_once("every buffer is an allocation of its own".to_owned());
            // SAFETY: the mode is never left, so no thread can undo another's.
            unsafe { client.allocation_mode(MemoryAllocationMode::Dedicated) };
        }
        Some(Self {
            client,
            dtype,
            layout,
            force,
        })
    }

    pub fn launcher(&self) -> Launcher<'_> {
        let advertised = self.client.features().plane.contains(Plane::Ops);
        let (mut launcher, shuffles) = match chosen_plane_size() {
            Some(_) => (Launcher::new(&self.client).with_planes(true), true),
            None => (Launcher::new(&self.client), advertised),
        };
        if std::env::var_os(TRACEABLE_TILES).is_some() {
            announce_once("tiles take no short cut that a sanitizer cannot follow".to_owned());
            launcher = launcher.with_traceable_tiles();
        }
        match self.force {
            Force::Nothing => launcher,
            Force::Scalars => launcher.with_max_vector_width(1),
            Force::SmallCubes => launcher.with_max_units(32),
            Force::TinyCubes => launcher.with_max_units(2),
            Force::OtherCollectives => launcher.with_planes(!shuffles),
            Force::VaryingPlanes => launcher.with_varying_planes(),
            Force::LeastLimits => launcher.with_least_limits(),
            Force::FixedRows => launcher.with_fixed_rows(true),
            Force::WideAddresses => launcher.with_wide_addresses(),
            Force::Tiles(kind) => launcher.with_tiles_up_to(kind),
        }
    }

    /// Uploads `array` in this layout, with NaN in the gaps. Also gives the values that the tensor
    /// then holds, which differ from `array` where the layout repeats.
    pub fn input(&self, array: &Array) -> (TensorHandle, Array) {
        let strides = self.layout.strides(&array.shape);
        let offsets = offsets(array, &strides);
        let stored = offsets.iter().max().map_or(0, |last| last + 1);
        let stored = if self.layout == Layout::Padded {
            stored.next_multiple_of(16)
        } else {
            stored
        };
        let mut buffer = vec![if self.dtype.is_float() { NAN } else { 77.0 }; stored];
        for (&offset, &value) in offsets.iter().zip(&array.data) {
            buffer[offset] = value;
        }
        let held = Array::from_fn(&array.shape, |i| buffer[offsets[i]]);
        let data = TensorData::new(buffer, [stored]).convert_dtype(self.dtype);
        let handle = self.client.create_from_slice(data.as_bytes());
        let dtype = dtype_to_elem_type(self.dtype);
        (
            TensorHandle::new(handle, array.shape.clone(), strides, dtype),
            held,
        )
    }

    pub fn read(&self, tensor: &TensorHandle) -> Array {
        let bytes = self.client.read_one(tensor.handle.clone()).unwrap();
        let (stored, dtype) = (
            bytes.len() / tensor.dtype.size(),
            elem_type_to_dtype(tensor.dtype),
        );
        let buffer: Vec<f64> = TensorData::from_bytes(bytes, [stored], dtype)
            .iter()
            .collect();
        let offsets = offsets(&Array::full(tensor.shape(), 0.0), tensor.strides());
        Array::from_fn(tensor.shape(), |i| buffer[offsets[i]])
    }

    #[track_caller]
    pub fn check(&self, actual: &TensorHandle, expected: &Array, what: &str) {
        let dtype = elem_type_to_dtype(actual.dtype);
        assert_close(
            &self.read(actual),
            expected,
            dtype,
            &format!("{what}, {self:?}"),
        );
    }
}

fn offsets(array: &Array, strides: &[usize]) -> Vec<usize> {
    let offset = |i| {
        array
            .coordinates(i)
            .iter()
            .zip(strides)
            .map(|(index, stride)| index * stride)
            .sum()
    };
    (0..array.data.len()).map(offset).collect()
}

/// Makes a module of tests, each of which calls `$check` with one [`Fixture`].
macro_rules! in_every_variant {
    ($check:ident) => {
        crate::kernels::fixture::in_every_variant! { $check:
            dense(F32, Dense, Nothing),
            padded(F32, Padded, Nothing),
            transposed(F32, Transposed, Nothing),
            gapped(F32, Gapped, Nothing),
            repeated_rows(F32, RepeatedRows, Nothing),
            repeated_columns(F32, RepeatedColumns, Nothing),
            f16_padded(F16, Padded, Nothing),
            bf16(BF16, Dense, Nothing),
            f64(F64, Dense, Nothing),
            scalars(F32, Dense, Scalars),
            small_cubes(F32, Dense, SmallCubes),
            least_limits(F32, Dense, LeastLimits),
            wide_addresses(F32, Padded, WideAddresses),
        }
    };
    ($check:ident: $($name:ident($dtype:ident, $layout:ident, $force:ident),)+) => {
        mod $check {
            use crate::kernels::fixture::{Force, Layout, Fixture};
            $(#[test]
            fn $name() {
                if let Some(fixture) = Fixture::new(burn::tensor::DType::$dtype, Layout::$layout, Force::$force) {
                    super::$check(&fixture);
                }
            })+
        }
    };
}
pub(crate) use in_every_variant;
