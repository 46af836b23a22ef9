//! A text model made of Kindling's layers. The program in `main.rs` trains it to tag parts of
//! speech, and the `intent` example trains it to classify whole texts.
//!
//! A sentence passes through three files. `features.rs` turns each word into ids, `batch.rs` packs
//! the ids of many sentences into one tensor, and `model.rs` turns that into logits.

mod batch;
pub mod features;
mod model;

pub use self::batch::Sequences;
pub use self::model::{TextModel, TextModelConfig};
