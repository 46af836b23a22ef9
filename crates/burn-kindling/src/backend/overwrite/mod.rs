//! Writing new contents into a tensor's own buffer, which is where a captured step reads them.

#[cfg(feature = "_cube")]
mod resolve;
#[cfg(feature = "_cube")]
mod uploads;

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
        let stored = resolve::resolve(tensor.clone());
        assert!(
            stored.is_contiguous(),
            "only a dense buffer can be refilled"
        );
        return uploads::write(stored, data.into_bytes());
    }
    *tensor = Tensor::from_data(data, (&device, dtype));
}

/// Runs `work`, whose small overwrites wait until it ends, and then share one upload. So it must
/// call no op on a tensor that it has overwritten.
pub(crate) fn together<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(feature = "_cube")]
    let work = || uploads::together(work);
    work()
}
