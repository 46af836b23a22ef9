//! Running some of Burn's own ops on Kindling's kernels, as an optimization in Burn's Fusion.

#[cfg(all(feature = "fusion", feature = "_cube"))]
mod fuser;
#[cfg(all(feature = "fusion", feature = "_cube"))]
mod matmul;
#[cfg(all(feature = "fusion", feature = "_cube"))]
mod program;
#[cfg(all(feature = "fusion", feature = "_cube"))]
mod scans;
#[cfg(all(feature = "fusion", feature = "_cube"))]
mod stand_in;
#[cfg(all(feature = "fusion", feature = "_cube"))]
mod top_k;

use std::sync::OnceLock;

/// Installs the stand-in of `$module` at the first call, and gives that call's outcome at each.
macro_rules! install_once {
    ($module:ident) => {{
        static OUTCOME: OnceLock<Result<(), InstallError>> = OnceLock::new();
        #[cfg(all(feature = "fusion", feature = "_cube"))]
        let register = || fuser::register($module::STAND_IN);
        #[cfg(not(all(feature = "fusion", feature = "_cube")))]
        let register = || Err(InstallError::NoFusion);
        OUTCOME.get_or_init(register).clone()
    }};
}

/// The reason that [`install`], or another function like it, changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// A tensor op has already run on a CubeCL device, and after that Burn accepts no more
    /// optimizations.
    #[error(
        "burn_kindling::install() must be called before the first tensor op on a CubeCL device"
    )]
    TooLate,
    /// This crate was built without Burn's Fusion, or without any CubeCL runtime.
    #[error(
        "burn_kindling::install() needs burn-kindling's `fusion` feature and one of its runtime \
         features, such as `wgpu` or `cuda`"
    )]
    NoFusion,
}

/// Makes Burn's own `cumsum`, `cumprod`, `cummax` and `cummin` run on Kindling's scan.
///
/// Call it at start-up, before the first tensor op. Calling it again does nothing. It covers float
/// and `Int` tensors on every CubeCL device. It also covers the calls that Burn's backward passes
/// make, though the formulas of those gradients stay Burn's. Results change only by rounding,
/// because the scan adds its terms in a different order, and accumulates f16 and bf16 in f32.
///
/// It works by adding an optimization to Burn's Fusion, so an op that Fusion runs without
/// consulting its optimizations still takes Burn's kernel. That happens once Fusion has used up its
/// `max_explorations` setting, and it can happen when reading a tensor interrupts a sequence of ops
/// that Fusion has cached. To be sure of Kindling's scan, call [`cumsum`](crate::cumsum) and the
/// other scan functions of this crate directly.
///
/// # Errors
///
/// It returns an error if a tensor op has already run on a CubeCL device, or if this crate was
/// built without Fusion or without a CubeCL runtime.
///
/// # Examples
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
    install_once!(scans)
}

/// Makes Burn's own `matmul`, and so its `nn::Linear`, run on the kernels of
/// [`linear`](crate::linear()), forward and backward.
///
/// It takes f32, f16 and bf16 products of at least 64 rows by one matrix. Batches of matrices stay
/// Burn's. The products that it takes are not tuned at start-up, repeat bit for bit, and follow
/// [`set_matmul_precision`](crate::set_matmul_precision). Fusion can no longer merge the ops that
/// follow them into them. Call it at start-up, with or without [`install`], whose other conditions
/// hold here too.
///
/// # Errors
///
/// It returns an error in the same cases as [`install`].
///
/// # Examples
///
/// ```
/// use burn::tensor::Tensor;
///
/// burn_kindling::install_matmul()?;
/// # let device = burn::tensor::Device::flex();
/// let product = Tensor::<2>::ones([100, 3], &device).matmul(Tensor::ones([3, 2], &device));
/// assert_eq!(product.sum().into_scalar::<f32>(), 600.0);
/// # Ok::<(), burn_kindling::InstallError>(())
/// ```
pub fn install_matmul() -> Result<(), InstallError> {
    install_once!(matmul)
}

/// Makes Burn's own `topk`, `topk_with_indices` and `argtopk` run on Kindling's
/// [`top_k`](crate::top_k).
///
/// They then follow its rules: NaN is the largest value, and the earliest element wins a tie. Their
/// gradients stay Burn's. Call it at start-up, with or without [`install`], whose other conditions
/// hold here too.
///
/// Burn's `sort` and `argsort` cannot be replaced in this way, because they read their tensor back
/// without going through Fusion. Call [`sort`](crate::sort()) instead.
///
/// # Errors
///
/// It returns an error in the same cases as [`install`].
///
/// # Examples
///
/// ```
/// use burn::tensor::Tensor;
///
/// burn_kindling::install_top_k()?;
/// # let device = burn::tensor::Device::flex();
/// let best = Tensor::<1>::from_floats([3.0, 9.0, 5.0], &device).topk(2, 0);
/// best.to_data().assert_eq(&[9, 5].into(), false);
/// # Ok::<(), burn_kindling::InstallError>(())
/// ```
pub fn install_top_k() -> Result<(), InstallError> {
    install_once!(top_k)
}
