//! Every family through its public function, on data skewed enough to take its multi-kernel paths.
//!
//! The linear ops are left out, as Burn's tuner picks their matmuls, and so is the optimizer, which
//! has no gradient and in which no two elements meet.

use burn::tensor::{DType, Device, Tensor};
use burn_kindling::*;

use crate::embedding;
use crate::harness::*;

/// The rows of a job on a software device.
pub const FEW_ROWS: usize = 1200;
const TABLE_ROWS: usize = 1000;

pub type Case = (&'static str, fn(&mut Job) -> Tensor<1>);

/// One case's data. Inputs are made when the case first asks for them, and kept for later runs.
#[derive(Clone)]
pub struct Job {
    pub name: &'static str,
    op: fn(&mut Job) -> Tensor<1>,
    seed: u64,
    device: Device,
    rows: usize,
    /// One segment has half the rows.
    skewed: Segments,
    short: Segments,
    ids: Ids,
    inputs: Vec<Tensor<1>>,
    leaves: Vec<Tensor<1>>,
}

impl Job {
    /// `rows` must be a multiple of 8.
    pub fn new((name, op): Case, rows: usize, seed: u64) -> Self {
        let (device, mut rng) = (device().autodiff(), fastrand::Rng::with_seed(seed));
        let mut fill = |mut lengths: Vec<usize>| {
            let mut left = rows - lengths.iter().sum::<usize>();
            while left > 0 {
                lengths.push(rng.usize(..=20).min(left));
                left -= lengths.last().unwrap();
            }
            rng.shuffle(&mut lengths);
            Segments::from_lengths(&lengths, &device).unwrap()
        };
        let ids = embedding::skewed(vec![rows], TABLE_ROWS).ids;
        Self {
            name,
            op,
            seed,
            rows,
            skewed: fill(vec![rows / 2, rows / 8, 257]),
            short: fill(vec![]),
            ids: Ids::from_slice(&ids, TABLE_ROWS, &device).unwrap(),
            inputs: vec![],
            leaves: vec![],
            device,
        }
    }

    /// The result, then the gradient of each input.
    pub fn run(&mut self) -> Vec<Tensor<1>> {
        let result = (self.op)(self);
        let weight = self.input(self.leaves.len(), result.dims()[0]);
        let grads = (result.clone() * weight).backward();
        let of_leaves = self.leaves.drain(..).map(|leaf| leaf.grad(&grads).unwrap());
        [result.inner()].into_iter().chain(of_leaves).collect()
    }

    /// Thirds are inexact, so any change in the order of a sum shows.
    fn input(&mut self, number: usize, len: usize) -> Tensor<1> {
        if number == self.inputs.len() {
            let thirds = random(&[len], self.seed << 8 | number as u64).map(|value| value / 3.0);
            self.inputs.push(upload(&thirds, DType::F32, &self.device));
        }
        self.inputs[number].clone().detach()
    }

    fn leaf<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D> {
        let flat = self.input(self.leaves.len(), shape.iter().product());
        self.leaves.push(flat.require_grad());
        self.leaves.last().unwrap().clone().reshape(shape)
    }

    fn packed(&mut self, width: usize) -> Tensor<2> {
        self.leaf([self.rows, width])
    }

    fn by_segment(&self) -> ScanOptions {
        ScanOptions::dim(0).with_segments(&self.skewed)
    }
}

/// Makes a list of cases from `name: |job| result` pairs.
macro_rules! cases {
    ($($name:ident: |$job:ident| $result:expr,)+) => {
        &[$((stringify!($name), |$job| {
            let result = $result;
            let len = result.shape().num_elements();
            result.reshape([len])
        }),)+]
    };
}

pub const POOLING: &[Case] = cases! {
    sum: |job| segment_sum(job.packed(40), &job.skewed),
    folded_mean: |job| segment_mean(job.packed(3), &job.skewed),
    narrow_sum: |job| segment_sum(job.packed(3), &job.short),
    max: |job| segment_max(job.packed(40), &job.skewed),
    broadcast: |job| segment_broadcast(job.leaf([job.skewed.len(), 40]), &job.skewed),
};

pub const SOFTMAX: &[Case] = cases! {
    softmax: |job| segment_softmax(job.packed(40), &job.skewed),
    narrow_softmax: |job| segment_softmax(job.packed(1), &job.skewed),
    column_softmax: |job| segment_softmax(job.packed(1), &job.short),
};

pub const GATHERS: &[Case] = cases! {
    seq2col: |job| seq2col(job.packed(16), &job.skewed, 1),
    seq2col_in_tiles: |job| seq2col(job.packed(33), &job.skewed, 1),
    last: |job| segment_last(job.packed(40), &job.skewed),
    pad: |job| pad(job.packed(40), &job.short, PadOptions::new()),
    patches: |job| im2col(job.leaf([job.rows / 8, 1, 8, 8]), PatchOptions::new([3, 3])),
};

pub const SCANS: &[Case] = cases! {
    long_sum: |job| cumsum(job.leaf([job.rows * 40]), 0),
    tall_product: |job| cumprod(affine(job.packed(16), 1e-3, 1.0), 0),
    long_max: |job| cummax(job.leaf([job.rows * 40]), 0),
    packed_log_sum: |job| scan(job.packed(16), ScanOp::LogSumExp, job.by_segment()),
};

/// On a GPU, many more partitions than can be in flight together.
pub const LONGEST_SCAN: &[Case] = cases! {
    longest_sum: |job| cumsum(job.leaf([job.rows * 320]), 0),
};

pub const RECURRENCES: &[Case] = cases! {
    packed_recurrence: |job| {
        let gates = affine(job.packed(16), 0.01, 0.98);
        let initial = job.leaf([job.skewed.len(), 16]);
        linear_recurrence(gates, job.packed(16), Some(initial), job.by_segment())
    },
    gated_recurrence: |job| {
        let [logits, inputs] = [(); 2].map(|()| job.leaf([2, job.rows / 2, 32]));
        gated_recurrence(logits, inputs, None, ScanOptions::dim(1))
    },
    wide_gated_recurrence: |job| {
        let [logits, inputs] = [(); 2].map(|()| job.leaf([job.rows / 100, 2048]));
        gated_recurrence(logits, inputs, None, ScanOptions::dim(0))
    },
};

pub const ELEMENTWISE: &[Case] = cases! {
    mish: |job| mish(job.packed(40)),
    maxout: |job| maxout(job.packed(48), 3),
    scale_bias: |job| scale_bias(job.packed(40), job.leaf([40]), job.leaf([40]), 1),
    scale_of_channels: |job| scale(job.leaf([job.rows / 8, 6, 50]), job.leaf([6]), 1),
    outer_product: |job| pairwise(job.packed(1), job.leaf([1, 40]), BinaryOp::Mul),
    transposed: |job| {
        let y = job.leaf([40, job.rows]).transpose();
        pairwise(job.packed(40), y, BinaryOp::SquaredDiff)
    },
};

pub const NORMS: &[Case] = cases! {
    maxout_norm: |job| norm(job, Activation::Maxout { pieces: 3 }),
    mish_norm: |job| norm(job, Activation::Mish),
};

pub const EMBEDDINGS: &[Case] = cases! {
    small_bags: |job| embedding_bag(job.leaf([TABLE_ROWS, 40]), &job.ids, 4, BagMode::Max),
    weighted_bags: |job| {
        let (table, weights) = (job.leaf([TABLE_ROWS, 40]), job.leaf([job.rows]));
        weighted_embedding_bag(table, &job.ids, weights, &job.skewed, BagMode::Sum)
    },
};

fn norm(job: &mut Job, activation: Activation) -> Tensor<2> {
    let width = 48 / activation.pieces();
    let [bias, gamma, beta] = [48, width, width].map(|len| job.leaf([len]));
    let (x, residual) = (job.packed(48), Some(job.packed(width)));
    activation_norm(x, bias, gamma, beta, residual, NormOptions::new(activation))
}

/// The bits of a result, which must be finite and not all zero, so that comparing them says something.
pub fn bits(tensor: Tensor<1>, name: &str) -> Vec<u32> {
    let values = tensor.into_data().try_to_vec::<f32>().unwrap();
    assert!(values.iter().all(|value| value.is_finite()), "{name}");
    assert!(values.iter().any(|&value| value != 0.0), "{name}");
    values.into_iter().map(f32::to_bits).collect()
}
