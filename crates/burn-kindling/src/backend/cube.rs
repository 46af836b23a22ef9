//! Between Burn's tensors and the kernels'.

use burn::backend::cubecl::elem_type_to_dtype;
use burn_cubecl::cubecl::client::Client;
use burn_cubecl::{CubeBackend, CubeDevice, kernel::untile, tensor::CubeTensor};
use kindling_kernels::ragged::DeviceSegments;
use kindling_kernels::{KernelError, Launcher, TensorHandle};

use super::bounds::Bounds;
use super::optional::MaybeFloat;
use crate::check::require;

/// The device that an op's tensors are on.
pub(crate) struct Site {
    op: &'static str,
    client: Client,
    device: CubeDevice,
}

impl Site {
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
        CubeTensor::new(client, result.handle, *result.metadata, device, dtype)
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
        // SAFETY: `Segments` makes every `Bounds`, and uploads the table from the words that
        // `counts` describes. No code outside this crate can reach that tensor.
        unsafe { DeviceSegments::from_raw_parts(handle(self.table), self.counts) }
    }
}
