//! Launch geometry: cube size and count, vector width and address width.

use std::sync::atomic::{AtomicU64, Ordering};

use cubecl::ir::{FloatKind, IntKind, UIntKind, features::Plane};
use cubecl::prelude::*;
use cubecl::std::tensor::TensorHandle;

use super::buffer::stored_len;
use super::device::{self, LEAST_LIMITS, Limits};
use super::error::KernelError;
use super::policy::{DEFAULT_UNITS, MAX_VECTOR_WIDTH, UNITS_PER_MULTIPROCESSOR, VECTOR_BYTES};
use super::tile_kind::{MatmulPrecision, TileKind};

static LAUNCHES: AtomicU64 = AtomicU64::new(0);

/// How many of this crate's kernels the process has launched, on all devices together.
///
/// ```
/// # use kindling_kernels::{launches, maxout};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let x = device.floats(&[4], &[1.0, 4.0, 3.0, 2.0]);
/// let before = launches();
/// maxout::forward(launcher, &x, 2)?;
/// assert_eq!(launches() - before, 1);
/// # Ok(()) });
/// ```
pub fn launches() -> u64 {
    LAUNCHES.load(Ordering::Relaxed)
}

/// The type that arithmetic on `storage` runs in: anything narrower widens to 32 bits.
pub(crate) fn accumulator(storage: ElemType) -> ElemType {
    match storage {
        _ if storage.size() == 8 => storage,
        ElemType::Int(_) => IntKind::I32.into(),
        ElemType::UInt(_) => UIntKind::U32.into(),
        _ => FloatKind::F32.into(),
    }
}

/// A device to launch kernels on, and the features that they may use there.
///
/// Every op takes one. It only borrows a client, so it is cheap to make. The [front page](crate)
/// has an example.
#[derive(Clone)]
pub struct Launcher<'a> {
    client: &'a Client,
    limits: Limits,
    max_vector_width: usize,
    planes: bool,
    is_software: bool,
    min_address: AddressType,
    pub(super) fastest_tiles: TileKind,
    pub(crate) has_traceable_tiles: bool,
    pub(crate) has_fixed_rows: bool,
    pub(super) precision: MatmulPrecision,
}

/// The geometry of one launch.
pub(crate) struct Grid {
    pub count: CubeCount,
    pub dim: CubeDim,
    pub address: AddressType,
}

impl<'a> Launcher<'a> {
    /// Launches on `client`'s device, with the best features that it offers.
    pub fn new(client: &'a Client) -> Self {
        let hardware = &client.properties().hardware;
        Self {
            client,
            limits: Limits::of(client.properties()),
            max_vector_width: MAX_VECTOR_WIDTH.min(hardware.max_vector_size),
            planes: client.features().plane.contains(Plane::Ops)
                && hardware.plane_size_min == hardware.plane_size_max,
            is_software: device::is_software(client.properties()),
            min_address: AddressType::U32,
            fastest_tiles: TileKind::Wgmma,
            has_traceable_tiles: false,
            has_fixed_rows: false,
            precision: MatmulPrecision::default(),
        }
    }

    /// Puts at most `units` units in a cube, rounded down to a power of two.
    ///
    /// This and the other `with_` methods let a test reach any kernel variant on any device.
    #[doc(hidden)]
    pub fn with_max_units(mut self, units: usize) -> Self {
        self.limits.units = self.limits.units.min(1 << units.max(1).ilog2());
        self
    }

    /// Keeps to WebGPU's default limits on buffers, shared memory and cube size.
    #[doc(hidden)]
    pub fn with_least_limits(mut self) -> Self {
        self.limits = self.limits.within(LEAST_LIMITS);
        self
    }

    /// Moves at most `width` elements in one access, rounded down to a power of two.
    #[doc(hidden)]
    pub fn with_max_vector_width(mut self, width: usize) -> Self {
        self.max_vector_width = self.max_vector_width.min(1 << width.max(1).ilog2());
        self
    }

    /// Chooses between plane shuffles and shared memory, whatever the device advertises.
    #[doc(hidden)]
    pub fn with_planes(mut self, planes: bool) -> Self {
        self.planes = planes;
        self
    }

    /// Launches as on a GPU whose planes vary in size.
    #[doc(hidden)]
    pub fn with_varying_planes(mut self) -> Self {
        (self.planes, self.is_software) = (false, false);
        self
    }

    /// Indexes with 64 bits, however small the tensors are.
    #[doc(hidden)]
    pub fn with_wide_addresses(mut self) -> Self {
        self.min_address = AddressType::U64;
        self
    }

    /// Checks that kernels can index a tensor of `elements` elements on this device.
    ///
    /// From 2^31 elements up that takes 64-bit indices. A runtime that has none gives
    /// [`KernelError::Unaddressable`].
    pub fn check_addressable(&self, elements: usize) -> Result<(), KernelError> {
        self.address(elements).map(drop)
    }

    pub(crate) fn client(&self) -> &'a Client {
        self.client
    }

    /// The units in a cube of the usual size: a power of two.
    pub(crate) fn units(&self) -> usize {
        self.units_up_to(DEFAULT_UNITS)
    }

    pub(crate) fn units_up_to(&self, wanted: usize) -> usize {
        wanted.min(self.limits.units)
    }

    /// The size of a plane, if kernels may use plane ops. They may not where that size varies, as
    /// it does on AMD's and Intel's cards under wgpu.
    pub(crate) fn plane(&self) -> Option<usize> {
        let size = self.client.properties().hardware.plane_size_min as usize;
        (self.planes && size <= self.limits.units).then_some(size)
    }

    /// Whether a plane can wait for its own units alone. In WGSL every barrier is the whole cube's.
    pub(crate) fn syncs_planes(&self) -> bool {
        self.client.features().plane.contains(Plane::Sync)
    }

    /// Whether this is CUDA, where cubes start in order and atomics are quickest.
    pub(crate) fn is_cuda(&self) -> bool {
        self.client.name() == "cuda"
    }

    /// How many units it takes to fill the device.
    pub(crate) fn resident_units(&self) -> usize {
        self.multiprocessors() * UNITS_PER_MULTIPROCESSOR
    }

    /// An estimate, where the runtime does not count them.
    pub(crate) fn multiprocessors(&self) -> usize {
        device::multiprocessors(self.client.properties())
    }

    /// Whether CPU threads stand in for a GPU's units, so that each one adds to a barrier's cost.
    pub(crate) fn is_software(&self) -> bool {
        self.is_software
    }

    /// The shared memory that one cube may have.
    pub(crate) fn shared_bytes(&self) -> usize {
        self.limits.shared_bytes
    }

    /// The size of the largest buffer that the device can make.
    pub(crate) fn buffer_bytes(&self) -> usize {
        let bytes = self.client.properties().memory.max_page_size;
        usize::try_from(bytes).unwrap_or(usize::MAX)
    }

    /// The buffers that one kernel may bind.
    pub(crate) fn bindings(&self) -> usize {
        self.limits.bindings
    }

    /// The widest vector of `dtype` worth using.
    pub(crate) fn vector_width(&self, dtype: ElemType) -> usize {
        (VECTOR_BYTES / dtype.size()).min(self.max_vector_width)
    }

    /// The widest vector of `dtype` that divides `size`.
    pub(crate) fn vector_width_dividing(&self, dtype: ElemType, size: usize) -> usize {
        1 << (self.vector_width(dtype) | size).trailing_zeros()
    }

    /// The widest vector of `dtype` for a kernel that binds `inputs` [`Strided`](super::Strided)s of
    /// `len` elements, and `others` more buffers. An input that ends within a vector is bound twice,
    /// so where the device has no room for that, the width divides `len`.
    pub(crate) fn vector_width_binding(
        &self,
        dtype: ElemType,
        len: usize,
        inputs: usize,
        others: usize,
    ) -> usize {
        if 2 * inputs + others <= self.bindings() {
            self.vector_width(dtype)
        } else {
            self.vector_width_dividing(dtype, len)
        }
    }

    /// The geometry for at least `cubes` cubes of `units` units that work on `tensors`.
    /// The count may overshoot, so kernels guard on `CUBE_POS`.
    pub(crate) fn grid<'t>(
        &self,
        cubes: usize,
        units: usize,
        tensors: impl IntoIterator<Item = &'t TensorHandle>,
    ) -> Result<Grid, KernelError> {
        let reach = tensors
            .into_iter()
            .map(|tensor| stored_len(tensor).max(tensor.shape().num_elements()));
        let address = self.address(reach.max().unwrap_or(0))?;

        let (max_x, max_y, _) = self.client.properties().hardware.max_cube_count;
        let z = cubes.div_ceil(max_x as usize * max_y as usize).max(1);
        let y = cubes.div_ceil(max_x as usize * z).max(1);
        let x = cubes.div_ceil(y * z);
        LAUNCHES.fetch_add(1, Ordering::Relaxed);
        Ok(Grid {
            count: CubeCount::Static(x as u32, y as u32, z as u32),
            dim: CubeDim::new_1d(units as u32),
            address,
        })
    }

    fn address(&self, elements: usize) -> Result<AddressType, KernelError> {
        // Signed, because CubeCL's fast division wraps from 2^31 up.
        let address = AddressType::from_len_signed(elements).max(self.min_address);
        if self.client.features().supports_address(address) {
            Ok(address)
        } else {
            let runtime = self.client.name();
            Err(KernelError::Unaddressable { elements, runtime })
        }
    }
}
