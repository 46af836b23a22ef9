//! The kernels themselves, in every variant.

mod activation;
mod adamw;
mod control;
mod dropout;
mod elementwise;
mod embedding;
mod empty;
mod hash;
mod norm;
mod patches;
mod ragged;
pub mod rig;
mod scan;
