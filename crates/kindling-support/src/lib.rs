//! The plumbing that the examples share. None of it is needed to use Kindling.
//!
//! - [`device`] finds the device that a program runs on.
//! - [`input`] reads CoNLL-U, tables, graphs and plain text.
//! - [`hub`] reads the files of a Hugging Face model, and [`pretrained`] builds a Llama or a BERT from them.
//! - [`training`] fits a model that implements [`training::Network`], and scores it.
//! - [`storage`] writes files that a later run can trust.
//! - [`output`] ends a program whose output is no longer read.

pub mod device;
pub mod hub;
pub mod input;
pub mod output;
pub mod pretrained;
pub mod storage;
pub mod training;
