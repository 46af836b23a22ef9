//! A recorded step.

use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::Module;

use super::graph::{Graph, Window};
use super::{OP, Pass, StepOutput, Work};
use crate::check::require;
use crate::optim::Reuse;
use crate::random::SeedTable;

/// How often the passes run before they are recorded. It takes the allocator and Fusion more than
/// one run to settle.
const REHEARSALS: usize = 3;

/// Two graphs, because a recording that fails spoils every tensor that it would have written. The
/// user's passes may well fail, and write no state. The update does, and holds only our kernels.
pub(super) struct Recording<O> {
    passes: Graph,
    update: Graph,
    /// What the first graph writes.
    pass: Pass<O>,
    seeds: SeedTable,
}

impl<O: StepOutput> Recording<O> {
    /// Records `work`, and takes one step. If it gives the reason why it cannot, no step was taken.
    #[track_caller]
    pub fn new<M: Module, I>(
        work: &mut Work<M, I, O>,
        rate: &ModuleLearningRate,
        seed: u64,
        seeds_drawn: usize,
    ) -> Result<(Self, O), String> {
        let device = work.optimizer.device().clone();
        if !Window::can_record(&device) {
            return Err("this runtime has no graphs".to_owned());
        }
        let seeds = SeedTable::new(seed, seeds_drawn, &device);
        let differentiate = || work.differentiate(seed, Some(&seeds));

        let window = Window::open(&device)?;
        window.rehearse_without_burns_generator(differentiate)?;
        for _ in 1..REHEARSALS {
            window.rehearse(differentiate)?;
        }
        let (passes, pass) = window.record(differentiate)?;
        if pass.seeds_drawn != seeds_drawn {
            return Err("its number of random ops changes from run to run".to_owned());
        }
        // SAFETY: as in `replay`.
        unsafe { passes.replay() }?;
        let output = pass.output.copy();

        // Its rehearsal is this run's update.
        let window = Window::open(&device)?;
        let mut update = || work.update(rate, &pass.grads, Reuse::Always);
        require(OP, window.rehearse(&mut update));
        let (update, ()) = require(OP, window.record(update));
        Ok((
            Self {
                passes,
                update,
                pass,
                seeds,
            },
            output,
        ))
    }

    /// Sets what the next replay's random ops draw.
    pub fn reseed(&mut self, seed: u64) {
        self.seeds.refill(seed);
    }

    #[track_caller]
    pub fn replay(&self) -> O {
        // SAFETY: the step owns the inputs, which check what they are refilled with. It owns all
        // that the graphs write too, and hands out only copies of that.
        require(OP, unsafe { self.passes.replay() });
        let output = self.pass.output.copy();
        // SAFETY: the same.
        require(OP, unsafe { self.update.replay() });
        output
    }
}
