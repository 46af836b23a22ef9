//! Every doctest that `burn-kindling` had, named after the item that it documented.

mod dense;
mod embedding;
mod layers;
mod ragged;
mod scan;
