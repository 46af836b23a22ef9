//! Message passing on graphs, and pooling of rows whose groups come in any order.
//!
//! | To do this | Use |
//! |---|---|
//! | Describe the edges, or join many small graphs | [`Graph`] |
//! | Pool each node's neighbours | [`aggregate`] and [`weighted_aggregate`] |
//! | Score the edges, and normalize the scores | [`edge_dot`] and [`edge_softmax`] |
//! | Pool rows by an unsorted id | [`scatter_pool`] |
//!
//! The work is divided by edges, so a node with very many costs no more than its share. No op stores
//! a row for each edge, and results repeat bit for bit.
//!
//! # Examples
//!
//! In attention on a graph, each node takes a weighted mean of its neighbours. Here node 2 matches
//! both of its neighbours equally.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::graphs::{Graph, edge_dot, edge_softmax, weighted_aggregate};
//!
//! let device = Device::flex();
//! let graph = Graph::from_edges(&[0, 1], &[2, 2], 3, &device)?;
//! let x = Tensor::<3>::from_floats([[[2.0, 0.0]], [[0.0, 2.0]], [[3.0, 3.0]]], &device);
//! let shares = edge_softmax(edge_dot(x.clone(), x.clone(), &graph), &graph);
//! let y = weighted_aggregate(x, shares, &graph);
//! assert_eq!(y.into_data().try_to_vec::<f32>()?, [0.0, 0.0, 0.0, 0.0, 1.0, 1.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use crate::graph::{
    Graph, GraphError, aggregate, edge_dot, edge_softmax, scatter_pool, weighted_aggregate,
};
