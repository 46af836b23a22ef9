//! Running Burn's own cumulative ops on Kindling's scan, as an optimization in Burn's Fusion.

#[cfg(all(feature = "fusion", feature = "_cube"))]
mod fuser;
#[cfg(all(feature = "fusion", feature = "_cube"))]
mod program;

use std::sync::OnceLock;

#[cfg(all(feature = "fusion", feature = "_cube"))]
use fuser::register;

/// Why [`install`] changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// Burn fixes its optimizations at the first tensor op on a CubeCL device.
    #[error(
        "burn_kindling::install() must be called before the first tensor op on a CubeCL device"
    )]
    TooLate,
    /// This build has no Fusion to install into.
    #[error(
        "burn_kindling::install() needs burn-kindling's `fusion` feature and one of its runtime \
         features, such as `wgpu` or `cuda`"
    )]
    NoFusion,
}

/// Makes Burn's own `cumsum`, `cumprod`, `cummax` and `cummin` run on Kindling's scan.
///
/// Call it at start-up. It covers float and `Int` tensors on every CubeCL device, and the calls
/// within Burn's backward passes, whose formulas stay Burn's. Results change only by rounding:
/// the scan groups its terms differently, and accumulates halves in f32. Calling it again does nothing.
///
/// Fusion has the last word, and an op that it runs without consulting its optimizations still
/// takes Burn's kernel. That happens once its `max_explorations` is spent, and can when a read
/// interrupts a sequence of ops that it has cached. [`cumsum`](crate::cumsum) and its kin always
/// run Kindling's.
///
/// # Errors
///
/// If a tensor op has already run on a CubeCL device, or this crate was built without Fusion.
///
/// ```
/// use burn::tensor::Tensor;
///
/// burn_kindling::install()?;
/// # let device = burn::tensor::Device::flex();
/// let sums = Tensor::<1>::ones([1000], &device).cumsum(0);
/// assert_eq!(sums.max().into_scalar::<f32>(), 1000.0);
/// # Ok::<(), burn_kindling::InstallError>(())
/// ```
pub fn install() -> Result<(), InstallError> {
    static OUTCOME: OnceLock<Result<(), InstallError>> = OnceLock::new();
    OUTCOME.get_or_init(register).clone()
}

#[cfg(not(all(feature = "fusion", feature = "_cube")))]
fn register() -> Result<(), InstallError> {
    Err(InstallError::NoFusion)
}
