//! Which element types a device can compute in.

use std::cell::RefCell;

use burn::tensor::{DType, Device};

thread_local! {
    /// Asking a CubeCL device takes a lock, so each thread asks only once about each type.
    static CONFIRMED: RefCell<Vec<(DType, Device)>> = const { RefCell::new(Vec::new()) };
}

/// Checks that ops on `device` can take tensors of `dtype`. Burn uploads a tensor of any type, and
/// a kernel on one that the device lacks gives zeros, or an error at some later read.
pub(crate) fn computable(device: &Device, dtype: DType) -> Result<(), String> {
    match dtype {
        // Every device has these. Flex32 is f32 with leave to compute less precisely.
        DType::F32 | DType::Flex32 | DType::I32 => Ok(()),
        DType::QFloat(_) => Err(format!(
            "tensors of type {dtype:?} are not supported; dequantize first"
        )),
        _ if supports(device, dtype) => Ok(()),
        _ => Err(format!(
            "tensors of type {dtype:?} are not supported on {device:?}, which cannot compute in that type"
        )),
    }
}

/// Whether `dtype` is one of the 16-bit floats, beside which parameters may stay f32.
pub(crate) fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// f32 for a half type, and any other type as it is. States and moments are kept in it.
pub(crate) fn widened(dtype: DType) -> DType {
    if is_half(dtype) { DType::F32 } else { dtype }
}

/// The type that floats of `dtype` are summed in.
pub(crate) fn accumulator(dtype: DType) -> DType {
    match dtype {
        DType::F64 => DType::F64,
        _ => DType::F32,
    }
}

fn supports(device: &Device, dtype: DType) -> bool {
    CONFIRMED.with_borrow_mut(|confirmed| {
        if (confirmed.iter()).any(|known| known.0 == dtype && known.1 == *device) {
            return true;
        }
        let supported = device.supports_dtype(dtype);
        if supported {
            confirmed.push((dtype, device.clone()));
        }
        supported
    })
}
