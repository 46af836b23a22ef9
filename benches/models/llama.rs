//! A Llama with random weights that learns random tokens in packed documents.

use std::rc::Rc;

use anyhow::Result;
use burn::module::{Param, ParamId};
use burn::prelude::*;
use burn::tensor::DType;
use kindling_support::pretrained::llama::{Llama, LlamaConfig};
use kindling_support::training::language::{self, Batch, HostBatch, LanguageModel, Window};
use serde_json::json;

use super::captured::Captured;
use super::inputs::Inputs;
use super::recipe::RECIPE;
use super::trainer::Model;
use super::version::{CAPTURED, Version, our_optimizer};

/// Enough that the timed steps meet row counts which nothing has been compiled for.
pub const BATCHES: usize = 64;

#[derive(Clone, Copy)]
pub struct Size {
    pub name: &'static str,
    vocabulary: usize,
    width: usize,
    hidden: usize,
    layers: usize,
    /// Of queries, and of keys.
    heads: [usize; 2],
    /// A batch has documents of these lengths, four times over.
    lengths: &'static [usize],
}

pub const SMOL_LM: Size = Size {
    name: "SmolLM2-135M, mixed lengths",
    vocabulary: 49_152,
    width: 576,
    hidden: 1536,
    layers: 30,
    heads: [9, 3],
    lengths: &[2048, 37, 512, 1100, 200, 199],
};

pub const TINY: Size = Size {
    name: "tiny",
    vocabulary: 64,
    width: 16,
    hidden: 32,
    layers: 1,
    heads: [2, 1],
    lengths: &[9, 3],
};

impl Size {
    /// `benches/torch_llama.py` has the settings that the weights' shapes do not show.
    fn config(self) -> Result<LlamaConfig> {
        LlamaConfig::parse(serde_json::from_value(json!({
            "model_type": "llama",
            "vocab_size": self.vocabulary,
            "hidden_size": self.width,
            "intermediate_size": self.hidden,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads[0],
            "num_key_value_heads": self.heads[1],
            "head_dim": 64,
            "rms_norm_eps": 1e-5,
            "rope_theta": 100_000,
            "tie_word_embeddings": true,
        }))?)
    }

    /// Each batch's documents, the same in every process. The first is shorter in each later batch,
    /// so that the row counts differ. A token's frequency is about the inverse of its rank.
    fn documents(self) -> Vec<Vec<Window>> {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut token = move || (self.vocabulary as f64).powf(rng.f64()) as u32 - 1;
        let batch = |index: usize| {
            let mut lengths = self.lengths.repeat(4);
            lengths[0] -= index % lengths[0];
            let document = |length: usize| Vec::from_iter((0..=length).map(|_| token()));
            language::windows(
                &Vec::from_iter(lengths.into_iter().map(document)),
                usize::MAX,
            )
        };
        (0..BATCHES).map(batch).collect()
    }

    pub fn write(self, inputs: &Inputs, device: &Device) -> Result<()> {
        let save = |numbers: Vec<usize>| {
            let numbers = Vec::from_iter(numbers.into_iter().map(|number| number as i32));
            Param::initialized(
                ParamId::new(),
                Tensor::from_data(numbers.as_slice(), device),
            )
        };
        let batch = |windows: Vec<Window>| SavedBatch {
            tokens: save(
                windows
                    .iter()
                    .flat_map(|w| &w.tokens)
                    .map(|&[id]| id as usize)
                    .collect(),
            ),
            targets: save(windows.iter().flat_map(|w| &w.classes).copied().collect()),
            lengths: save(windows.iter().map(|w| w.tokens.len()).collect()),
        };
        let batches = Vec::from_iter(self.documents().into_iter().map(batch));
        inputs.save(&self.config()?.init(DType::F32, 0.0, device)?, &batches)
    }

    pub fn kindling(self, inputs: &Inputs, dtype: DType, device: &Device) -> Result<Vec<Version>> {
        let batches: Rc<[_]> = self.documents().iter().map(HostBatch::of).collect();
        let uploaded = batches
            .iter()
            .map(|batch| batch.upload(self.vocabulary, device));
        let config = self.config()?;
        // SmolLM2 trains without dropout.
        let build = move |_dropout, device: &Device| {
            config
                .init(dtype, 0.0, device)
                .expect("the config has been checked")
        };
        let plain = Version::plain(
            inputs,
            device,
            uploaded.collect::<Result<_>>()?,
            build.clone(),
        );

        let (training, device) = (device.clone().autodiff(), device.clone());
        let build = move |dropout| build(dropout, &training);
        let captured = Version::new(CAPTURED, inputs, build, move |model, next_batch| {
            let (rows, sequences) = (batches[0].rows(), 4 * self.lengths.len());
            let optimizer = our_optimizer(&model);
            let step = language::training_step(model, optimizer, rows, sequences, &device)?;
            let batches = batches.clone();
            Ok(Captured::boxed(
                step,
                next_batch,
                &device,
                move |step, number| batches[number % batches.len()].run(step, RECIPE.learning_rate),
            ))
        });
        Ok(vec![plain, captured])
    }
}

#[derive(Module, Debug)]
struct SavedBatch {
    tokens: Param<Tensor<1, Int>>,
    targets: Param<Tensor<1, Int>>,
    lengths: Param<Tensor<1, Int>>,
}

impl Model for Llama {
    type Batch = Batch;

    fn loss(&self, batch: &Batch) -> Tensor<1> {
        LanguageModel::loss(self, batch)
    }
}
