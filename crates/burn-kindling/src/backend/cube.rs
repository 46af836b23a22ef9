//! Between Burn's tensors and the kernels'.

use std::any::TypeId;

use burn::backend::cubecl::elem_type_to_dtype;
use burn_cubecl::cubecl::client::Client;
use burn_cubecl::kernel::{into_contiguous, untile};
use burn_cubecl::{Cube, CubeBackend, CubeDevice, tensor::CubeTensor};
use kindling_kernels::ragged::DeviceSegments;
use kindling_kernels::{KernelError, Launcher, TensorHandle};

use super::bounds::{Bounds, MaybeBounds};
use super::optional::MaybeFloat;
use super::strides::{align_unit_dims, is_permuted};
use crate::check::require;

/// Launches an op's kernels on the device of its tensors, and hands their results to Burn.
pub(crate) struct LaunchContext {
    op: &'static str,
    client: Client,
    device: CubeDevice,
}

impl LaunchContext {
    pub fn of(op: &'static str, tensor: &CubeTensor) -> Self {
        Self {
            op,
            client: tensor.client.clone(),
            device: tensor.device.clone(),
        }
    }

    /// Launches. The public functions have made the same checks, so an error here is unexpected.
    pub fn launch<T>(&self, kernel: impl FnOnce(&Launcher) -> Result<T, KernelError>) -> T {
        require(self.op, kernel(&Launcher::new(&self.client)))
    }

    /// Launches a kernel that has one result.
    pub fn run(
        &self,
        kernel: impl FnOnce(&Launcher) -> Result<TensorHandle, KernelError>,
    ) -> CubeTensor {
        self.tensor(self.launch(kernel))
    }

    pub fn maybe(&self, result: Option<TensorHandle>) -> MaybeFloat<CubeBackend> {
        MaybeFloat::new(result.map(|result| self.tensor(result)))
    }

    pub fn tensor(&self, result: TensorHandle) -> CubeTensor {
        let (client, device) = (self.client.clone(), self.device.clone());
        let dtype = elem_type_to_dtype(result.dtype);
        aligned(CubeTensor::new(
            client,
            result.handle,
            *result.metadata,
            device,
            dtype,
        ))
    }
}

fn aligned(mut result: CubeTensor) -> CubeTensor {
    let metadata = &mut *result.meta;
    align_unit_dims(&metadata.shape, &mut metadata.strides);
    result
}

/// Whether the program was built with Burn's Fusion.
pub(crate) fn fuses() -> bool {
    TypeId::of::<Cube>() != TypeId::of::<CubeBackend>()
}

/// For an op that stands in for one of Burn's whose results are always row-major. Under Fusion, a
/// program that works with Burn's op could meet the fault of [`super::strides`] if ours were permuted.
pub(crate) fn row_major_under_fusion(result: CubeTensor) -> CubeTensor {
    if fuses() && is_permuted(result.meta.shape(), result.meta.strides()) {
        aligned(into_contiguous(result))
    } else {
        result
    }
}

/// Hands a tensor over, leaving its buffer uniquely owned if it was.
pub(crate) fn handle(tensor: CubeTensor) -> TensorHandle {
    untile(tensor).into()
}

impl MaybeFloat<CubeBackend> {
    pub fn handle(self) -> Option<TensorHandle> {
        self.get().map(handle)
    }
}

impl Bounds<CubeBackend> {
    pub fn segments(self) -> DeviceSegments {
        // SAFETY: `Segments` makes every `Bounds`, and only ever gives the table words that
        // `counts` describes. No code outside this crate can reach that tensor.
        unsafe { DeviceSegments::from_raw_parts(handle(self.table), self.counts) }
    }
}

impl MaybeBounds<CubeBackend> {
    pub fn segments(self) -> Option<DeviceSegments> {
        match self {
            Self::Absent => None,
            Self::Present(bounds) => Some(bounds.segments()),
        }
    }
}
