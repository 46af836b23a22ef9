//! Models of the `transformers` library, built from Kindling's layers.
//!
//! A folder whose config asks for something that is not built here is refused, and the message
//! names the setting.

pub mod bert;
pub mod llama;

use anyhow::{Context, Result, bail, ensure};
use burn_kindling::nn::MlpActivation;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::hub::{CONFIG_FILE, ModelFolder};

/// The widest head that attention takes.
const WIDEST_HEAD: usize = 256;
/// The blocks are built before any weight is read, so a wild number of them would fill the memory.
const MOST_BLOCKS: usize = 4096;
/// In any model's config, these bring its own code, other weights, or blocks that differ.
const UNSUPPORTED: [&str; 4] = [
    "auto_map",
    "quantization_config",
    "transformers_weights",
    "per_layer_config",
];

/// A config of `transformers`, in which every setting has a default.
trait ModelConfig: DeserializeOwned {
    /// Its `model_type`.
    const TYPE: &str;
    /// The settings that are run with only one value, and that value as JSON. Each may be absent.
    const FIXED: &[[&str; 2]];

    fn check(&self) -> Result<()>;

    fn read(folder: &ModelFolder) -> Result<Self> {
        let json = folder.json(CONFIG_FILE)?;
        Self::parse(json).with_context(|| format!("cannot run {}", folder.show(CONFIG_FILE)))
    }

    fn parse(mut json: Map<String, Value>) -> Result<Self> {
        let (found, needed) = (json.get("model_type").unwrap_or(&Value::Null), Self::TYPE);
        ensure!(
            found == needed,
            "`model_type` is {found}, and this program runs only {needed:?}"
        );
        json.retain(|_, value| !value.is_null());
        if let Some(name) = UNSUPPORTED
            .into_iter()
            .find(|&name| json.contains_key(name))
        {
            bail!("`{name}` is {}, which is not supported", json[name]);
        }
        for [name, only] in Self::FIXED {
            let only: Value = serde_json::from_str(only)?;
            // JSON has one kind of number, but `Value` tells 1 from 1.0.
            let is_it = |found: &Value| {
                *found == only || (only.is_number() && found.as_f64() == only.as_f64())
            };
            if let Some(found) = json.get(*name).filter(|found| !is_it(found)) {
                bail!("`{name}` is {found}, and only {only} is supported");
            }
        }
        // Each setting alone first, because serde's message does not name the one at fault.
        for (name, value) in &json {
            let alone = serde_json::from_value::<Self>(json!({name: value}));
            alone.with_context(|| format!("`{name}` is {value}"))?;
        }
        let config: Self = serde_json::from_value(json.into())?;
        config.check()?;
        Ok(config)
    }
}

/// The activation that `transformers` has under this name.
fn activation(name: &str) -> Result<MlpActivation> {
    Ok(match name {
        "silu" | "swish" => MlpActivation::Silu,
        "gelu" => MlpActivation::Gelu,
        "gelu_new" | "gelu_pytorch_tanh" => MlpActivation::GeluTanh,
        _ => bail!("`hidden_act` is {name:?}, and only silu and the forms of gelu are supported"),
    })
}

fn check_sizes(sizes: &[(&str, usize)]) -> Result<()> {
    for (name, size) in sizes {
        ensure!(
            (1..=i32::MAX as usize).contains(size),
            "`{name}` must be from 1 to {}, not {size}",
            i32::MAX
        );
    }
    Ok(())
}

fn check_depth(blocks: usize) -> Result<()> {
    ensure!(
        (1..=MOST_BLOCKS).contains(&blocks),
        "`num_hidden_layers` must be from 1 to {MOST_BLOCKS}, not {blocks}"
    );
    Ok(())
}

fn check_divides((part, size): (&str, usize), (whole, total): (&str, usize)) -> Result<()> {
    ensure!(
        total.is_multiple_of(size),
        "`{part}` ({size}) must divide `{whole}` ({total})"
    );
    Ok(())
}

fn check_head(dim: usize) -> Result<()> {
    ensure!(
        (1..=WIDEST_HEAD).contains(&dim),
        "a head has {dim} elements, and only 1 to {WIDEST_HEAD} are supported"
    );
    Ok(())
}

fn check_positive(name: &str, value: f64) -> Result<()> {
    ensure!(value > 0.0, "`{name}` must be above 0, not {value}");
    Ok(())
}
