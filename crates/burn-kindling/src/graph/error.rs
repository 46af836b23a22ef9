use crate::{IdsError, SegmentsError};

/// The reason that a [`Graph`](super::Graph) could not be made, or failed its check.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// The two lists of ends differ in length.
    #[error("there are {sources} sources and {targets} targets, but each edge needs one of both")]
    UnequalLengths {
        /// The length of the list of sources.
        sources: usize,
        /// The length of the list of targets.
        targets: usize,
    },
    /// An edge names a node that does not exist.
    #[error("the {end} of edge {edge} is {id}, which is out of range for {nodes} nodes")]
    OutOfRange {
        /// The edge's index.
        edge: usize,
        /// Either `"source"` or `"target"`.
        end: &'static str,
        /// The node that it names.
        id: i128,
        /// What that must be below.
        nodes: usize,
    },
    /// One of the graphs to be joined is wrong.
    #[error("in graph {graph}, {cause}")]
    InGraph {
        /// The graph's index.
        graph: usize,
        /// What is wrong with it, in its own numbering.
        cause: Box<GraphError>,
    },
    /// The sources and the targets are on different devices.
    #[error("the sources are on {sources}, but the targets are on {targets}")]
    DifferentDevices {
        /// The sources' device.
        sources: String,
        /// The targets' device.
        targets: String,
    },
    /// The graph is past a limit on its size, or on memory.
    #[error("a graph of {edges} edges and {nodes} nodes is too large: {cause}")]
    TooLarge {
        /// The number of edges.
        edges: usize,
        /// The number of nodes, at the end that has more.
        nodes: usize,
        /// The limit that it is past.
        cause: String,
    },
    /// The ids of the edges' ends could not be stored or read.
    #[error(transparent)]
    Ids(IdsError),
    /// The segments of a joined graph could not be stored.
    #[error(transparent)]
    Segments(SegmentsError),
}

impl GraphError {
    /// Words an error in the ids of one `end` in terms of edges.
    pub(super) fn of_end(end: &'static str) -> impl Fn(IdsError) -> Self {
        move |error| match error {
            IdsError::OutOfRange { index, id, limit } => Self::OutOfRange {
                edge: index,
                end,
                id,
                nodes: limit,
            },
            other => Self::Ids(other),
        }
    }
}
