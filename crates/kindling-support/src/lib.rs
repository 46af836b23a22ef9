//! What the examples share. [`text_model`] is where Kindling's layers are put together.
//!
//! Data goes one way: [`input`] reads files, [`features`] and [`labels`] turn them into
//! [`batch::Sample`]s, [`training`] fits a [`network::Network`], and [`evaluation`] scores it.

pub mod batch;
pub mod device;
pub mod evaluation;
pub mod features;
pub mod format_version;
pub mod input;
pub mod labels;
pub mod network;
pub mod text_model;
pub mod tokenizer;
pub mod training;
