//! The public type of a graph.

use std::fmt;
use std::sync::{Arc, OnceLock};

use burn::tensor::Device;
use kindling_kernels::graph::GraphCounts;

use super::GraphError;
use super::edges::{Edges, check_size};
use super::loops::Looped;
use crate::check::require;
use crate::{Ids, Segments};

/// Directed edges on a device, each from a *source* node to a *target* node.
///
/// Edges may come in any order, and repeats and self-loops count. A tensor with a row for each edge
/// is always in the order that you gave. For an undirected graph, list each edge both ways.
///
/// A graph sorts its edges once, when it is made, and never waits for a CubeCL device to do so. There
/// it takes 40 bytes for each edge. Cloning is cheap, because clones share the same memory.
///
/// ```
/// # use burn_kindling::Graph;
/// # let device = burn::tensor::Device::flex();
/// let path = Graph::from_edges(&[0, 1], &[1, 2], 3, &device)?;
/// assert_eq!((path.edges(), path.source_nodes(), path.target_nodes()), (2, 3, 3));
/// assert_eq!(path.targets().to_tensor().into_data().try_to_vec::<i32>()?, [1, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Graph {
    sources: Ids,
    targets: Ids,
    pub(super) edges: Edges,
    looped: Arc<OnceLock<Looped>>,
}

impl Graph {
    /// Makes a graph of `nodes` nodes, whose edge `i` goes from `sources[i]` to `targets[i]`.
    ///
    /// # Errors
    ///
    /// Returns an error if the lists differ in length, if an id is not below `nodes`, if there are
    /// more than 2^31 - 1 nodes or edges, or if the graph is [too large](crate#limits) for memory.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Graph;
    /// # let device = burn::tensor::Device::flex();
    /// let error = Graph::from_edges(&[0, 1], &[1, 3], 3, &device).unwrap_err();
    /// assert_eq!(error.to_string(), "the target of edge 1 is 3, which is out of range for 3 nodes");
    /// ```
    pub fn from_edges(
        sources: &[usize],
        targets: &[usize],
        nodes: usize,
        device: &Device,
    ) -> Result<Self, GraphError> {
        check_size(square(nodes, sources.len()), device)?;
        check_ends(sources, targets, nodes)?;
        let upload = |ids| Ids::from_slice(ids, nodes, device).map_err(GraphError::Ids);
        Self::from_ids(&upload(sources)?, &upload(targets)?)
    }

    /// Makes a graph from ids that are on a device already, without reading them back.
    ///
    /// The limit of each is the number of nodes at that end, so the two may differ, as they do in a
    /// bipartite graph. A later [refill](Ids::refill) outdates the graph, and ops then refuse it, so
    /// make it inside a captured step.
    ///
    /// # Errors
    ///
    /// Returns an error if the two differ in length or in device, or if the graph is
    /// [too large](crate#limits) for memory.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::{Graph, Ids};
    /// # let device = burn::tensor::Device::flex();
    /// let readers = Ids::from_slice(&[0, 0, 1], 2, &device)?;
    /// let books = Ids::from_slice(&[4, 7, 4], 9, &device)?;
    /// let loans = Graph::from_ids(&readers, &books)?;
    /// assert_eq!((loans.source_nodes(), loans.target_nodes()), (2, 9));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_ids(sources: &Ids, targets: &Ids) -> Result<Self, GraphError> {
        check_lengths(sources.len(), targets.len())?;
        if sources.device() != targets.device() {
            let [sources, targets] = [sources, targets].map(|ids| format!("{:?}", ids.device()));
            return Err(GraphError::DifferentDevices { sources, targets });
        }
        Ok(Self {
            edges: Edges::new(Some(sources), targets)?,
            sources: sources.clone(),
            targets: targets.clone(),
            looped: Arc::default(),
        })
    }

    /// Joins many graphs into one, and gives the segments of its nodes that they became.
    ///
    /// Each is its sources, its targets and its number of nodes, as [`Self::from_edges`] takes
    /// them, and numbers its own nodes from 0. Nodes and edges keep their order.
    ///
    /// # Errors
    ///
    /// Returns an error in the same cases as [`Self::from_edges`]. It names the graph at fault.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Graph;
    /// # let device = burn::tensor::Device::flex();
    /// let molecules = [(vec![0], vec![1], 2), (vec![0, 2], vec![1, 1], 3)];
    /// let (graph, atoms) = Graph::join(molecules, &device)?;
    /// assert_eq!(graph.targets().to_tensor().into_data().try_to_vec::<i32>()?, [1, 3, 3]);
    /// assert_eq!((atoms.len(), atoms.rows()), (2, 5));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join<L: AsRef<[usize]>>(
        graphs: impl IntoIterator<Item = (L, L, usize)>,
        device: &Device,
    ) -> Result<(Self, Segments), GraphError> {
        let (mut sources, mut targets, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
        let mut total = 0usize;
        for (graph, (from, to, nodes)) in graphs.into_iter().enumerate() {
            let (from, to) = (from.as_ref(), to.as_ref());
            check_ends(from, to, nodes).map_err(|cause| GraphError::InGraph {
                graph,
                cause: Box::new(cause),
            })?;
            // A total that saturates is refused below.
            sources.extend(from.iter().map(|id| id.saturating_add(total)));
            targets.extend(to.iter().map(|id| id.saturating_add(total)));
            sizes.push(nodes);
            total = total.saturating_add(nodes);
        }
        let graph = Self::from_edges(&sources, &targets, total, device)?;
        let segments = Segments::from_lengths(&sizes, device).map_err(GraphError::Segments)?;
        Ok((graph, segments))
    }

    /// Checks ids that came from [`Ids::from_tensor_on_device`]. This reads them back, so it waits
    /// for the device. Any other graph was checked when it was made.
    ///
    /// # Errors
    ///
    /// Returns an error that names an edge whose source or target is out of range, or the reason
    /// that the read failed.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::{Graph, Ids};
    /// # let device = burn::tensor::Device::flex();
    /// let ids = Ids::from_tensor_on_device(Tensor::<1, Int>::from_ints([0, -1], &device), 3)?;
    /// let error = Graph::from_ids(&ids, &ids)?.check().unwrap_err();
    /// assert_eq!(error.to_string(), "the source of edge 1 is -1, which is out of range for 3 nodes");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn check(&self) -> Result<(), GraphError> {
        self.sources.check().map_err(GraphError::of_end("source"))?;
        self.targets.check().map_err(GraphError::of_end("target"))
    }

    /// Like [`Self::check`], but awaits the device, as a program in a browser must.
    ///
    /// # Errors
    ///
    /// Returns an error in the same cases as [`Self::check`].
    pub async fn check_async(&self) -> Result<(), GraphError> {
        for (end, ids) in [("source", &self.sources), ("target", &self.targets)] {
            ids.check_async().await.map_err(GraphError::of_end(end))?;
        }
        Ok(())
    }

    /// Returns the same graph on `device`, where its edges are sorted again.
    ///
    /// # Panics
    ///
    /// Panics if it is [too large](crate#limits) for that device.
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Self {
        if *device == self.device() {
            return self.clone();
        }
        let (sources, targets) = (
            self.sources.to_device(device),
            self.targets.to_device(device),
        );
        require("Graph::to_device", Self::from_ids(&sources, &targets))
    }

    /// The number of edges.
    pub fn edges(&self) -> usize {
        self.edges.counts.edges
    }

    /// The number of nodes that edges may come from.
    pub fn source_nodes(&self) -> usize {
        self.edges.counts.sources
    }

    /// The number of nodes that edges may go to.
    pub fn target_nodes(&self) -> usize {
        self.edges.counts.targets
    }

    /// The source of each edge.
    pub fn sources(&self) -> &Ids {
        &self.sources
    }

    /// The target of each edge.
    pub fn targets(&self) -> &Ids {
        &self.targets
    }

    /// The device that the graph is on.
    pub fn device(&self) -> Device {
        self.targets.device()
    }

    /// This graph with a loop on each node, which is built once for all clones.
    pub(crate) fn looped(&self, op: &str) -> &Looped {
        self.looped.get_or_init(|| Looped::new(op, self))
    }
}

fn square(nodes: usize, edges: usize) -> GraphCounts {
    GraphCounts {
        sources: nodes,
        targets: nodes,
        edges,
    }
}

fn check_lengths(sources: usize, targets: usize) -> Result<(), GraphError> {
    if sources == targets {
        Ok(())
    } else {
        Err(GraphError::UnequalLengths { sources, targets })
    }
}

/// Finds the first edge that is out of range.
fn check_ends(sources: &[usize], targets: &[usize], nodes: usize) -> Result<(), GraphError> {
    check_lengths(sources.len(), targets.len())?;
    for (edge, (&source, &target)) in sources.iter().zip(targets).enumerate() {
        for (end, id) in [("source", source), ("target", target)] {
            if id >= nodes {
                let id = id as i128;
                return Err(GraphError::OutOfRange {
                    edge,
                    end,
                    id,
                    nodes,
                });
            }
        }
    }
    Ok(())
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("source_nodes", &self.source_nodes())
            .field("target_nodes", &self.target_nodes())
            .field("edges", &self.edges())
            .field("device", &self.device())
            .finish()
    }
}
