//! A graph's edges, in the form that its device's ops read.

use burn::backend::Dispatch;
use burn::tensor::{Device, Int, Tensor};
use kindling_kernels::Launcher;
use kindling_kernels::graph::GraphCounts;

use super::GraphError;
use super::backend::{Adjacency, GraphOps};
use super::stock::EdgeList;
use crate::backend::cube_client;
use crate::check::{integers, memory, read};
use crate::{Ids, IdsError, is_accelerated};

#[derive(Clone)]
pub(super) struct Edges {
    pub counts: GraphCounts,
    form: Form,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Form {
    Table(Tensor<1, Int>),
    List(EdgeList),
}

/// What an op runs on.
#[expect(clippy::large_enum_variant, reason = "every op would box it anew")]
pub(super) enum Path {
    Kernels(Adjacency<Dispatch>),
    Loops(EdgeList),
}

impl Edges {
    /// Without `sources`, each edge has a source of its own. Otherwise the two must have one length
    /// and one device.
    pub fn new(sources: Option<&Ids>, targets: &Ids) -> Result<Self, GraphError> {
        let counts = GraphCounts {
            sources: sources.map_or(targets.len(), Ids::limit),
            targets: targets.limit(),
            edges: targets.len(),
        };
        let device = targets.device();
        check_size(counts, &device)?;
        let form = if is_accelerated(&device) {
            let values = |ids: &Ids| ids.to_tensor().into_dispatch();
            Form::Table(Tensor::from_dispatch(match sources {
                Some(sources) => Dispatch::table_of_edges(values(sources), values(targets), counts),
                None => Dispatch::table_of_groups(values(targets), counts),
            }))
        } else {
            let sources =
                sources.map_or_else(|| Ok((0..counts.edges as u32).collect()), on_host)?;
            let pairs = sources.into_iter().zip(on_host(targets)?);
            Form::List(pairs.map(Into::into).collect())
        };
        Ok(Self { counts, form })
    }

    pub fn path(&self) -> Path {
        match &self.form {
            Form::Table(table) => Path::Kernels(Adjacency {
                table: table.clone().into_dispatch(),
                counts: self.counts,
            }),
            Form::List(list) => Path::Loops(list.clone()),
        }
    }
}

fn on_host(ids: &Ids) -> Result<Vec<u32>, GraphError> {
    let unreadable = |cause| GraphError::Ids(IdsError::Unreadable { cause });
    let data = read(ids.to_tensor()).map_err(unreadable)?;
    Ok(integers(&data).map(|id| id as u32).collect())
}

pub(super) fn check_size(counts: GraphCounts, device: &Device) -> Result<(), GraphError> {
    let (edges, nodes) = (counts.edges, counts.sources.max(counts.targets));
    let bytes = |words| memory::bytes(size_of::<u32>(), words);
    let room = if edges.max(nodes) > GraphCounts::LIMIT {
        Err(format!("the limit of each is {}", GraphCounts::LIMIT))
    } else if let Some(client) = cube_client(device) {
        let indexed = Launcher::new(&client).check_addressable(counts.words());
        let stored = memory::on_device(device, bytes(counts.words()));
        (indexed.map_err(|error| error.to_string())).and(stored.map_err(|it| it.to_string()))
    } else {
        // Each end is read, and then they are paired.
        memory::on_host(4 * bytes(edges)).map_err(|shortage| shortage.to_string())
    };
    room.map_err(|cause| GraphError::TooLarge {
        edges,
        nodes,
        cause,
    })
}
