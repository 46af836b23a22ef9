//! Properties that hold for any shape, layout, option and type, on seeded cases that shrink.
//!
//! `PROPTEST_CASES` sets the cases for each property and device, and `PROPTEST_RNG_SEED` draws others.

mod activation;
mod case;
mod elementwise;
mod embedding;
mod laws;
mod norm;
mod patches;
mod ragged;
mod run;
mod runner;
mod scan;
mod seams;
mod sizes;
mod view;
