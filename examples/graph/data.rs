//! The two tables, as tensors on a device.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use burn::tensor::{Device, Int, Tensor, TensorData};
use burn_kindling::{Graph, Ids, Segments};
use kindling_support::input::Labels;
use kindling_support::input::graph::{Node, Split, Tables};

/// A target that the loss leaves out.
const NO_CLASS: i32 = -1;

pub struct Data {
    pub graph: Graph,
    pub features: Features,
    pub classes: usize,
    pub train: Targets,
    /// Absent if no node is kept for validation.
    pub validation: Option<Targets>,
    pub test: Targets,
}

/// A sparse matrix with a row for each node and a column for each word. Each row adds up to 1.
pub struct Features {
    pub words: Ids,
    pub nodes: Segments,
    pub values: Tensor<1>,
}

/// The class of each node of one split, and [`NO_CLASS`] for the others.
pub struct Targets {
    pub classes: Tensor<1, Int>,
    count: usize,
}

impl Data {
    /// Unless the edges are `directed`, each pair of neighbours gets one edge each way.
    pub fn new(tables: Tables, directed: bool, device: &Device) -> Result<Self> {
        let Tables { nodes, mut edges } = tables;
        if !directed {
            let both_ways = edges.iter().flat_map(|&[a, b]| [[a, b], [b, a]]);
            edges = Vec::from_iter(BTreeSet::from_iter(both_ways));
        }
        let [sources, targets] = [0, 1].map(|end| Vec::from_iter(edges.iter().map(|it| it[end])));

        let labelled = nodes.iter().filter_map(|node| node.label.as_ref());
        let (learnt, held_out): (Vec<_>, Vec<_>) = labelled.partition(|it| it.1 == Split::Train);
        let [learnt, held_out] = [learnt, held_out].map(|all| all.into_iter().map(|it| &it.0));
        let labels = Labels::collect(learnt, held_out);
        let [train, validation, test] = [Split::Train, Split::Validation, Split::Test]
            .map(|split| Targets::new(&nodes, split, &labels, device));
        ensure!(train.count > 0, "no node has the split train");
        ensure!(test.count > 0, "no node has the split test");
        Ok(Self {
            graph: Graph::from_edges(&sources, &targets, nodes.len(), device)?,
            features: Features::new(&nodes, device)?,
            classes: labels.count(),
            train,
            validation: (validation.count > 0).then_some(validation),
            test,
        })
    }
}

impl Features {
    fn new(nodes: &[Node], device: &Device) -> Result<Self> {
        let words = || nodes.iter().flat_map(|node| &node.words);
        let vocabulary = Vec::from_iter(BTreeSet::from_iter(words()));
        ensure!(!vocabulary.is_empty(), "no node has any words");
        let ids = Vec::from_iter(words().map(|word| vocabulary.partition_point(|it| *it < word)));
        let lengths = Vec::from_iter(nodes.iter().map(|node| node.words.len()));
        let values = lengths.iter().flat_map(|&len| vec![1.0 / len as f32; len]);
        Ok(Self {
            words: Ids::from_slice(&ids, vocabulary.len(), device)?,
            nodes: Segments::from_lengths(&lengths, device)?,
            values: Tensor::from_data(TensorData::new(values.collect(), [ids.len()]), device),
        })
    }
}

impl Targets {
    fn new(nodes: &[Node], split: Split, labels: &Labels, device: &Device) -> Self {
        let class = |node: &Node| match &node.label {
            Some((label, own)) if *own == split => labels.class_of(label) as i32,
            _ => NO_CLASS,
        };
        let classes = Vec::from_iter(nodes.iter().map(class));
        Self {
            count: classes.iter().filter(|&&class| class != NO_CLASS).count(),
            classes: Tensor::from_data(TensorData::new(classes, [nodes.len()]), device),
        }
    }

    /// The percentage of these nodes whose class has the largest of their `logits`.
    pub fn accuracy(&self, logits: Tensor<2>) -> f64 {
        let right = logits.argmax(1).squeeze_dim(1).equal(self.classes.clone());
        100.0 * right.int().sum().into_scalar::<f64>() / self.count as f64
    }
}
