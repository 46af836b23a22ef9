//! The pages of the manual, so that their Rust snippets run as doctests.
//!
//! The packaged crate has no `docs` folder, so only `cfg(doctest)` may compile this module.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../../docs/", $path))]
        mod $name {}
    )*};
}

pages! {
    guide: "guide.md",
    layers: "layers.md",
    transformer_layers: "transformer-layers.md",
    graph_layers: "graph-layers.md",
    optimizer: "optimizer.md",
    training_steps: "training-steps.md",
    backends: "backends.md",
    conformance: "conformance.md",
    ops: "ops/README.md",
    activations: "ops/activations.md",
    attention: "ops/attention.md",
    elementwise: "ops/elementwise.md",
    embedding: "ops/embedding.md",
    graphs: "ops/graphs.md",
    linear: "ops/linear.md",
    norm: "ops/norm.md",
    patches: "ops/patches.md",
    ragged: "ops/ragged.md",
    recurrences: "ops/recurrences.md",
    scans: "ops/scans.md",
    segments: "ops/segments.md",
    transformers: "ops/transformers.md",
    sorting: "ops/sorting.md",
}
