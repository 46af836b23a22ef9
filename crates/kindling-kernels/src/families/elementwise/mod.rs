//! One fused element-wise op, `then(op(x, y), scalar) + z`, of which scale, bias and the pairwise
//! ops are all cases. Operands broadcast, and each has its own strides.

mod backward;
mod formula;
mod forward;
mod ops;
mod policy;
mod sums;
mod table;
mod tiled;

pub use backward::backward;
pub use formula::Formula;
pub use forward::forward;
pub use ops::{BinaryOp, Condition};
