//! The cases, and each contestant's versions of them.

use std::fs;
use std::path::Path;

use anyhow::Result;
use burn::tensor::Device;
use kindling_bench::models::job::{Contestant, Job};
use kindling_bench::results;
use kindling_support::training::Precision;
use serde_json::json;

use super::args::Args;
use super::inputs::Inputs;
use super::recipe::RECIPE;
use super::version::{CAPTURED, PLAIN, STOCK_VERSIONS, Version};
use super::{llama, min_gru, tagger};

const SEED: u64 = 0;

#[derive(Clone, Copy)]
pub enum Case {
    Tagger(tagger::Size),
    MinGru(min_gru::Size),
    Llama(llama::Size),
}

impl Case {
    pub fn all(args: &Args) -> Vec<Self> {
        let tiny = args.tiny;
        let tagger = |words, width| Self::Tagger(tagger::Size { words, width, tiny });
        let min_gru = |shape, layers| Self::MinGru(min_gru::Size { shape, layers });
        if tiny {
            // Each has just enough rows for split-K.
            return vec![
                tagger(580, 16),
                min_gru([16, 32, 32], 2),
                Self::Llama(llama::TINY),
            ];
        }
        let mut cases = vec![
            tagger(32_000, 96),
            tagger(32_000, 256),
            tagger(1_000, 96),
            tagger(1_000, 256),
            min_gru([8, 4096, 512], 4),
        ];
        // PyTorch's packed attention has no f32.
        cases.extend((args.precision == Precision::Bf16).then_some(Self::Llama(llama::SMOL_LM)));
        cases
    }

    /// The case of a worker's job, unless that is the host's cost.
    pub fn of(job: &Job, args: &Args) -> Option<Self> {
        Self::all(args)
            .into_iter()
            .find(|case| case.label() == job.label)
    }

    /// Whether its versions together need most of a GPU's memory.
    pub fn is_large(&self) -> bool {
        matches!(self, Self::Llama(_))
    }

    pub fn model(&self) -> &'static str {
        match self {
            Self::Tagger(_) => "tagger",
            Self::MinGru(_) => "min_gru",
            Self::Llama(_) => "llama",
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Tagger(size) => format!("{} words, width {}", size.words, size.width),
            Self::MinGru(min_gru::Size { shape, layers }) => {
                format!("{}x{}x{}, {layers} layers", shape[0], shape[1], shape[2])
            }
            Self::Llama(size) => size.name.to_owned(),
        }
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.model(), self.name())
    }

    /// Kindling's come first. PyTorch's are as `benches/torch_{model}.py` names them.
    pub fn version_names(&self) -> [(Contestant, &'static [&'static str]); 5] {
        const WINDOWS: &[&str] = &["gather", "shifted"];
        let [ours, eager, compiled, graphs]: [&[_]; 4] = match self {
            Self::Tagger(_) => [&[PLAIN, CAPTURED], WINDOWS, &["shifted"], WINDOWS],
            Self::MinGru(_) => [
                &[PLAIN, CAPTURED],
                &["odd-even", "log-space"],
                &["associative_scan"],
                &["odd-even", "associative_scan"],
            ],
            Self::Llama(_) => [&[PLAIN, CAPTURED], &["varlen"], &["varlen"], &["varlen"]],
        };
        // Burn's attention cannot pack, and its gradient is quadratic in memory.
        let stock: &[_] = if matches!(self, Self::Llama(_)) {
            &[]
        } else {
            &STOCK_VERSIONS
        };
        [
            (Contestant::Kindling, ours),
            (Contestant::Burn, stock),
            (Contestant::TorchEager, eager),
            (Contestant::TorchCompile, compiled),
            (Contestant::TorchGraphs, graphs),
        ]
    }

    /// This case's inputs, within the run's `folder`.
    pub fn inputs(&self, folder: &Path) -> Inputs {
        Inputs(folder.join(self.label()))
    }

    /// Writes the first weights, the batches and the recipe, without touching the GPU.
    pub fn write_inputs(&self, args: &Args, folder: &Path) -> Result<()> {
        let (inputs, device) = (self.inputs(folder), Device::flex());
        fs::create_dir_all(inputs.folder())?;
        device.seed(SEED);
        let batches = match self {
            Self::Tagger(size) => {
                tagger::Data::new(args.train.as_deref(), *size)?.write(&inputs, &device)?;
                tagger::BATCHES
            }
            Self::MinGru(size) => {
                min_gru::write(*size, &inputs, &device)?;
                min_gru::BATCHES
            }
            Self::Llama(size) => {
                size.write(&inputs, &device)?;
                llama::BATCHES
            }
        };
        let recipe = json!({
            "model": self.model(),
            "dtype": args.precision,
            "batches": batches,
            "millis": args.millis,
            "recipe": RECIPE,
        });
        results::write(&inputs.folder().join("case.json"), &recipe)
    }

    /// Kindling's versions or stock Burn's, with their batches on `device`.
    pub fn versions(
        &self,
        contestant: Contestant,
        args: &Args,
        folder: &Path,
        device: &Device,
    ) -> Result<Vec<Version>> {
        let (inputs, dtype) = (self.inputs(folder), args.precision.dtype());
        let data = |size| tagger::Data::new(args.train.as_deref(), size);
        match (*self, contestant) {
            (Self::Tagger(size), Contestant::Kindling) => {
                data(size)?.kindling(&inputs, dtype, device)
            }
            (Self::Tagger(size), _) => data(size)?.stock(&inputs, dtype, device),
            (Self::MinGru(size), Contestant::Kindling) => {
                Ok(min_gru::kindling(size, &inputs, dtype, device))
            }
            (Self::MinGru(size), _) => Ok(min_gru::stock(size, &inputs, dtype, device)),
            (Self::Llama(size), _) => size.kindling(&inputs, dtype, device),
        }
    }
}
