//! The tagger's cases.

mod stock;

use anyhow::{Context, Result, ensure};
use burn::module::{Param, ParamId};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::prelude::*;
use kindling_support::input::{Labels, Source, conllu};
use kindling_support::training::{Batch, Network, Sample};
use tagger::features::{self, Features};
use tagger::{TextModel, TextModelConfig};

use self::stock::{StockBatch, StockTagger};
use super::Args;
use super::case::Inputs;
use super::trainer::{Contestant, Model, RECIPE};

/// How far under its size a batch may be. Batches vary, as real ones do, but stay within one of
/// the size classes that Burn tunes for.
const SHORTFALL: f64 = 0.01;

#[derive(Clone, Copy)]
pub struct Size {
    pub words: usize,
    pub width: usize,
}

/// A case on the host. Every process that makes it gets the same.
pub struct Data {
    config: TextModelConfig,
    samples: Vec<Sample<Features>>,
    batches: Vec<Vec<usize>>,
}

/// A [`StockBatch`] as a module, which is what Burn's store writes.
#[derive(Module, Debug)]
struct SavedBatch {
    rows: Param<Tensor<2, Int>>,
    sources: Param<Tensor<2, Int>>,
    outside: Param<Tensor<2, Int>>,
    targets: Param<Tensor<1, Int>>,
}

impl Data {
    pub fn new(args: &Args, size: Size) -> Result<Self> {
        let path = args.train.as_ref();
        let path = path.context("the tagger's cases need --train FILE")?;
        ensure!(
            !path.exists() || path.is_file(),
            "--train must be a regular file, as several processes read it"
        );
        ensure!(path != "-", "--train cannot be standard input");
        let sentences = conllu::parse(&Source::read(path)?)?;
        let tags = Labels::collect(sentences.iter().flat_map(|sentence| &sentence.tags), []);
        let sample = |sentence: &conllu::Sentence| features::of_sentence(sentence, &tags);
        let samples: Vec<_> = sentences.iter().map(sample).collect();
        let batches = (0..RECIPE.batches as u64).map(|seed| draw(&samples, size.words, seed));
        let batches = batches.collect::<Option<_>>().with_context(|| {
            let (shown, words) = (path.display(), size.words);
            format!("{shown} has too few sentences to fill a batch of {words} words")
        })?;
        Ok(Self {
            config: TextModelConfig::new(tags.count()).with_width(size.width),
            samples,
            batches,
        })
    }

    pub fn write(&self, inputs: &Inputs, device: &Device) -> Result<()> {
        let saved = |batch: StockBatch| SavedBatch {
            rows: Param::initialized(ParamId::new(), batch.rows),
            sources: Param::initialized(ParamId::new(), batch.sources),
            outside: Param::initialized(ParamId::new(), batch.outside.int()),
            targets: Param::initialized(ParamId::new(), batch.targets),
        };
        let batches = Vec::from_iter(self.stock_batches(device)?.into_iter().map(saved));
        inputs.save(&TextModel::new(&self.config, 0.0, device), &batches)
    }

    pub fn contestants(&self, inputs: &Inputs, device: &Device) -> Result<Vec<Contestant>> {
        let (config, stock_config) = (self.config.clone(), self.config.clone());
        let kindling = move |dropout, device: &Device| TextModel::new(&config, dropout, device);
        let stock = move |dropout, on: &Device| StockTagger::new(&stock_config, dropout, on);
        let kindling = Contestant::kindling(inputs, device, self.upload(device)?, kindling);
        let stock = Contestant::stock(inputs, device, self.stock_batches(device)?, stock);
        Ok([kindling].into_iter().chain(stock).collect())
    }

    fn upload(&self, device: &Device) -> Result<Vec<Batch<TextModel>>> {
        let batch = |indices: &Vec<usize>| Ok(Batch::new(&self.samples, indices, device)?);
        self.batches.iter().map(batch).collect()
    }

    fn stock_batches(&self, device: &Device) -> Result<Vec<StockBatch>> {
        let on_host = self.upload(&Device::flex())?.into_iter();
        Ok(Vec::from_iter(
            on_host.map(|batch| StockBatch::new(batch, &self.config, device)),
        ))
    }
}

/// Random sentences of nearly `words` words in all.
fn draw(samples: &[Sample<Features>], words: usize, seed: u64) -> Option<Vec<usize>> {
    let mut order = Vec::from_iter(0..samples.len());
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    let (mut batch, mut room) = (Vec::new(), words);
    for index in order {
        if let Some(left) = room.checked_sub(samples[index].tokens.len()) {
            batch.push(index);
            room = left;
        }
        if room as f64 <= SHORTFALL * words as f64 {
            return Some(batch);
        }
    }
    None
}

impl Model for TextModel {
    type Batch = Batch<TextModel>;

    fn loss(&self, batch: &Batch<TextModel>) -> Tensor<1> {
        cross_entropy(self.forward(batch.sequences.clone()), &batch.targets)
    }
}

fn cross_entropy(logits: Tensor<2>, targets: &Tensor<1, Int>) -> Tensor<1> {
    CrossEntropyLossConfig::new()
        .with_smoothing(RECIPE.label_smoothing)
        .init(&logits.device())
        .forward(logits, targets.clone())
}
