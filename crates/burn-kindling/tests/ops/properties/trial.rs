//! Drawing cases, running them, and shrinking one that fails.

use burn::tensor::{DType, Device};
use burn_kindling::is_accelerated;
use kindling_catalogue::{AnyTensor, Case, Entry, Operand, Tier, backward, each_rank};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};

use super::view::{View, swapped, views};
use crate::harness::{Array, Setting, random, runs, supported, tracked};

/// A case, and all else that is drawn for it.
#[derive(Debug)]
pub struct Trial {
    pub case: Case,
    pub setting: Setting,
    /// The layout of each input.
    views: Vec<View>,
    /// Whether each gradient arrives with its first and last dims swapped in memory.
    transposed_grads: bool,
    seed: u32,
}

impl Trial {
    /// The inputs, which their views can hold, and the gradients that arrive.
    pub fn data(&self) -> (Vec<Array>, Vec<Array>) {
        let (inputs, incoming) = self.case.data(Operand::sample, self.seed.into());
        (
            self.views
                .iter()
                .zip(inputs)
                .map(|(view, input)| view.fit(input))
                .collect(),
            incoming,
        )
    }

    /// A direction in which to move each input that has a gradient. Each `round` gives others.
    pub fn directions(&self, round: u64) -> Vec<Array> {
        let seeds = (u64::from(self.seed) << 8) + 32 * round..;
        let moving = self.case.inputs.iter().filter(|input| input.differentiable);
        let each = moving.zip(&self.views).zip(seeds);
        each.map(|((input, view), seed)| view.fit(random(&input.shape, seed)))
            .collect()
    }

    /// In inference the op owns its inputs.
    pub fn infer(&self, inputs: &[Array]) -> Vec<AnyTensor> {
        let device = &self.setting.device;
        self.case
            .op
            .function(device)
            .apply(self.upload(inputs, device))
    }

    /// The outputs, and the inputs' gradients. Each view is itself the leaf, so its gradient is the
    /// op's own, unsummed.
    pub fn differentiate(
        &self,
        inputs: &[Array],
        incoming: &[Array],
    ) -> (Vec<AnyTensor>, Vec<Array>) {
        let device = self.setting.device.clone().autodiff();
        let leaves = tracked(&self.case.inputs, self.upload(inputs, &device));
        let outputs = self.case.op.function(&device).apply(leaves.clone());
        // So that Fusion cannot merge the ops that made the views with those of the backward pass.
        device.flush().unwrap();
        let turned = |(output, grad): (&AnyTensor, &Array)| {
            // Burn 0.22's Fusion misreads a product through `swap_dims` if one of those dims has size 1.
            let last = grad.shape.len() - 1;
            let swappable = grad.shape[0] > 1 && grad.shape[last] > 1;
            let other = if self.transposed_grads && swappable {
                last
            } else {
                0
            };
            let grad = AnyTensor::upload(&swapped(grad, 0, other), output.dtype(), &device);
            (each_rank!(output.clone(), |y| y.swap_dims(0, other)), grad)
        };
        let (turned, weights): (Vec<_>, Vec<_>) = outputs.iter().zip(incoming).map(turned).unzip();
        let grads = backward(&turned, &weights);
        let moving = self
            .case
            .inputs
            .iter()
            .zip(leaves)
            .filter(|(input, _)| input.differentiable);
        let read = |(_, leaf): (_, AnyTensor)| leaf.grad(&grads).expect("a gradient").download();
        (outputs, moving.map(read).collect())
    }

    fn upload(&self, inputs: &[Array], device: &Device) -> Vec<AnyTensor> {
        let each = self.case.inputs.iter().zip(&self.views).zip(inputs);
        each.map(|((input, view), array)| {
            view.upload(array, input.dtype(self.setting.dtype), device)
        })
        .collect()
    }

    fn is_well_conditioned(&self) -> bool {
        let repeating = self
            .views
            .iter()
            .map(|view| matches!(view, View::Expanded(_)));
        !self.case.op.is_ill_conditioned(&Vec::from_iter(repeating))
    }
}

/// Checks `law` on cases of `entry`, in those of `dtypes` that `device` has.
pub fn for_all(entry: &Entry, dtypes: &[DType], device: &Device, law: impl Fn(&Trial)) {
    const MOST_INPUTS: usize = 12;
    let dtypes = supported(device, dtypes);
    if dtypes.is_empty() {
        return;
    }
    let layouts = (vec(views(), MOST_INPUTS), any::<bool>());
    let drawn = (
        &entry.strategy,
        layouts,
        any::<u32>().no_shrink(),
        select(dtypes),
    );
    let trials = drawn.prop_map(|(case, (mut views, transposed_grads), seed, dtype)| {
        views.truncate(case.inputs.len());
        let setting = Setting {
            device: device.clone(),
            dtype,
        };
        Trial {
            case,
            setting,
            views,
            transposed_grads,
            seed,
        }
    });
    let trials = trials.prop_filter("ill conditioned", Trial::is_well_conditioned);
    let outcome = TestRunner::new(config(entry, device)).run(&trials, |trial| {
        law(&trial);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

fn config(entry: &Entry, device: &Device) -> ProptestConfig {
    // The default holds what the environment asks for.
    let mut config = ProptestConfig::default();
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = usual_cases(entry, device);
    }
    if config.rng_seed == RngSeed::Random {
        // With one seed, ops that share a strategy would all draw the same few cases.
        config.rng_seed = RngSeed::Fixed(entry.name.bytes().map(u64::from).sum());
    }
    config.failure_persistence = None;
    config.max_shrink_iters = 2000;
    // In milliseconds. A step may compile kernels.
    config.max_shrink_time = 30_000;
    config
}

/// Nearly every case compiles kernels of its own, which takes a software device seconds.
fn usual_cases(entry: &Entry, device: &Device) -> u32 {
    match (is_accelerated(device), runs(Tier::Gpu, device)) {
        (false, _) => 32 * entry.draws,
        (true, true) => 8 * entry.draws,
        (true, false) => 1,
    }
}
