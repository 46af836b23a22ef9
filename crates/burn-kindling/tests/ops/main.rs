//! Every op against plain f64 host loops, on the device that `BURN_DEVICE` names or the best present.
//!
//! The modules named `catalogue`, and `properties` and `limits::repeats`, run the cases of
//! `kindling-catalogue`. The rest hold what is particular to an op, such as hand-worked values.
//!
//! The modules here go through the public functions. Those under `kernels` call the kernels
//! directly, to force each variant and to hand them layouts that only some runtimes produce.

mod attention;
mod capture;
mod catalogue;
mod chains;
mod devices;
mod dropout;
mod elementwise;
mod embedding;
mod graph;
mod harness;
mod install;
mod kernels;
mod layers;
mod limits;
mod linear;
mod maxout;
mod mish;
mod neighbours;
mod norm;
mod optim;
mod patches;
mod pointwise;
mod properties;
mod ragged;
mod recurrences;
mod refusals;
mod scan;
mod segments;
mod sort;
mod training_steps;
mod transformer;
