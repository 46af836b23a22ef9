//! One fused element-wise op, `then(op(x, y), scalar) + z`, which a [`Formula`] describes.
//!
//! It applies one [`BinaryOp`] to `x` and `y`, then optionally a second to that result and a
//! scalar, and then optionally adds `z`. Scaling, adding a bias and the pairwise ops are all cases
//! of it. The operands broadcast, and each may have its own strides.

mod backward;
mod formula;
mod forward;
mod micro_tiles;
mod ops;
mod policy;
mod sums;
mod table;
mod tiled;

pub use backward::backward;
pub use formula::Formula;
pub use forward::forward;
pub use ops::{BinaryOp, Condition};
