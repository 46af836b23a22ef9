//! Every doctest that `kindling-kernels` had, named after the item that it documented.
//!
//! Most only define a function, and one needs a GPU. Those were compiled and never run.

#![expect(dead_code)]

mod dense;
mod embedding;
mod ragged;
mod scan;
