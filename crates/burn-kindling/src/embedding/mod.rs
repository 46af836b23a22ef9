//! Bags of embeddings.
