//! What can be checked of a checkpoint that was saved without checksums.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use burn::store::burn_pack::{Reader, Scalar, Tensor};

/// What one of a checkpoint's files says about itself.
pub struct Part {
    path: PathBuf,
    /// The ids of its parameters, which each run draws at random.
    parameters: BTreeSet<Option<u64>>,
    /// The counts of steps in it.
    steps: BTreeSet<u64>,
}

impl Part {
    /// Refuses a file that is cut short, ends in lost data, or holds another part than `name`.
    pub fn read(path: PathBuf, name: &str) -> Result<Self> {
        let shown = path.display();
        let damaged = || format!("{shown} is damaged");
        let reader = Reader::from_file(&path).with_context(damaged)?;
        let steps = reader.scalars().iter().filter_map(|entry| match entry {
            (key, &Scalar::UInt(count)) if key.ends_with(".time") || key.ends_with(".step") => {
                Some(count)
            }
            _ => None,
        });
        let steps = BTreeSet::from_iter(steps);
        let tensors = reader.into_tensors().with_context(damaged)?;
        let parameters = BTreeSet::from_iter(tensors.iter().map(|tensor| tensor.param_id));
        let held = match (parameters.is_empty(), steps.is_empty()) {
            (false, true) => "model",
            (false, false) => "optim",
            (true, false) => "scheduler",
            (true, true) => bail!("{shown} holds no checkpoint"),
        };
        ensure!(
            held == name,
            "{shown} holds the part {held:?}, not {name:?}"
        );

        // A model's last weight starts at random, so it is never zero. A moment can be.
        if fs::read(&path)?.ends_with(&0f32.to_le_bytes()) {
            let is_lost = name == "model" || has_lost_moments(&tensors)?;
            ensure!(!is_lost, "{shown} is damaged: it ends in zeros");
        }
        Ok(Self {
            path,
            parameters,
            steps,
        })
    }
}

/// Refuses files that come from different runs or epochs, as far as they show it.
pub fn ensure_of_one_checkpoint(model: &Part, optimizer: &Part, scheduler: &Part) -> Result<()> {
    let (other, cause) = if optimizer.parameters != model.parameters {
        (model, "are not of the same run")
    } else if optimizer.steps != scheduler.steps {
        (scheduler, "have not taken the same steps")
    } else {
        return Ok(());
    };
    bail!(
        "{} and {} {cause}",
        optimizer.path.display(),
        other.path.display()
    )
}

/// Adam's second moment is zero only where no gradient has come, and there the first is zero too.
/// Sorted by name, the tensors are each parameter's first moment and then its second.
fn has_lost_moments(tensors: &[Tensor]) -> Result<bool> {
    /// The square of a gradient this large is far from underflow.
    const NOTICEABLE: f32 = 1e-12;
    let values = |tensor: &Tensor| -> Result<Vec<f32>> {
        let bytes = tensor.to_bytes()?;
        Ok(bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(f32::from_le_bytes)
            .collect())
    };
    for [first, second] in tensors.as_chunks().0 {
        let (first, second) = (values(first)?, values(second)?);
        let disagree = |(first, second): (&f32, &f32)| *second == 0.0 && first.abs() > NOTICEABLE;
        if second.iter().all(|&moment| moment == 0.0) || first.iter().zip(&second).any(disagree) {
            return Ok(true);
        }
    }
    Ok(false)
}
