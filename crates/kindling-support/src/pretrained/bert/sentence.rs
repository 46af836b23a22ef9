//! What the files of `sentence-transformers` add to a BERT: how a text's rows become one vector.

use anyhow::{Result, bail, ensure};
use burn::tensor::{DType, Tensor};
use burn_kindling::{Segments, segment_first, segment_mean};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::BertConfig;
use crate::hub::ModelFolder;

const MODULES_FILE: &str = "modules.json";
const SETTINGS_FILE: &str = "config_sentence_transformers.json";
/// A BERT reads a text between `[CLS]` and `[SEP]`.
const SPECIAL_TOKENS: usize = 2;
/// A vector shorter than this is not scaled up to a length of 1, as in PyTorch.
const SHORTEST_VECTOR: f64 = 1e-12;

/// How a sentence encoder reads a text, and pools it. A plain BERT gets the mean of its rows.
#[derive(Debug)]
pub struct SentenceConfig {
    /// The most tokens of a text that the model reads.
    pub longest: usize,
    /// Whether a text is put in lower case before the tokenizer sees it.
    pub lower_case: bool,
    pooling: fn(Tensor<2>, &Segments) -> Tensor<2>,
    normalize: bool,
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
struct Stage {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reading {
    max_seq_length: Option<usize>,
    do_lower_case: bool,
}

impl SentenceConfig {
    /// Reads the files of `sentence-transformers` that the folder has.
    pub fn read(folder: &ModelFolder, bert: &BertConfig) -> Result<Self> {
        let reading: Reading = folder.json_or_default("sentence_bert_config.json")?;
        let longest = match reading.max_seq_length {
            Some(longest) => longest,
            None => {
                let tokenizer: Value = folder.json_or_default("tokenizer_config.json")?;
                // A tokenizer with no limit states 1e30.
                tokenizer["model_max_length"]
                    .as_f64()
                    .map_or(usize::MAX, |limit| limit as usize)
            }
        };
        let settings: Value = folder.json_or_default(SETTINGS_FILE)?;
        for name in ["default_prompt_name", "truncate_dim"] {
            ensure!(
                settings[name].is_null(),
                "cannot run {}: `{name}` is {}, which is not supported",
                folder.show(SETTINGS_FILE),
                settings[name]
            );
        }
        let longest = longest.min(bert.max_position_embeddings);
        ensure!(
            longest > SPECIAL_TOKENS,
            "the model reads only {longest} tokens, which leaves none for the text"
        );
        let mut config = Self {
            longest,
            lower_case: reading.do_lower_case,
            pooling: segment_mean,
            normalize: false,
        };
        let stages: Vec<Stage> = folder.json_or_default(MODULES_FILE)?;
        for (index, Stage { path, class }) in stages.iter().enumerate() {
            match (index, class.rsplit('.').next()) {
                (0, Some("Transformer")) if path.is_empty() => {}
                (1, Some("Pooling")) => {
                    config.set_pooling(folder, &format!("{path}/config.json"))?
                }
                (2, Some("Normalize")) => config.normalize = true,
                _ => bail!(
                    "cannot run {}: module {index} is {class:?} in {path:?}, and only a Transformer \
                     in the folder itself, a Pooling and a Normalize are supported, in that order",
                    folder.show(MODULES_FILE)
                ),
            }
        }
        Ok(config)
    }

    /// One vector of f32 for each segment of `rows`.
    pub fn pool(&self, rows: Tensor<2>, segments: &Segments) -> Tensor<2> {
        let vectors = (self.pooling)(rows, segments).cast(DType::F32);
        if !self.normalize {
            return vectors;
        }
        let lengths = vectors.clone().square().sum_dim(1).sqrt();
        vectors / lengths.clamp_min(SHORTEST_VECTOR)
    }

    /// The file names its mode, or in its older form has a flag for each mode.
    fn set_pooling(&mut self, folder: &ModelFolder, file: &str) -> Result<()> {
        let settings: Map<String, Value> = folder.json(file)?;
        let flags = settings.iter().filter(|(_, value)| **value == true);
        let flags = flags.filter_map(|(name, _)| name.strip_prefix("pooling_mode_"));
        let named = settings.get("pooling_mode").and_then(Value::as_str);
        self.pooling = match Vec::from_iter(flags.chain(named))[..] {
            ["mean" | "mean_tokens"] => segment_mean,
            ["cls" | "cls_token"] => segment_first,
            ref modes => bail!(
                "cannot run {}: the pooling is {modes:?}, and only mean or cls alone is supported",
                folder.show(file)
            ),
        };
        Ok(())
    }
}
