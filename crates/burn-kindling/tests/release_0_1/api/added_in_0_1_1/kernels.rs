//! `kindling_kernels`.

use kindling_kernels::patches::{Geometry, Window};
use kindling_kernels::{KernelError, Launcher, MatmulPrecision, norm};

items! {
    Launcher::with_matmul_precision => fn(Launcher<'static>, MatmulPrecision) -> Launcher<'static>;
    Geometry::along::<3> => fn([usize; 3], [Window; 3]) -> Result<Geometry, KernelError>;
    Geometry::folded_shape => fn(&Geometry, &[usize]) -> Result<Vec<usize>, KernelError>;

    |same| same => fn(MatmulPrecision) -> burn_kindling::MatmulPrecision;
    |same| same => fn(norm::ClippedLinear) -> burn_kindling::ClippedLinear;
}
