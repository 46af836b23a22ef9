//! The learning rate over a run.

use anyhow::{Error, Result};
use burn::lr_scheduler::linear::LinearLrSchedulerConfig;
use burn::lr_scheduler::module_lr_scheduler::ModuleLrScheduler;
use burn::lr_scheduler::sequential::SequentialLrSchedulerConfig;

/// Rises to `peak` over the first tenth of the steps, then falls to zero in a straight line.
pub fn warm_up_then_decay(peak: f64, steps: usize) -> Result<ModuleLrScheduler> {
    let rise = steps.div_ceil(10);
    let fall = (steps - rise).max(1);
    let stages = vec![
        LinearLrSchedulerConfig::new(peak / rise as f64, peak, rise).into(),
        LinearLrSchedulerConfig::new(peak, 0.0, fall).into(),
    ];
    SequentialLrSchedulerConfig::new(stages, vec![rise])
        .init()
        .map_err(Error::msg)
}
