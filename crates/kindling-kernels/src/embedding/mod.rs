//! Bags of embeddings: rows of a table, gathered and pooled with nothing stored in between.
//!
//! Pooling brings together the lookups of each bag, and the table's gradient those of each id. Once
//! the lookups are sorted by id the two are the same job, and share their kernels.

mod backward;
mod forward;
mod hash;
mod lookups;
mod partial;
mod results;
mod runs;
mod shares;
mod sort;

#[doc(hidden)]
pub use crate::math::HASH_MULTIPLIERS;
pub use backward::{table_gradient, weights_gradient};
pub use forward::{embedding_bag, embedding_bag_with_indices};
pub use hash::{Hashing, hash_ids};
pub use lookups::{Bags, LIMIT, Lookups};
pub use shares::PooledGrad;

/// How a bag's rows become one. An empty bag always gives zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum BagMode {
    /// The sum of each column.
    Sum,
    /// The sum of each column, over the number of ids in the bag.
    Mean,
    /// The maximum of each column. NaN wins, and the first id in the bag wins a tie.
    Max,
}

/// The independent loads that a unit issues before it uses any.
const LOADS: usize = 4;
