//! The kernels themselves, in every variant.

mod activation;
mod attention;
mod catalogue;
mod control;
mod dropout;
mod elementwise;
mod embedding;
mod empty;
pub mod fixture;
mod hash;
mod linear;
mod scan;
