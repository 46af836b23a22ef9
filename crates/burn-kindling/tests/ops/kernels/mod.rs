//! The kernels themselves, in every variant.

mod activation;
mod ragged;
mod rig;
mod scan;
