//! The JSON that the scripts send and receive.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use burn::tensor::{DType, Device};
use kindling_catalogue::AnyTensor;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// An op of the catalogue, `nn.` and a layer, `model.` and a model, or `optim.FusedAdamW`.
    pub op: String,
    pub settings: Map<String, Value>,
    /// With their names, in the order in which the op takes them.
    pub inputs: Vec<(String, Array)>,
    /// The gradients that arrive at the outputs. With none there is no backward pass.
    pub incoming: Vec<Array>,
}

impl Request {
    /// An absent setting is read as null, so an `Option` may be left out.
    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let value = self.settings.get(name).cloned();
        serde_json::from_value(value.unwrap_or_default())
            .with_context(|| format!("setting `{name}`"))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done {
        /// Each output, and `d_NAME` for each input's gradient.
        arrays: BTreeMap<String, Array>,
        /// Whether any of Kindling's kernels ran.
        launched: bool,
    },
    Error(String),
}

/// A type, as NumPy names it.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    Float16,
    Float32,
    Float64,
    Int32,
    Int64,
    Uint64,
}

impl Element {
    pub const ALL: [Self; 6] = [
        Self::Float16,
        Self::Float32,
        Self::Float64,
        Self::Int32,
        Self::Int64,
        Self::Uint64,
    ];

    pub fn dtype(self) -> DType {
        match self {
            Self::Float16 => DType::F16,
            Self::Float32 => DType::F32,
            Self::Float64 => DType::F64,
            Self::Int32 => DType::I32,
            Self::Int64 => DType::I64,
            Self::Uint64 => DType::U64,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Array {
    pub dtype: Element,
    pub shape: Vec<usize>,
    /// Each value as the bits of an f64, since JSON has no NaN or infinity.
    bits: Vec<u64>,
}

impl Array {
    pub fn upload(&self, device: &Device) -> AnyTensor {
        let values = Vec::from_iter(self.bits.iter().copied().map(f64::from_bits));
        let array = kindling_catalogue::Array::new(&self.shape, values);
        AnyTensor::upload(&array, self.dtype.dtype(), device)
    }

    /// A mask comes back as integers.
    pub fn download(tensor: AnyTensor) -> Self {
        let dtype = Element::ALL
            .into_iter()
            .find(|element| element.dtype() == tensor.dtype());
        let kindling_catalogue::Array { shape, data } = tensor.download();
        Self {
            dtype: dtype.unwrap_or(Element::Int64),
            shape,
            bits: data.into_iter().map(f64::to_bits).collect(),
        }
    }
}
