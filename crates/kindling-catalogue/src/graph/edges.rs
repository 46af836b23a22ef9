//! The graphs that the ops are tried on.

use burn_kindling::{Graph, Ids};
use cubecl::prelude::{CubeElement, Scalar};
use kindling_kernels::graph::{DeviceGraph, GraphCounts, build_graph};

use crate::prelude::*;

/// A prime, whose multiples shuffle the nodes.
const SHUFFLE: usize = 7919;

/// A graph whose degrees are skewed: each end is a fixed shuffle of `floor(nodes * u^3)`, with `u`
/// uniform. The twins draw the same edges, which are too many to send.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Edges {
    pub sources: usize,
    pub targets: usize,
    pub edges: usize,
    /// Each edge's target, in place of the drawn ones.
    #[serde(default)]
    pub listed_targets: Option<Vec<usize>>,
}

impl Edges {
    pub fn new([sources, targets, edges]: [usize; 3]) -> Self {
        Self {
            sources,
            targets,
            edges,
            listed_targets: None,
        }
    }

    fn drawn(&self, nodes: usize, end: usize) -> Vec<usize> {
        let node = |edge: usize| {
            let u = f64::from(sizes::scattered((2 * edge + end + 1) as u32)) / 2f64.powi(32);
            ((nodes as f64 * u * u * u) as usize + 1) * SHUFFLE % nodes
        };
        (0..self.edges).map(node).collect()
    }

    pub fn source_ids(&self) -> Vec<usize> {
        self.drawn(self.sources, 0)
    }

    pub fn target_ids(&self) -> Vec<usize> {
        let drawn = || self.drawn(self.targets, 1);
        self.listed_targets.clone().unwrap_or_else(drawn)
    }

    pub fn groups(&self, device: &Device) -> Ids {
        Ids::from_slice(&self.target_ids(), self.targets, device).expect("the ids are nodes")
    }

    pub fn graph(&self, device: &Device) -> Graph {
        let sources = Ids::from_slice(&self.source_ids(), self.sources, device);
        let sources = sources.expect("the ids are nodes");
        Graph::from_ids(&sources, &self.groups(device)).expect("the graph fits")
    }

    /// Unless it `has_sources`, each edge has a source of its own.
    pub fn build(&self, on: &KernelContext, has_sources: bool) -> Result<DeviceGraph, KernelError> {
        let upload = |ids: Vec<usize>| {
            let ids = Vec::from_iter(ids.into_iter().map(|id| id as i32));
            let handle = on.client.create_from_slice(i32::as_bytes(&ids));
            TensorHandle::new_contiguous([ids.len()], handle, i32::elem_type_native())
        };
        let counts = GraphCounts {
            sources: self.sources,
            targets: self.targets,
            edges: self.edges,
        };
        let sources = has_sources.then(|| upload(self.source_ids()));
        build_graph(on, sources.as_ref(), &upload(self.target_ids()), counts)
    }
}
