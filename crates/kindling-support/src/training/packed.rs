//! Batches for captured steps, which all go into the same buffers.

use anyhow::{Context, Result};
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::prelude::*;
use burn_kindling::{MultiTensorAdamW, RowBuffer, Segments, TrainingStep};

use super::batch::{classes_at, tokens_at};
use super::{Network, Sample, loss};

/// The tokens, their sequences and the targets.
type Inputs = (RowBuffer<2, Int>, Segments, RowBuffer<1, Int>);

/// A step that returns its loss and its logits. The logits have spare rows at their end.
pub type PackedStep<N> = TrainingStep<N, Inputs, (Tensor<1>, Tensor<2>)>;

/// Cross-entropy does not count it.
const NO_TARGET: i32 = -1;

/// Room for any of some batches.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// The most tokens in a batch.
    pub tokens: usize,
    sequences: usize,
    /// The numbers in a token.
    width: usize,
}

impl Capacity {
    /// The least that holds each of `batches`, which are indices of `samples`.
    pub fn of<T: AsRef<[u32]>>(
        samples: &[Sample<T>],
        batches: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Self {
        let first = samples.iter().find_map(|sample| sample.tokens.first());
        let width = first.map_or(1, |token| token.as_ref().len());
        let (mut tokens, mut sequences) = (1, 1);
        for batch in batches {
            let lengths = batch
                .as_ref()
                .iter()
                .map(|&index| samples[index].tokens.len());
            (sequences, tokens) = (sequences.max(lengths.len()), tokens.max(lengths.sum()));
        }
        Self {
            tokens,
            sequences,
            width,
        }
    }

    /// A step of `network` on batches of this capacity.
    pub fn step<N: Network>(
        self,
        network: N,
        optimizer: MultiTensorAdamW,
    ) -> Result<PackedStep<N>> {
        let from_packed = N::FROM_PACKED.context("this model takes no packed sequences")?;
        let device = &network.devices()[0].clone().inner();
        let segments = Segments::with_capacity(self.tokens, self.sequences, device)?;
        // A model classifies either each token or each sequence, and then the spare one too.
        let per_token = network.predictions_for(2) == 2;
        let targets = if per_token {
            self.tokens
        } else {
            segments.len()
        };
        let inputs = (
            RowBuffer::new([self.tokens, self.width], 0, device),
            segments,
            RowBuffer::new([targets], NO_TARGET, device),
        );
        let forward = move |network: &N, (tokens, segments, targets): &Inputs| {
            let logits = network.forward(from_packed(tokens.tensor(), segments.clone()));
            (loss::<N>(logits.clone(), targets.tensor()), logits)
        };
        Ok(TrainingStep::new(network, optimizer, inputs, forward))
    }
}

/// A batch on the host, as a [`PackedStep`] takes it.
pub struct PackedBatch {
    tokens: TensorData,
    lengths: Vec<usize>,
    /// The samples' classes, end to end.
    pub targets: TensorData,
}

impl PackedBatch {
    /// Packs the samples at `indices`.
    pub fn new<T: AsRef<[u32]>>(samples: &[Sample<T>], indices: &[usize], room: Capacity) -> Self {
        let sequences = tokens_at(samples, indices);
        let numbers = sequences.iter().copied().flatten().flat_map(AsRef::as_ref);
        let numbers = Vec::from_iter(numbers.map(|number| number.cast_signed()));
        let shape = [numbers.len() / room.width, room.width];
        Self {
            tokens: TensorData::new(numbers, shape),
            lengths: sequences.iter().map(|tokens| tokens.len()).collect(),
            targets: classes_at(samples, indices),
        }
    }

    /// Takes `step` on this batch, and returns its loss and its logits.
    pub fn run<N: Network>(
        &self,
        step: &mut PackedStep<N>,
        rate: impl Into<ModuleLearningRate>,
    ) -> Result<(Tensor<1>, Tensor<2>)> {
        Ok(step.run(
            rate,
            (self.tokens.clone(), &self.lengths, self.targets.clone()),
        )?)
    }
}
