//! The JSON that the scripts send and receive.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use burn::tensor::{DType, Device, Tensor, TensorData, kind::Basic};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub op: String,
    pub settings: BTreeMap<String, Value>,
    pub inputs: BTreeMap<String, Array>,
    /// The gradient that arrives at the result. Without one there is no backward pass.
    pub incoming: Option<Array>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done {
        /// `y`, `indices` if the op has them, and `d_NAME` for each input's gradient.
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
}

impl Element {
    pub const ALL: [Self; 5] = [
        Self::Float16,
        Self::Float32,
        Self::Float64,
        Self::Int32,
        Self::Int64,
    ];

    pub fn dtype(self) -> DType {
        match self {
            Self::Float16 => DType::F16,
            Self::Float32 => DType::F32,
            Self::Float64 => DType::F64,
            Self::Int32 => DType::I32,
            Self::Int64 => DType::I64,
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
    pub fn upload<const D: usize, K: Basic>(&self, device: &Device) -> Result<Tensor<D, K>> {
        let shape = &self.shape;
        ensure!(shape.len() == D, "{shape:?} is not of rank {D}");
        let values: Vec<f64> = self.bits.iter().copied().map(f64::from_bits).collect();
        let dtype = self.dtype.dtype();
        let data = TensorData::new(values, shape.clone()).convert_dtype(dtype);
        Ok(Tensor::from_data(data, (device, dtype)))
    }

    pub fn download<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Self {
        let mut elements = Element::ALL.into_iter();
        let dtype = elements.find(|element| element.dtype() == tensor.dtype());
        Self {
            dtype: dtype.expect("a result has an input's type, or the default"),
            shape: tensor.dims().to_vec(),
            bits: tensor.into_data().iter::<f64>().map(f64::to_bits).collect(),
        }
    }
}
