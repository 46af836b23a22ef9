//! Reductions, in an order that the launch's geometry alone decides.
//!
//! - [`BlockedSum`] adds up one unit's terms, in blocks if they are many.
//! - [`GroupReduce`] reduces a vector over a group of units, from part of a plane up to a whole
//!   cube, under any [`ReduceOp`](super::operator::ReduceOp).
//! - [`reduce_tree`] does so in place, for partial results that are more than one vector, such as
//!   a maximum with its index.
//! - [`sum_partials`] finishes a sum over a whole launch.

mod blocked_sum;
mod group;
mod partials;
mod tree;

pub(crate) use blocked_sum::{BlockedSum, Blocks};
pub(crate) use group::GroupReduce;
pub(crate) use partials::sum_partials;
pub(crate) use tree::{Mergeable, MergeableExpand, reduce_tree};
