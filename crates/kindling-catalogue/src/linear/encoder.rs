//! One block of a `WindowEncoder`, without dropout: `x + norm(window_maxout(x))`.

use std::sync::OnceLock;

use burn::tensor::module;
use burn_kindling::{Activation, NormOptions};

use super::product::{Kind, Product};
use crate::norm::Norm;
use crate::prelude::*;
use crate::ragged::Batch;
use crate::tolerance;

const PIECES: usize = 3;
const IDENTITY: Activation = Activation::Maxout { pieces: 1 };

/// Each of its two ops has an entry of its own. This one is for timing them together.
pub(crate) fn window_encoder() -> Entry {
    let call = |batch| Case::from(Block { batch });
    // A narrower row can have next to no variance, which magnifies rounding past any tolerance.
    let drawn = (sizes::lengths(), 8..=24usize);
    Entry {
        multiplies: true,
        dtypes: &[DType::F32],
        typical: vec![call(Batch::uneven()).on_gpu()],
        edges: vec![call(Batch::new([0, 0], 8))],
        // Autodiff adds the two gradients of `x`, so the kernels alone have no backward pass.
        kernels: vec![call(Batch::uneven()).with("y", Operand::frozen).on_gpu()],
        examples: vec![("window_encoder", call(Batch::new([4, 1, 50, 2], 8)))],
        benchmarks: Box::new(move |scale| {
            let of = |width| {
                let name = format!("32768 rows, width {width}");
                Extra.of(name, call(Batch::up_to(scale, [32768, width], 80)))
            };
            [96, 256].map(of).into()
        }),
        ..Entry::new(drawn.prop_map(|(lengths, width)| Block {
            batch: Batch::new(lengths, width),
        }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Block {
    #[serde(flatten)]
    batch: Batch,
}

impl Block {
    fn product(&self) -> Product {
        let outputs = PIECES * self.batch.width;
        Product {
            window: 1,
            pieces: PIECES,
            ..Product::new(Kind::WindowMaxout, self.batch.clone(), outputs).biased()
        }
    }

    fn norm(&self) -> Norm {
        Norm {
            rows: self.batch.rows(),
            width: self.batch.width,
            activation: IDENTITY,
            residual: true,
        }
    }
}

/// The norm's inputs, given the block's. The product has taken the bias, so the norm's is zeros.
fn for_norm<T: Clone>(inputs: &[T], maxima: T, zeros: T) -> Vec<T> {
    let [gamma, beta, x] = [3, 4, 0].map(|input| inputs[input].clone());
    vec![maxima, zeros, gamma, beta, x]
}

fn zeros_like(on: &KernelContext, gamma: &TensorHandle) -> TensorHandle {
    let bytes = vec![0; gamma.shape()[0] * gamma.dtype.size()];
    TensorHandle::new_contiguous(
        gamma.shape().clone(),
        on.client.create_from_slice(&bytes),
        gamma.dtype,
    )
}

impl Op for Block {
    fn inputs(&self) -> Vec<Operand> {
        // Repeated columns would leave a row no variance.
        let inputs = [&self.product().inputs()[..], &self.norm().inputs()[2..4]].concat();
        let adapted = |input: Operand| {
            input
                .laid_out(|_| Layout::Padded)
                .allowing(tolerance::rounded_terms)
        };
        inputs.into_iter().map(adapted).collect()
    }

    fn outputs(&self) -> Vec<Operand> {
        let y = Operand::new("y", &self.batch.packed_shape());
        vec![
            y.laid_out(|_| Layout::Padded)
                .allowing(tolerance::rounded_terms),
        ]
    }

    fn function(&self, device: &Device) -> Function {
        // The layer makes its zeros once for all its blocks, so they are no part of a block's time.
        let (segments, zeros) = (self.batch.segments(device), OnceLock::new());
        Function::of(move |inputs| {
            let (x, weight) = (inputs.float::<2>(), inputs.float());
            let [bias, gamma, beta] = [(); 3].map(|()| inputs.float::<1>());
            let maxima =
                burn_kindling::window_maxout(x.clone(), weight, Some(bias), &segments, 1, PIECES);
            let zeros = zeros.get_or_init(|| gamma.zeros_like()).clone();
            let options = NormOptions::new(IDENTITY);
            burn_kindling::activation_norm(maxima, zeros, gamma, beta, Some(x), options)
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let none = [Array::full(&inputs[0].shape, 0.0)];
        let incoming = incoming.get(..1).unwrap_or(&none);
        let maxima = self
            .product()
            .oracle(&inputs[..3], incoming)
            .outputs
            .remove(0);
        let zeros = Array::full(&[self.batch.width], 0.0);
        let norm = self
            .norm()
            .oracle(&for_norm(inputs, maxima, zeros), incoming);
        let mut grads = self.product().oracle(&inputs[..3], &norm.grads[..1]).grads;
        grads[0] = Array::from_fn(&inputs[0].shape, |i| grads[0].data[i] + incoming[0].data[i]);
        Outcome::new(norm.outputs, [&grads[..], &norm.grads[2..4]].concat())
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let mut versions = self.product().baselines(device, dtype);
        for version in &mut versions {
            let product = version.function.clone();
            version.function = Function::new(move |inputs| {
                let [maxima] = unpack(product.apply(inputs[..3].to_vec()));
                let [gamma, beta] = [3, 4].map(|input| inputs[input].clone().float());
                let normed = module::layer_norm(maxima.float::<2>(), gamma, Some(beta), 1e-5);
                vec![(normed + inputs[0].clone().float()).into()]
            });
        }
        versions
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let [maxima] = unpack(self.product().forward_kernels(on, inputs[..3].to_vec())?);
        self.norm()
            .forward_kernels(on, for_norm(&inputs, maxima, zeros_like(on, &inputs[3])))
    }

    fn cost(&self, on: &KernelContext, dtype: DType) -> [Cost; 2] {
        self.product().cost(on, dtype)
    }
}
