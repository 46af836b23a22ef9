//! What a resumed run must repeat.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Precision, Recipe, Sample};
use crate::storage::stable_hash;

const DATA_CHECKSUM: &str = "training_data_checksum";

/// Everything that a checkpoint depends on, by its name in snake case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings(Map<String, Value>);

impl Settings {
    pub fn new(
        recipe: &Recipe,
        model: &impl Serialize,
        train: &[Sample<impl AsRef<[u32]>>],
    ) -> Result<Self> {
        let mut values: Map<_, _> = serde_json::from_value(json!(recipe))?;
        values.extend(serde_json::from_value::<Map<_, _>>(json!(model))?);
        values.insert(DATA_CHECKSUM.into(), checksum(train).into());
        Ok(Self(values))
    }

    /// The value of a setting, or null.
    pub fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    /// Adds what format versions 1 and 2 did not save, as it had only one value.
    pub fn upgrade(&mut self) {
        self.0.entry("precision").or_insert(json!(Precision::F32));
    }

    /// Whether the run was trained on these samples.
    pub fn is_of(&self, train: &[Sample<impl AsRef<[u32]>>]) -> bool {
        *self.get(DATA_CHECKSUM) == checksum(train)
    }

    /// Names the first setting that differs from those of a saved run.
    pub fn ensure_same_as(&self, saved: &Self) -> Result<()> {
        // Parsed back like the saved ones, as serde_json may read a float one bit off.
        let current: Self = serde_json::from_str(&serde_json::to_string(self)?)?;
        for (name, now) in &current.0 {
            let then = saved.get(name);
            let name = name.replace('_', " ");
            ensure!(then == now, "its {name} was {then}, and is now {now}");
        }
        Ok(())
    }
}

fn checksum(samples: &[Sample<impl AsRef<[u32]>>]) -> u32 {
    let numbers = samples.iter().flat_map(|sample| {
        let classes = sample.classes.iter().map(|&class| class as u32);
        let ids = sample.tokens.iter().flat_map(AsRef::as_ref);
        ids.copied().chain(classes)
    });
    stable_hash(numbers.flat_map(u32::to_le_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_saved_keys_are_those_of_version_1_and_the_precision() {
        let recipe = Recipe {
            epochs: 2,
            batch_size: 8,
            learning_rate: 0.5,
            dropout: 0.25,
            seed: 7,
            precision: Default::default(),
        };
        let train: [Sample<[u32; 1]>; 0] = [];
        let settings = Settings::new(&recipe, &json!({"table_rows": 4}), &train).unwrap();
        let expected = json!({
            "epochs": 2,
            "batch_size": 8,
            "learning_rate": 0.5,
            "dropout": 0.25,
            "seed": 7,
            "precision": "f32",
            "table_rows": 4,
            "training_data_checksum": checksum(&train),
        });
        assert_eq!(json!(settings), expected);
    }
}
