//! The list of cases, which the PyTorch script reads too.

use anyhow::Result;
use burn::tensor::DType;
use serde::Deserialize;

/// Each op reads the fields that it needs.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub op: String,
    pub case: String,
    pub class: String,
    pub shape: Vec<usize>,
    pub lengths: Option<Lengths>,
    /// The length of a padded batch. `shape` is that of its packed rows.
    #[serde(default)]
    pub length: usize,
    #[serde(default)]
    pub window: usize,
    #[serde(default)]
    pub pieces: usize,
    #[serde(default)]
    pub dim: usize,
    #[serde(default)]
    pub skewed: bool,
    pub patches: Option<Patches>,
    pub layout: Option<Layout>,
}

impl Case {
    pub fn all() -> Result<Vec<Self>> {
        Ok(serde_json::from_str(include_str!("../cases.json"))?)
    }

    /// Whether this is a point of the chart, which has only the forward pass, in f32.
    pub fn is_chart(&self) -> bool {
        self.class == "chart"
    }

    /// Each type that the case runs in, with its name.
    pub fn dtypes(&self) -> &'static [(DType, &'static str)] {
        if self.is_chart() {
            &[(DType::F32, "f32")]
        } else {
            &[(DType::F32, "f32"), (DType::BF16, "bf16")]
        }
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

/// The same along both axes.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Patches {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// The first input has its dim 1 innermost in memory.
    ChannelsLast,
    /// The second input is transposed in memory.
    Transposed,
    /// The second input is one row.
    Row,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lengths {
    Equal(usize),
    /// Scattered from 1 to this.
    UpTo(usize),
    /// Half the rows in one segment, then segments of this length.
    HalfThen(usize),
}

impl Lengths {
    /// Lengths that add up to `rows`. The PyTorch script derives the same ones.
    pub fn covering(self, rows: usize) -> Vec<usize> {
        let wanted = (0u32..).map(|index| match self {
            Self::HalfThen(_) if index == 0 => rows / 2,
            Self::Equal(len) | Self::HalfThen(len) => len,
            Self::UpTo(longest) => {
                let hash = index.wrapping_mul(0x9e37_79b1);
                1 + ((hash ^ (hash >> 15)).wrapping_mul(0x85eb_ca6b) >> 8) as usize % longest
            }
        });
        let cut_to_fit = wanted.scan(rows, |left, len| {
            let len = len.min(*left);
            *left -= len;
            (len > 0).then_some(len)
        });
        cut_to_fit.collect()
    }
}
