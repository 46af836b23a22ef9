//! Drawing cases, and shrinking one that fails.

use burn::tensor::{DType, Device};
use burn_kindling::is_accelerated;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestCaseResult, TestRunner};

use super::case::Case;
use super::run::{Backward, Outcome, Run};
use super::view::{View, views};
use crate::harness::{Array, Setting, announce_once, devices, is_gpu, random, supported};

const MOST_INPUTS: usize = 5;

/// A case, and all else that is drawn for it.
#[derive(Debug)]
pub struct Trial<C> {
    pub case: C,
    pub setting: Setting,
    pub views: [View; MOST_INPUTS],
    transposed_grad: bool,
    seed: u32,
}

impl<C: Case> Trial<C> {
    /// Numbers that every type holds. Each `stream` gives others.
    pub fn sample(&self, shape: &[usize], stream: usize) -> Array {
        random(shape, u64::from(self.seed) << 8 | stream as u64)
    }

    /// An array for each input, which that input's view can hold.
    pub fn samples(&self, round: usize) -> Vec<Array> {
        let shapes = self.case.shapes().into_iter().enumerate();
        let sample = |(i, shape): (usize, Vec<usize>)| {
            self.views[i].fit(self.sample(&shape, 1 + round * MOST_INPUTS + i))
        };
        shapes.map(sample).collect()
    }

    pub fn inputs(&self) -> Vec<Array> {
        let samples = self.samples(0).into_iter().enumerate();
        samples
            .map(|(i, array)| array.map(|sample| self.case.element(i, sample)))
            .collect()
    }

    pub fn grad(&self, shape: &[usize]) -> Array {
        self.sample(shape, 0)
    }

    pub fn oracle(&self, inputs: &[Array]) -> Outcome {
        self.case.oracle(inputs, &|shape| self.grad(shape))
    }

    pub fn infer(&self, inputs: &[Array]) -> Array {
        self.case
            .apply(Run::new(&self.setting, inputs, &self.views, None))
            .0
    }

    pub fn differentiate(&self, inputs: &[Array], grad: &Array) -> Outcome {
        let backward = Backward {
            grad,
            transposed: self.transposed_grad,
        };
        self.case
            .apply(Run::new(&self.setting, inputs, &self.views, Some(backward)))
    }
}

/// Checks `law` on each device, in those of `dtypes` that it has.
pub fn for_all<C: Case>(
    cases: impl Strategy<Value = C>,
    dtypes: &[DType],
    law: impl Fn(&Trial<C>) -> TestCaseResult,
) {
    for device in devices() {
        let dtypes = supported(&device, dtypes);
        if dtypes.is_empty() {
            continue;
        }
        let layouts = (std::array::from_fn(|_| views()), any::<bool>());
        let drawn = (&cases, layouts, any::<u32>().no_shrink(), select(dtypes));
        let trials = drawn.prop_map(|(case, (views, transposed_grad), seed, dtype)| Trial {
            case,
            setting: Setting {
                device: device.clone(),
                dtype,
            },
            views,
            transposed_grad,
            seed,
        });
        let trials = trials.prop_filter("ill conditioned", |trial| trial.case.admits(&trial.views));
        if let Err(failure) = TestRunner::new(config(&device)).run(&trials, |trial| law(&trial)) {
            panic!("{failure}");
        }
    }
}

fn config(device: &Device) -> ProptestConfig {
    // The default holds what the environment asks for.
    let mut config = ProptestConfig::default();
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = usual_cases(device);
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config.failure_persistence = None;
    config.max_shrink_iters = 2000;
    // In milliseconds. A step may compile kernels.
    config.max_shrink_time = 30_000;
    config
}

/// Nearly every case compiles kernels of its own, which takes a software device seconds.
fn usual_cases(device: &Device) -> u32 {
    if !is_accelerated(device) {
        64
    } else if is_gpu() {
        32
    } else {
        announce_once(
            "this device is not a GPU, so each property gets only three cases on it".to_owned(),
        );
        3
    }
}
