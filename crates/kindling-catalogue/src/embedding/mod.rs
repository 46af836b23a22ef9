//! Bags of embeddings: look rows up, weigh them, and pool them as [`ragged`] does.

pub mod oracle;
