//! Running a trained model.

use anyhow::Result;
use burn::prelude::*;

use super::{Network, Sample, batch};
use crate::device::{ensure_kernels_ran, waiting_for};

/// A model in inference mode, with the device that it is on.
pub struct Predictor<N> {
    /// The model.
    pub model: N,
    /// Where its weights are.
    pub device: Device,
    /// Tokens a batch. At the size used in training, the kernels are already tuned.
    pub batch_size: usize,
}

impl<N: Network> Predictor<N> {
    /// The classes predicted for each sample, whose own classes are not looked at.
    pub fn predict(&self, samples: &[Sample<N::Token>]) -> Result<Vec<Vec<usize>>> {
        let predictions = waiting_for("the predictions", &self.device, || self.classify(samples))?;
        ensure_kernels_ran(&self.device)?;
        Ok(predictions)
    }

    fn classify(&self, samples: &[Sample<N::Token>]) -> Result<Vec<Vec<usize>>> {
        let mut predictions = vec![Vec::new(); samples.len()];
        for indices in batch::plan(samples, self.batch_size, 0) {
            let sequences = N::upload(&batch::tokens_at(samples, &indices), &self.device)?;
            // On the host, as Burn would spend seconds tuning its `argmax`.
            let logits = self.model.forward(sequences).try_into_data()?;
            let logits = Tensor::<2>::from_data(logits, &Device::flex());
            let best = logits.argmax(1).try_into_vec_as::<i32>()?;
            let mut best = best.into_iter().map(|class| class as usize);
            for index in indices {
                let count = self.model.predictions_for(samples[index].tokens.len());
                predictions[index].extend(best.by_ref().take(count));
            }
        }
        Ok(predictions)
    }

    /// Prints `accuracy: NN.NN`, the percentage of classes predicted rightly.
    pub fn print_accuracy(&self, samples: &[Sample<N::Token>]) -> Result<()> {
        let predicted = self.predict(samples)?.concat();
        let expected = samples.iter().flat_map(|sample| &sample.classes);
        let right = expected.zip(&predicted).filter(|(a, b)| a == b).count();
        let percent = 100.0 * right as f64 / predicted.len() as f64;
        println!("accuracy: {percent:.2}");
        Ok(())
    }
}
