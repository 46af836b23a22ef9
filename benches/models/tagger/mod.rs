//! The tagger's cases.

mod stock;

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use burn::module::{Param, ParamId};
use burn::prelude::*;
use burn::tensor::DType;
use kindling_support::input::{Labels, Source, conllu};
use kindling_support::training::{self, Batch, Capacity, Network, PackedBatch, Sample};
use tagger::features::{self, Features};
use tagger::{TextModel, TextModelConfig};

use self::stock::{StockBatch, StockTagger};
use super::captured::Captured;
use super::inputs::Inputs;
use super::recipe::RECIPE;
use super::split_k::Projection;
use super::trainer::Model;
use super::version::{CAPTURED, Version, our_optimizer};

/// Enough that the timed steps have row counts which the warm-up never saw.
pub const BATCHES: usize = 64;
/// Batches differ by one word for each this many, so all are within one of the size classes that
/// Burn tunes for.
const WORDS_FOR_EACH_SPACE: usize = 2048;
/// How far under its count a batch may be, if the file has too few short sentences.
const SHORTFALL: f64 = 0.01;

#[derive(Clone, Copy)]
pub struct Size {
    pub words: usize,
    pub width: usize,
    /// Whether the rest of the model is small too.
    pub tiny: bool,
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
    pub fn new(train: Option<&Path>, size: Size) -> Result<Self> {
        let path = train.context("the tagger's cases need --train FILE")?;
        ensure!(
            !path.exists() || path.is_file(),
            "--train must be a regular file, as several processes read it"
        );
        ensure!(path != "-", "--train cannot be standard input");
        let sentences = conllu::parse(&Source::read(path)?)?;
        let tags = Labels::collect(sentences.iter().flat_map(|sentence| &sentence.tags), []);
        let sample = |sentence: &conllu::Sentence| features::of_sentence(sentence, &tags);
        let samples: Vec<_> = sentences.iter().map(sample).collect();
        let batches = (0..)
            .zip(word_counts(size.words))
            .map(|(seed, words)| draw(&samples, words, seed));
        let batches = batches.collect::<Option<_>>().with_context(|| {
            let (shown, words) = (path.display(), size.words);
            format!("{shown} has too few sentences to fill a batch of {words} words")
        })?;
        let mut config = TextModelConfig::new(tags.count()).with_width(size.width);
        if size.tiny {
            config = config
                .with_table_rows(512)
                .with_feature_width(8)
                .with_depth(1);
        }
        Ok(Self {
            config,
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
        let stock = |batch| StockBatch::new(batch, &self.config, Projection::Plain, device);
        let batches = Vec::from_iter(self.upload(device)?.iter().map(stock).map(saved));
        inputs.save(&TextModel::new(&self.config, 0.0, device), &batches)
    }

    pub fn kindling(self, inputs: &Inputs, dtype: DType, device: &Device) -> Result<Vec<Version>> {
        let (uploaded, capacity) = (
            self.upload(device)?,
            Capacity::of(&self.samples, &self.batches),
        );
        let pack = |indices: &Vec<usize>| PackedBatch::new(&self.samples, indices, capacity);
        let packed: Rc<[_]> = self.batches.iter().map(pack).collect();
        let config = self.config;
        let build =
            move |dropout, on: &Device| TextModel::new(&config, dropout, on).in_precision(dtype);
        let plain = Version::plain(inputs, device, uploaded, build.clone());

        let (training, device) = (device.clone().autodiff(), device.clone());
        let build = move |dropout| build(dropout, &training);
        let captured = Version::new(CAPTURED, inputs, build, move |model, next_batch| {
            let optimizer = our_optimizer(&model);
            let (step, packed) = (capacity.step(model, optimizer)?, packed.clone());
            Ok(Captured::boxed(
                step,
                next_batch,
                &device,
                move |step, number| {
                    Ok(packed[number % packed.len()]
                        .run(step, RECIPE.learning_rate)?
                        .0)
                },
            ))
        });
        Ok(vec![plain, captured])
    }

    pub fn stock(self, inputs: &Inputs, dtype: DType, device: &Device) -> Result<Vec<Version>> {
        let (on_host, config) = (self.upload(&Device::flex())?, self.config.clone());
        let batches = |projection| {
            let stock = |batch| StockBatch::new(batch, &self.config, projection, device);
            on_host.iter().map(stock).collect()
        };
        let build = move |projection, dropout, on: &Device| {
            StockTagger::new(&config, projection, dropout, dtype, on)
        };
        Ok(Version::stock(inputs, device, batches, build))
    }

    fn upload(&self, device: &Device) -> Result<Rc<[Batch<TextModel>]>> {
        let batch = |indices: &Vec<usize>| Ok(Batch::new(&self.samples, indices, device)?);
        self.batches.iter().map(batch).collect()
    }
}

/// Each batch's number of words, in random order. No two are the same, and the largest is `most`.
fn word_counts(most: usize) -> Vec<usize> {
    // Odd, so that the counts have every alignment.
    let spacing = (most / WORDS_FOR_EACH_SPACE) | 1;
    let mut counts = Vec::from_iter((0..BATCHES).map(|number| most - number * spacing));
    fastrand::Rng::with_seed(0).shuffle(&mut counts);
    counts
}

/// Random sentences of `words` words in all, or as nearly as the sentences allow.
fn draw(samples: &[Sample<Features>], words: usize, seed: u64) -> Option<Vec<usize>> {
    let mut order = Vec::from_iter(0..samples.len());
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    let (mut batch, mut room) = (Vec::new(), words);
    for index in order {
        if let Some(left) = room.checked_sub(samples[index].tokens.len()) {
            batch.push(index);
            room = left;
        }
    }
    (room as f64 <= SHORTFALL * words as f64).then_some(batch)
}

impl Model for TextModel {
    type Batch = Batch<TextModel>;

    fn loss(&self, batch: &Batch<TextModel>) -> Tensor<1> {
        training::loss::<Self>(self.forward(batch.sequences.clone()), batch.targets.clone())
    }
}
