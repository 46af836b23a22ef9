//! The kernels themselves, in every variant.

mod activation;
mod elementwise;
mod embedding;
mod norm;
mod patches;
mod ragged;
mod rig;
mod scan;
