//! Writing new contents into a tensor's own buffer, which is where a captured step reads them.

#[cfg(feature = "_cube")]
mod known;
#[cfg(feature = "_cube")]
mod resolve;

use burn::tensor::{Tensor, TensorData, kind::Basic};

/// Replaces the elements of `tensor` with `data`, of the same shape and type. The tensor must be
/// row-major with no padding, and not on an autodiff device.
///
/// On a CubeCL device this changes every tensor that shares the buffer, after the ops that have
/// been called so far. Other backends capture nothing, so there `tensor` just becomes a new one.
pub(crate) fn overwrite<const D: usize, K: Basic>(tensor: &mut Tensor<D, K>, data: TensorData) {
    let (device, dtype) = (tensor.device(), tensor.dtype());
    assert!(*data.shape() == tensor.shape() && data.dtype() == dtype);
    if data.num_elements() == 0 {
        return;
    }
    #[cfg(feature = "_cube")]
    if crate::is_accelerated(&device) {
        // This makes Fusion launch any ops that are to read the old contents. Do not flush as well:
        // on CUDA that waits for all work up to the flush before, and so for the whole last step.
        let stored = known::resolve(tensor.clone());
        assert!(
            stored.is_contiguous(),
            "only a dense buffer can be refilled"
        );
        return stored.client.write(&stored.handle, data.into_bytes());
    }
    *tensor = Tensor::from_data(data, (&device, dtype));
}

/// The overwrites of a step, which are of the same tensors each time.
#[derive(Default)]
pub(crate) struct Refills {
    #[cfg(feature = "_cube")]
    known: known::Buffers,
}

impl Refills {
    /// Runs `work`, which overwrites tensors and calls no op that reads them.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        #[cfg(feature = "_cube")]
        let work = || self.known.remembering(work);
        work()
    }
}
