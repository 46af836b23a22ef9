//! Bags of embeddings: rows of a table, gathered and pooled with nothing stored in between.
//!
//! An *id* names a row of the table, and a *bag* is a run of consecutive ids whose rows are pooled
//! into one. The forward pass brings together the lookups of each bag, and the table's gradient
//! brings together the lookups of each id. Once the lookups are sorted by id, the two are the same
//! job, a reduction by key.

mod backward;
mod clamp;
mod forward;
mod hash;
mod lookups;
mod mode;
mod padding;
mod policy;
mod shares;
mod terms;

#[doc(hidden)]
pub use crate::primitives::math::HASH_MULTIPLIERS;
pub use backward::{table_gradient, weights_gradient};
#[doc(hidden)]
pub use backward::{table_gradient_with, weights_gradient_with};
#[doc(hidden)]
pub use clamp::clamp_ids;
#[doc(hidden)]
pub use forward::embedding_bag_with;
pub use forward::{embedding_bag, embedding_bag_with_indices};
pub use hash::{Hashing, hash_ids};
pub use lookups::{Bags, LIMIT, Lookups};
pub use mode::BagMode;
pub use shares::PooledGrad;
