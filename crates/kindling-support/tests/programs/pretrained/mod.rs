//! `llama` and `embed` on small models with random weights. `transformers` saved them and worked
//! out `expected.json`, when `small_models.py` of `kindling-conformance` was run.

mod embed;
mod hub;
mod llama;

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Folder;

const FIXTURES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/programs/fixtures/pretrained"
);

#[derive(Deserialize)]
pub(super) struct Expected {
    text: String,
    perplexity: f64,
    /// The prompt `the cat`, and 32 greedy tokens.
    continued: String,
    embeddings: Vec<Vec<f64>>,
}

impl Folder {
    /// A folder with the models `llama` and `bert`, and the text `text.txt`.
    pub(super) fn with_models() -> (Self, Expected) {
        let folder = Self::new();
        copy(Path::new(FIXTURES), folder.0.path());
        let expected: Expected = serde_json::from_slice(&folder.read("expected.json")).unwrap();
        folder.write("text.txt", &expected.text);
        (folder, expected)
    }

    /// Checks that the command is refused while `file` has `value` at `key`.
    fn assert_refuses_with(
        &self,
        command_line: &str,
        (file, key, value): (&str, &str, Value),
        message: &str,
    ) {
        let original = self.read(file);
        let mut json: Value = serde_json::from_slice(&original).unwrap();
        json[key] = value;
        self.write(file, json.to_string());
        self.assert_refuses(command_line, message);
        self.write(file, original);
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

/// The description of each tensor in a file, and their bytes.
fn split_safetensors(file: &[u8]) -> (Map<String, Value>, &[u8]) {
    let (size, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*size) as usize);
    let mut tensors: Map<String, Value> = serde_json::from_slice(header).unwrap();
    tensors.remove("__metadata__");
    (tensors, data)
}

fn join_safetensors(tensors: &Map<String, Value>, data: &[u8]) -> Vec<u8> {
    let header = serde_json::to_vec(tensors).unwrap();
    [&(header.len() as u64).to_le_bytes()[..], &header, data].concat()
}

fn perplexity_in(stdout: &str) -> f64 {
    let figure = stdout.lines().last().unwrap().strip_prefix("perplexity: ");
    figure.unwrap().parse().unwrap()
}
