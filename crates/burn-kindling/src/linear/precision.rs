//! The process's choice between TF32 and exact f32.

use std::sync::atomic::{AtomicBool, Ordering};

pub use kindling_kernels::MatmulPrecision;

static EXACT: AtomicBool = AtomicBool::new(false);

/// Sets how the linear ops and [`linear_cross_entropy`](crate::linear_cross_entropy()) treat f32
/// tensors, on every thread and device.
///
/// It holds for the calls that follow, and for their gradients. By default, NVIDIA's tensor cores
/// round each factor to TF32, as they do for Burn's matmul. That keeps 11 of its 24 bits.
/// [`MatmulPrecision::Exact`] keeps them all, and so does without tensor cores.
///
/// ```
/// use burn::tensor::Tensor;
/// use burn_kindling::{MatmulPrecision, linear, set_matmul_precision};
///
/// # let device = burn::tensor::Device::flex();
/// set_matmul_precision(MatmulPrecision::Exact);
/// // TF32 would round 4,097 to 4,096.
/// let x = Tensor::<2>::from_floats([[4097.0]], &device);
/// assert_eq!(linear(x, Tensor::ones([1, 1], &device), None).into_scalar::<f32>(), 4097.0);
/// ```
pub fn set_matmul_precision(precision: MatmulPrecision) {
    EXACT.store(precision == MatmulPrecision::Exact, Ordering::Relaxed);
}

/// What [`set_matmul_precision`] last set, or else the default.
pub fn matmul_precision() -> MatmulPrecision {
    match EXACT.load(Ordering::Relaxed) {
        true => MatmulPrecision::Exact,
        false => MatmulPrecision::Tf32,
    }
}
