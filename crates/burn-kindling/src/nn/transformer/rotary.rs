//! The rotary embedding of an attention layer.

use burn::config::Config;
use burn::module::Module;
use burn::tensor::{DType, Device, Tensor, TensorData};

use crate::RotaryOptions;

/// How a [`PackedAttention`](super::PackedAttention) layer turns its queries and keys by their
/// positions. [`rotary`](crate::rotary) gives the formula.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct RotaryConfig {
    /// The base of the frequencies, which many models call theta.
    pub base: f64,
    /// How many elements of each head turn, if not all.
    pub dims: Option<usize>,
    /// Each pair's radians for each position, in place of those that `base` gives. This is how a
    /// model's frequencies are scaled for a longer context.
    pub frequencies: Option<Vec<f64>>,
    /// Whether a pair is two neighbours, and not one element from each half.
    #[config(default = false)]
    pub interleaved: bool,
}

impl RotaryConfig {
    #[track_caller]
    pub(super) fn init(&self, layer: &str, head_dim: usize, device: &Device) -> Rotary {
        let dims = self.dims.unwrap_or(head_dim);
        assert!(
            self.base >= 1.0 && self.base.is_finite(),
            "{layer}: `base` must be finite and at least 1, not {}",
            self.base
        );
        assert!(
            dims.is_multiple_of(2) && (2..=head_dim).contains(&dims),
            "{layer}: the rotary `dims` must be even and from 2 to `head_dim` ({head_dim}), not {dims}"
        );
        if let Some(table) = &self.frequencies {
            let given = table.len();
            assert!(
                given == dims / 2,
                "{layer}: there are {given} `frequencies`, but {} pairs to turn",
                dims / 2
            );
            if let Some(found) = table.iter().find(|&&it| !(it as f32).is_finite()) {
                panic!("{layer}: `frequencies` must be finite in f32, and one is {found:e}");
            }
        }
        let upload = |table: &Vec<f64>| {
            let table = TensorData::new(table.clone(), [table.len()]);
            Tensor::from_data(table, (device, DType::F32))
        };
        Rotary {
            frequencies: self.frequencies.as_ref().map(upload),
            base: self.base,
            dims,
            interleaved: self.interleaved,
        }
    }
}

#[derive(Module, Debug)]
pub(super) struct Rotary {
    /// Not a parameter, so it moves with the layer but is neither trained, cast nor saved.
    frequencies: Option<Tensor<1>>,
    base: f64,
    dims: usize,
    interleaved: bool,
}

impl Rotary {
    pub fn options(&self) -> RotaryOptions {
        let options = match &self.frequencies {
            Some(table) => RotaryOptions::from_frequencies(table.clone()),
            None => RotaryOptions::new(self.base),
        };
        options
            .with_dims(self.dims)
            .with_interleaved(self.interleaved)
    }
}
