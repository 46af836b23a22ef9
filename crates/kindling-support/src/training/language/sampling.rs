//! Continuing a text, one token at a time.

use anyhow::{Result, ensure};
use burn::tensor::Device;
use burn_kindling::Ids;
use fastrand::Rng;

use super::LanguageModel;

/// The tokens that a model adds to a prompt.
pub struct Continuation<'a, M: LanguageModel> {
    model: &'a M,
    device: &'a Device,
    state: M::State,
    /// The tokens that the model has not read yet.
    unread: Vec<usize>,
    temperature: f64,
    rng: Rng,
}

impl<'a, M: LanguageModel> Continuation<'a, M> {
    /// Starts after `prompt`, which must have a token.
    pub fn new(
        model: &'a M,
        prompt: &[u32],
        temperature: f64,
        seed: u64,
        device: &'a Device,
    ) -> Self {
        Self {
            model,
            device,
            state: model.start(),
            unread: prompt.iter().map(|&token| token as usize).collect(),
            temperature,
            rng: Rng::with_seed(seed),
        }
    }

    /// Draws the next token.
    pub fn next_token(&mut self) -> Result<u32> {
        let tokens = Ids::from_slice(&self.unread, self.model.vocabulary(), self.device)?;
        let rows = self.model.forward_after(&tokens, &mut self.state);
        let last = rows.narrow(0, tokens.len() - 1, 1);
        let logits: Vec<f32> = self.model.logits(last).try_into_vec_as()?;
        ensure!(
            !logits.iter().any(|logit| logit.is_nan()),
            "the model's logits are NaN"
        );
        let token = draw(&logits, self.temperature, &mut self.rng);
        self.unread = vec![token as usize];
        Ok(token)
    }
}

/// A draw from `softmax(logits / temperature)`, as the largest logit after adding Gumbel noise.
/// That divides by nothing, so a temperature of 0 needs no special case.
pub fn draw(logits: &[f32], temperature: f64, rng: &mut Rng) -> u32 {
    let with_noise = |&logit| {
        let uniform = rng.f64().max(f64::MIN_POSITIVE);
        f64::from(logit) - temperature * (-uniform.ln()).ln()
    };
    let scores = (0..).zip(logits.iter().map(with_noise));
    let best = scores.max_by(|(_, a), (_, b)| a.total_cmp(b));
    best.expect("a model has a token").0
}

/// Parses a flag that gives a temperature.
pub fn temperature(text: &str) -> Result<f64, &'static str> {
    let temperature = text.parse().ok();
    let temperature = temperature.filter(|t| (0.0..f64::INFINITY).contains(t));
    temperature.ok_or("expected a number of 0 or more")
}
