//! Two layers on a graph, with the sizes and the dropout of their papers.

use burn::module::Module;
use burn::tensor::activation::{elu, relu};
use burn::tensor::{Device, Tensor};
use burn_kindling::nn::{GatConv, GatConvConfig, GcnConv, GcnConvConfig};
use burn_kindling::{BagMode, dropout, weighted_embedding_bag};

use super::data::{Data, Features};

/// Gives each node's logits.
pub trait Classifier: Module {
    const LEARNING_RATE: f64;
    const EPOCHS: usize;

    fn new(data: &Data, device: &Device) -> Self;

    fn forward(&self, data: &Data) -> Tensor<2>;
}

#[derive(Module, Debug)]
pub struct Gcn {
    first: GcnConv,
    second: GcnConv,
}

impl Gcn {
    const WIDTH: usize = 16;
    const DROPOUT: f64 = 0.5;
}

impl Classifier for Gcn {
    const LEARNING_RATE: f64 = 0.01;
    const EPOCHS: usize = 200;

    fn new(data: &Data, device: &Device) -> Self {
        Self {
            first: GcnConvConfig::new(data.features.words.limit(), Self::WIDTH).init(device),
            second: GcnConvConfig::new(Self::WIDTH, data.classes).init(device),
        }
    }

    fn forward(&self, data: &Data) -> Tensor<2> {
        let weight = self.first.lin.weight.val();
        let rate = in_training(&weight, Self::DROPOUT);
        let x = project(&data.features, weight, rate);
        let x = relu(self.first.forward_projected(x, &data.graph));
        self.second.forward(dropout(x, rate), &data.graph)
    }
}

#[derive(Module, Debug)]
pub struct Gat {
    first: GatConv,
    second: GatConv,
}

impl Gat {
    const HEADS: usize = 8;
    const HEAD_WIDTH: usize = 8;
    const DROPOUT: f64 = 0.6;
}

impl Classifier for Gat {
    const LEARNING_RATE: f64 = 0.005;
    const EPOCHS: usize = 1000;

    fn new(data: &Data, device: &Device) -> Self {
        let layer = |inputs, outputs, heads| {
            let config = GatConvConfig::new(inputs, outputs).with_heads(heads);
            config.with_dropout(Self::DROPOUT).init(device)
        };
        Self {
            first: layer(data.features.words.limit(), Self::HEAD_WIDTH, Self::HEADS),
            second: layer(Self::HEADS * Self::HEAD_WIDTH, data.classes, 1),
        }
    }

    fn forward(&self, data: &Data) -> Tensor<2> {
        let weight = self.first.lin.weight.val();
        let rate = in_training(&weight, Self::DROPOUT);
        let x = project(&data.features, weight, rate);
        let x = elu(self.first.forward_projected(x, &data.graph), 1.0);
        self.second.forward(dropout(x, rate), &data.graph)
    }
}

fn in_training(weight: &Tensor<2>, rate: f64) -> f64 {
    if weight.is_autodiff() { rate } else { 0.0 }
}

/// Multiplies the sparse features by `weight`, after dropping this `rate` of them.
fn project(features: &Features, weight: Tensor<2>, rate: f64) -> Tensor<2> {
    let values = dropout(features.values.clone(), rate);
    weighted_embedding_bag(
        weight,
        &features.words,
        values,
        &features.nodes,
        BagMode::Sum,
    )
}
