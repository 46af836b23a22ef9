//! Attention on `[rows, heads, dim]` arrays whose rows fall into segments.

mod baselines;
mod cases;
pub mod oracle;

use burn_kindling::{AttentionOptions, Segments};
use kindling_kernels::attention::{self as kernels, AttentionInputs};
use kindling_kernels::ragged::DeviceSegments;

pub(crate) use self::cases::{attention, cross_attention};
use crate::prelude::*;
use crate::tolerance;

/// A call of `attention`, or of `cross_attention` if it has `key_lengths`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attention {
    /// The heads of `q`.
    pub heads: usize,
    /// The heads of `k` and `v`.
    pub key_heads: usize,
    /// The width of a head of `q` and `k`.
    pub dim: usize,
    /// The width of a head of `v`.
    pub value_dim: usize,
    /// Whether keys past a query's position are hidden.
    pub causal: bool,
    /// How far a query sees before its position, and after it.
    pub window: Option<[usize; 2]>,
    /// The factor on each score, if not the default.
    pub scale: Option<f64>,
    /// The bound on each score.
    pub softcap: Option<f64>,
    /// The number of keys in each sequence, where they have segments of their own.
    pub key_lengths: Option<Vec<usize>>,
    /// The number of queries in each sequence.
    pub lengths: Vec<usize>,
}

impl Attention {
    /// Self-attention with no options, given the heads of the queries and of the keys.
    pub fn new(lengths: &[usize], [heads, key_heads]: [usize; 2], dim: usize) -> Self {
        Self {
            lengths: lengths.to_vec(),
            heads,
            key_heads,
            dim,
            value_dim: dim,
            ..Self::default()
        }
    }

    /// The same queries, against keys of these lengths.
    pub fn against(self, key_lengths: &[usize]) -> Self {
        Self {
            key_lengths: Some(key_lengths.to_vec()),
            ..self
        }
    }

    /// The same call, with a causal mask.
    pub fn causal(self) -> Self {
        Self {
            causal: true,
            ..self
        }
    }

    /// The same call, with a window.
    pub fn within(self, before: usize, after: usize) -> Self {
        Self {
            window: Some([before, after]),
            ..self
        }
    }

    /// The shapes of `q`, `k`, `v` and the result.
    pub fn shapes(&self) -> [[usize; 3]; 4] {
        let [queries, keys]: [usize; 2] = [&self.lengths[..], self.keys()].map(|x| x.iter().sum());
        [
            [queries, self.heads, self.dim],
            [keys, self.key_heads, self.dim],
            [keys, self.key_heads, self.value_dim],
            [queries, self.heads, self.value_dim],
        ]
    }

    /// The public function, with this probability of dropout.
    pub fn dropping(
        &self,
        dropout: f64,
        device: &Device,
    ) -> impl Fn([Tensor<3>; 3]) -> Tensor<3> + use<> {
        let segments = |lengths: &[usize]| {
            Segments::from_lengths(lengths, device).expect("the lengths are within the limit")
        };
        let (queries, keys) = (
            segments(&self.lengths),
            self.key_lengths.as_deref().map(segments),
        );
        let options = self.options().with_dropout(dropout);
        move |[q, k, v]| match &keys {
            Some(keys) => burn_kindling::cross_attention(q, k, v, &queries, keys, options),
            None => burn_kindling::attention(q, k, v, &queries, options),
        }
    }

    fn options(&self) -> AttentionOptions {
        let mut options = AttentionOptions::new().with_causal(self.causal);
        options = (self.scale).map_or(options, |scale| options.with_scale(scale));
        options = (self.softcap).map_or(options, |cap| options.with_softcap(cap));
        (self.window).map_or(options, |[before, after]| {
            options.with_window(before, after)
        })
    }

    fn keys(&self) -> &[usize] {
        self.key_lengths.as_ref().unwrap_or(&self.lengths)
    }

    /// The numbers of queries and keys in each sequence.
    fn sequences(&self) -> Vec<[usize; 2]> {
        let both = self.lengths.iter().zip(self.keys());
        both.map(|(&queries, &keys)| [queries, keys]).collect()
    }

    fn sees(&self, query: usize, key: usize, [queries, keys]: [usize; 2]) -> bool {
        let ahead = key as i128 - (query as i128 + keys as i128 - queries as i128);
        let is_near =
            |[before, after]: [usize; 2]| (-(before as i128)..=after as i128).contains(&ahead);
        !(self.causal && ahead > 0) && self.window.is_none_or(is_near)
    }

    fn tables(&self, on: &KernelContext) -> (DeviceSegments, Option<DeviceSegments>) {
        let keys = self.key_lengths.as_ref().map(|keys| on.segments(keys));
        (on.segments(&self.lengths), keys)
    }

    fn kernel_inputs<'a>(
        &self,
        tensors: &'a [TensorHandle],
        (queries, keys): &'a (DeviceSegments, Option<DeviceSegments>),
    ) -> AttentionInputs<'a> {
        let (q, k, v) = (&tensors[0], &tensors[1], &tensors[2]);
        let mut inputs = AttentionInputs::new(q, k, v, queries, self.options());
        inputs.keys = keys.as_ref();
        inputs
    }
}

/// Each result sums samples whose weights were rounded to `dtype`.
pub fn rounded_weights(dtype: DType, expected: &Array) -> (f64, f64) {
    const LARGEST_SAMPLE: f64 = 4.0;
    tolerance::of_terms(LARGEST_SAMPLE, dtype, expected)
}

impl Op for Attention {
    fn inputs(&self) -> Vec<Operand> {
        let [q, k, v, _] = self.shapes();
        // Larger scores would give nearly all of a query's weight to one key.
        let q = Operand::new("q", &q).sampled(|sample| sample / 4.0);
        let inputs = [q, Operand::new("k", &k), Operand::new("v", &v)];
        inputs.map(|input| input.allowing(rounded_weights)).into()
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.shapes()[3]).allowing(rounded_weights)]
    }

    fn function(&self, device: &Device) -> Function {
        let attend = self.dropping(0.0, device);
        Function::of(move |inputs| attend([(); 3].map(|()| inputs.float())))
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let inputs = [&inputs[0], &inputs[1], &inputs[2]];
        oracle::attention(self, inputs, &incoming[0], |_, _, _| 1.0)
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        baselines::all(self, device, dtype)
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let attended = kernels::forward(on, &self.kernel_inputs(&inputs, &self.tables(on)))?;
        Ok(vec![attended.output])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let tables = self.tables(on);
        let attended = kernels::forward(on, &self.kernel_inputs(&inputs, &tables))?;
        Backward::found(vec![attended.output.clone()], move |[grad]| {
            let inputs = self.kernel_inputs(&inputs, &tables);
            let grads = kernels::backward(on, &inputs, &attended, &grad, [true; 3])?;
            Ok(grads.into_iter().flatten().collect())
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let options = self.options();
        let pairs = self.sequences().into_iter().flat_map(|[queries, keys]| {
            (0..queries).map(move |query| options.seen_by(query, queries, keys).len())
        });
        let scores = pairs.sum::<usize>() * self.heads;
        let elements: usize = self
            .shapes()
            .iter()
            .map(|x| x.iter().product::<usize>())
            .sum();
        // The backward pass moves every tensor and its gradient, and needs five products.
        [(1, [1, 1]), (2, [3, 2])].map(|(moves, [of_dim, of_value_dim])| Cost {
            bytes: moves * elements * dtype.size(),
            flops: 2 * scores * (of_dim * self.dim + of_value_dim * self.value_dim),
        })
    }
}
