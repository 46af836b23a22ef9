//! A tagger on disk: its weights, and a description from which to rebuild the model around them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::prelude::*;
use kindling_support::input::Labels;
use kindling_support::storage;
use kindling_support::training::Network;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tagger::{TextModel, TextModelConfig};

/// Raise this with any change to the token features or the model's layers, and keep reading the
/// earlier versions. Old weights would still load after a change to the features, and quietly give
/// wrong tags.
const FORMAT_VERSION: u32 = 1;

const DESCRIPTION_FILE: &str = "tagger.json";
const WEIGHTS_FILE: &str = "tagger.bpk";

/// The most rows that an embedding table can have. No other size comes near it.
const LARGEST_SIZE: usize = i32::MAX as usize;
/// The most columns that `activation_norm` takes.
const WIDEST_ROW: usize = 65_536;

#[derive(Serialize, Deserialize)]
struct Description {
    format_version: u32,
    model: TextModelConfig,
    tags: Labels,
    /// Ties the weights to these tags. The earliest taggers were saved without it.
    weights_checksum: Option<u32>,
}

pub fn save(folder: &Path, model: &TextModel, config: TextModelConfig, tags: Labels) -> Result<()> {
    let weights = folder.join(WEIGHTS_FILE);
    let saved = model.clone().save_file(&weights);
    saved.with_context(|| format!("cannot write {}", weights.display()))?;
    let description = Description {
        format_version: FORMAT_VERSION,
        model: config,
        tags,
        weights_checksum: Some(storage::checksum(&weights)?),
    };
    storage::write_json(&folder.join(DESCRIPTION_FILE), &description)?;
    eprintln!("saved the tagger in {}", folder.display());
    Ok(())
}

pub fn load(folder: &Path, device: &Device) -> Result<(TextModel, Labels)> {
    let path = folder.join(DESCRIPTION_FILE);
    ensure!(
        path.exists(),
        "{} holds no saved tagger; make one with --train, or give its --run-dir",
        folder.display()
    );
    let Description {
        model,
        tags,
        weights_checksum,
        ..
    } = read_description(&path).with_context(|| format!("cannot load {}", path.display()))?;

    let path = folder.join(WEIGHTS_FILE);
    if let Some(checksum) = weights_checksum {
        storage::verify(&path, checksum)?;
    }
    let model = TextModel::new(&model, 0.0, device).try_load_file(&path);
    let model = model.with_context(|| format!("cannot load {}", path.display()))?;
    Ok((model, tags))
}

fn read_description(path: &Path) -> Result<Description> {
    let json: Value = serde_json::from_str(&fs::read_to_string(path)?)?;
    storage::format_version(&json, FORMAT_VERSION)?;
    let description: Description = serde_json::from_value(json)?;
    let (tags, classes) = (description.tags.count(), description.model.classes);
    ensure!(tags == classes, "it has {tags} tags for {classes} classes");
    check_model(&description.model)?;
    Ok(description)
}

/// Refuses what the layers would panic on, and what is no tagger.
fn check_model(model: &TextModelConfig) -> Result<()> {
    for (name, size) in [
        ("classes", model.classes),
        ("table_rows", model.table_rows),
        ("feature_width", model.feature_width),
        ("width", model.width),
        ("depth", model.depth),
        ("pieces", model.activation.pieces()),
    ] {
        ensure!(
            (1..=LARGEST_SIZE).contains(&size),
            "its `{name}` must be from 1 to {LARGEST_SIZE}, not {size}"
        );
    }
    // The layer that mixes features always has three pieces.
    let widest = WIDEST_ROW / model.activation.pieces().max(3);
    ensure!(
        model.width <= widest,
        "its `width` must be at most {widest}, not {}",
        model.width
    );
    ensure!(
        model.pooling.is_empty(),
        "its `pooling` must be empty, to give each word a tag"
    );
    Ok(())
}
