//! Classifies the nodes of a graph from a few labelled ones, with a GCN or a GAT.

mod data;
mod model;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use burn::optim::decay::WeightDecayConfig;
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Device, Tensor};
use burn_kindling::{LossOptions, cross_entropy};
use clap::{Parser, ValueEnum};
use kindling_support::device::{self, DeviceChoice};
use kindling_support::input::{Source, graph};
use kindling_support::output::end_with_the_reader;
use kindling_support::training::positive;

use self::data::{Data, Targets};
use self::model::{Classifier, Gat, Gcn};

/// Both papers add this multiple of each weight to its gradient, which AdamW would not.
const L2_PENALTY: f32 = 5e-4;

/// Trains on the nodes whose split is train, keeps the epoch with the least loss on those of val,
/// and prints its accuracy on those of test.
#[derive(Parser)]
#[command(name = "graph")]
struct Args {
    /// A table with the columns node, label, split and words
    #[arg(long, value_name = "FILE")]
    nodes: PathBuf,

    /// A table with the columns source and target
    #[arg(long, value_name = "FILE")]
    edges: PathBuf,

    /// Pass messages only from source to target, and count repeated edges
    #[arg(long)]
    directed: bool,

    /// The kind of layers
    #[arg(long, value_enum, default_value_t = Model::Gcn)]
    model: Model,

    /// The most epochs [default: 200 for gcn, 1000 for gat]
    #[arg(long, value_parser = positive())]
    epochs: Option<usize>,

    /// Stop after this many epochs that do not lower the validation loss
    #[arg(long, default_value_t = 100, value_parser = positive())]
    patience: usize,

    /// Train this many times, with rising seeds, and print the mean accuracy
    #[arg(long, default_value_t = 1, value_parser = positive())]
    runs: usize,

    /// The seed of the first run
    #[arg(long, default_value_t = 0)]
    seed: u32,

    /// Where to train
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,
}

#[derive(Clone, Copy, ValueEnum)]
enum Model {
    /// Graph convolutions
    Gcn,
    /// Graph attention
    Gat,
}

/// Runs the example.
pub fn main() -> Result<()> {
    end_with_the_reader();
    let args = Args::parse();
    let tables = graph::parse(&Source::read(&args.nodes)?, &Source::read(&args.edges)?)?;
    let device = device::select_for_models(args.device)?;
    let data = Data::new(tables, args.directed, &device)?;
    let (nodes, edges) = (data.graph.target_nodes(), data.graph.edges());
    let (words, classes) = (data.features.words.limit(), data.classes);
    println!("{nodes} nodes, {edges} directed edges, {words} words, {classes} classes");

    let mut total = 0.0;
    for seed in (u64::from(args.seed)..).take(args.runs) {
        device.seed(seed);
        let (epoch, logits) = match args.model {
            Model::Gcn => fit::<Gcn>(&data, &args, &device)?,
            Model::Gat => fit::<Gat>(&data, &args, &device)?,
        };
        let accuracy = data.test.accuracy(logits);
        println!("seed {seed}: {accuracy:.2} after epoch {epoch}");
        total += accuracy;
    }
    device::ensure_kernels_ran(&device)?;
    println!("accuracy: {:.2}", total / args.runs as f64);
    Ok(())
}

/// Gives the best epoch, and every node's logits after it. With no validation, that is the last.
fn fit<M: Classifier>(data: &Data, args: &Args, device: &Device) -> Result<(usize, Tensor<2>)> {
    let mut model = M::new(data, &device.clone().autodiff());
    let mut optimizer = AdamConfig::new()
        .with_epsilon(1e-8)
        .with_weight_decay(Some(WeightDecayConfig::new(L2_PENALTY)))
        .init();
    let (mut best, mut least) = ((0, model.valid()), f32::INFINITY);
    for epoch in 1..=args.epochs.unwrap_or(M::EPOCHS) {
        let grads = GradientsParams::from_grads(loss(&model, data, &data.train).backward(), &model);
        model = optimizer.step(M::LEARNING_RATE, model, grads);

        let trained = model.valid();
        if let Some(validation) = &data.validation {
            let loss: f32 = loss(&trained, data, validation).into_scalar();
            ensure!(loss.is_finite(), "the loss is {loss} after epoch {epoch}");
            if loss < least {
                (best, least) = ((epoch, trained), loss);
            } else if epoch - best.0 >= args.patience {
                break;
            }
        } else {
            best = (epoch, trained);
        }
    }
    Ok((best.0, best.1.forward(data)))
}

fn loss(model: &impl Classifier, data: &Data, targets: &Targets) -> Tensor<1> {
    cross_entropy(
        model.forward(data),
        targets.classes.clone(),
        LossOptions::new(),
    )
}
