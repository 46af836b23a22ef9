//! Message passing on graphs.
//!
//! A graph's edges are sorted once, by target and by source. Every sum over a node's edges is then a
//! reduction by key, whose terms are gathered as they are read. So the work is divided by edges, no
//! row is stored for each edge, and the order of every sum depends on the graph alone.

mod aggregate;
mod build;
mod dot;
mod heads;
mod policy;
mod softmax;
mod table;

pub use aggregate::{aggregate, aggregate_backward, weighted_aggregate};
pub use build::build_graph;
pub use dot::edge_dot;
pub use softmax::{edge_softmax, edge_softmax_backward};
pub use table::{DeviceGraph, End, GraphCounts};
