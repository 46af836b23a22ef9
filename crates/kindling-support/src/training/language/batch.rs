//! From documents to packed batches.

use std::ops::Range;

use anyhow::Result;
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::prelude::*;
use burn_kindling::{Ids, MultiTensorAdamW, RowBuffer, Segments, TrainingStep};

use super::LanguageModel;
use crate::training::Sample;

/// Cross-entropy does not count it.
const NO_TARGET: i32 = -1;

/// Some tokens of a document, each with the token after it as its class.
pub type Window = Sample<[u32; 1]>;

/// Cuts each document into windows of up to `context` tokens. Every token but a document's first is
/// the class of just one token, and no window reaches into another document.
pub fn windows(documents: &[Vec<u32>], context: usize) -> Vec<Window> {
    let mut windows = Vec::new();
    for document in documents.iter().filter(|tokens| !tokens.is_empty()) {
        let (tokens, next) = (&document[..document.len() - 1], &document[1..]);
        windows.extend(
            tokens
                .chunks(context)
                .zip(next.chunks(context))
                .map(|(tokens, next)| Window {
                    tokens: tokens.iter().map(|&token| [token]).collect(),
                    classes: next.iter().map(|&token| token as usize).collect(),
                }),
        );
    }
    windows
}

/// Sequences end to end on a device.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The tokens.
    pub tokens: Ids,
    /// Where each sequence lies among them.
    pub segments: Segments,
    /// The token after each, or a negative number in a spare row.
    pub targets: Tensor<1, Int>,
}

/// Sequences end to end on the host.
#[derive(Debug, Default)]
pub struct HostBatch {
    tokens: Vec<usize>,
    lengths: Vec<usize>,
    targets: Vec<i32>,
}

/// A training step that takes a [`HostBatch`], and returns its loss.
pub type LanguageStep<M> = TrainingStep<M, (Ids, Segments, RowBuffer<1, Int>)>;

/// A step of `model` on batches of up to `rows` tokens in up to `sequences` sequences.
pub fn training_step<M: LanguageModel>(
    model: M,
    optimizer: MultiTensorAdamW,
    rows: usize,
    sequences: usize,
    device: &Device,
) -> Result<LanguageStep<M>> {
    let inputs = (
        Ids::with_capacity(rows, model.vocabulary(), device)?,
        Segments::with_capacity(rows, sequences, device)?,
        RowBuffer::new([rows], NO_TARGET, device),
    );
    Ok(TrainingStep::new(
        model,
        optimizer,
        inputs,
        |model, (tokens, segments, targets)| {
            model.loss(&Batch {
                tokens: tokens.clone(),
                segments: segments.clone(),
                targets: targets.tensor(),
            })
        },
    ))
}

impl HostBatch {
    /// Each of `windows` as a sequence.
    pub fn of<'a>(windows: impl IntoIterator<Item = &'a Window>) -> Self {
        Self::of_pieces(
            windows
                .into_iter()
                .map(|window| (window, 0..window.tokens.len())),
        )
    }

    pub(super) fn of_pieces<'a>(pieces: impl Iterator<Item = (&'a Window, Range<usize>)>) -> Self {
        let mut batch = Self::default();
        for (window, rows) in pieces {
            batch.lengths.push(rows.len());
            batch.tokens.extend(
                window.tokens[rows.clone()]
                    .iter()
                    .map(|&[token]| token as usize),
            );
            batch
                .targets
                .extend(window.classes[rows].iter().map(|&class| class as i32));
        }
        batch
    }

    /// The number of tokens.
    pub fn rows(&self) -> usize {
        self.tokens.len()
    }

    /// Puts the batch on a device, at its own size. Its tokens must be below `vocabulary`.
    pub fn upload(&self, vocabulary: usize, device: &Device) -> Result<Batch> {
        Ok(Batch {
            tokens: Ids::from_slice(&self.tokens, vocabulary, device)?,
            segments: Segments::from_lengths(&self.lengths, device)?,
            targets: Tensor::from_data(self.targets.as_slice(), device),
        })
    }

    /// Takes `step` on this batch, and returns the loss before it.
    pub fn run<M: Module>(
        &self,
        step: &mut LanguageStep<M>,
        rate: impl Into<ModuleLearningRate>,
    ) -> Result<Tensor<1>> {
        let targets = TensorData::from(self.targets.as_slice());
        Ok(step.run(rate, (&self.tokens, &self.lengths, targets))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_token_but_a_documents_first_is_predicted_once() {
        let documents = [vec![1, 2, 3, 4], vec![], vec![5], vec![6, 7, 8]];
        let flat = |window: Window| (window.tokens.into_flattened(), window.classes);
        assert_eq!(
            Vec::from_iter(windows(&documents, 2).into_iter().map(flat)),
            [
                (vec![1, 2], vec![2, 3]),
                (vec![3], vec![4]),
                (vec![6, 7], vec![7, 8])
            ]
        );
    }
}
