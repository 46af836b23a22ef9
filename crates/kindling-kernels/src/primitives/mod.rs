//! The middle layer: the building blocks that families share. They know of [`crate::launch`], and
//! of no family. Each groups its arithmetic in a way that timing cannot change, so results repeat
//! bit for bit.

pub(crate) mod activation;
pub(crate) mod cache;
pub(crate) mod copy;
pub(crate) mod cross_entropy;
pub(crate) mod dropout;
pub(crate) mod exchange;
pub(crate) mod fast_math;
pub(crate) mod groups;
pub(crate) mod integers;
pub(crate) mod math;
pub(crate) mod matmul;
pub(crate) mod online_softmax;
pub(crate) mod operator;
pub(crate) mod policy;
pub(crate) mod pooling;
pub(crate) mod prefix_sums;
pub(crate) mod radix_sort;
pub(crate) mod reduce;
pub(crate) mod reduce_by_key;
pub(crate) mod scan;
pub(crate) mod segments;
pub(crate) mod tile;
pub(crate) mod types;
