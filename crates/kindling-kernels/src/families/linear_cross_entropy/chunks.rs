//! The pass over the chunks of rows.

use std::ops::Range;

use super::LossInputs;
use super::policy::CHUNK_GRANULE;
use crate::launch::{KernelError, Launcher, Order, Output, TensorHandle, accumulator};
use crate::primitives::cross_entropy::{logits_grad, new_stats, row_stats};
use crate::primitives::matmul::{Contraction, Projection, prepare_right};
use crate::primitives::tile::Write;

/// What a pass leaves.
pub(super) struct Chunks {
    pub stats: TensorHandle,
    /// The weight's is in the type of sums, since every chunk adds to it.
    pub grads: [Option<TensorHandle>; 2],
}

impl Chunks {
    /// The gradients are those of the sum of the rows' losses, each times its `grad` if there is one.
    pub fn run(
        launcher: &Launcher,
        inputs: &LossInputs,
        grad: Option<&TensorHandle>,
        wanted: [bool; 2],
    ) -> Result<Self, KernelError> {
        let sizes @ [rows, _, classes] = inputs.check()?;
        let LossInputs {
            x,
            targets,
            options,
            ..
        } = *inputs;
        let (dtype, multiplies) = (x.dtype, !sizes.contains(&0));
        let new = |shape: &[usize], order: &Order, dtype| {
            let output = Output::new(launcher, shape, order, dtype, 1);
            if !multiplies && !output.is_empty() {
                output.clear(launcher)?;
            }
            Ok::<_, KernelError>(output.finish())
        };
        // An embedding table that serves as the weight gets a gradient in its own layout.
        let [by_rows, as_weight] = [Order::logical(2), Order::of_memory(inputs.weight)];
        let of_x = wanted[0]
            .then(|| new(x.shape(), &by_rows, dtype))
            .transpose()?;
        let of_weight =
            wanted[1].then(|| new(inputs.weight.shape(), &as_weight, accumulator(dtype)));
        let of_weight = of_weight.transpose()?;
        let weight = multiplies
            .then(|| prepare_right(launcher, inputs.weight, dtype))
            .transpose()?;
        let stats = new_stats(launcher, rows, dtype);

        let fitting = inputs.chunk_bytes / (classes.max(1) * dtype.size());
        let size = (fitting / CHUNK_GRANULE).max(1) * CHUNK_GRANULE;
        for first in (0..rows).step_by(size) {
            let chunk = first..rows.min(first + size);
            let logits = new(&[chunk.len(), classes], &by_rows, dtype)?;
            let factors = weight.as_ref().map(|weight| (rows_of(x, &chunk), weight));
            if let Some((x, weight)) = &factors {
                Projection::new(x, weight).write(launcher, &logits, Write::Assign)?;
            }
            row_stats(launcher, &logits, targets, first, &stats, &options)?;
            let Some((x, weight)) = factors.filter(|_| wanted.contains(&true)) else {
                continue;
            };

            let of_logits = logits_grad(
                launcher, logits, targets, first, &stats, None, grad, &options,
            )?;
            if let Some(of_x) = &of_x {
                // A chunk has too few tiles to fill the device, so the sum over its classes is split.
                let (left, right) = (transposed(&of_logits), transposed(weight));
                Contraction::new(&left, &right).write(
                    launcher,
                    &rows_of(of_x, &chunk),
                    Write::Assign,
                )?;
            }
            if let Some(of_weight) = &of_weight {
                let write = if first == 0 {
                    Write::Assign
                } else {
                    Write::Add
                };
                match as_weight.0 == by_rows.0 {
                    true => Contraction::new(&x, &of_logits).write(launcher, of_weight, write),
                    false => Contraction::new(&of_logits, &x).write(
                        launcher,
                        &transposed(of_weight),
                        write,
                    ),
                }?;
            }
        }
        let grads = [of_x, of_weight];
        Ok(Self { stats, grads })
    }
}

/// A view of some `rows` of a matrix.
fn rows_of(matrix: &TensorHandle, rows: &Range<usize>) -> TensorHandle {
    let offset = rows.start * matrix.strides()[0] * matrix.dtype.size();
    let (handle, shape) = (
        matrix.handle.clone().offset_start(offset as u64),
        [rows.len(), matrix.shape()[1]],
    );
    TensorHandle::new(handle, shape, matrix.strides().clone(), matrix.dtype)
}

/// `matrix` may be a batch of one, as a prepared weight is.
fn transposed(matrix: &TensorHandle) -> TensorHandle {
    let swapped = |dims: &[usize]| [dims[dims.len() - 1], dims[dims.len() - 2]];
    let (shape, strides) = (swapped(matrix.shape()), swapped(matrix.strides()));
    TensorHandle::new(matrix.handle.clone(), shape, strides, matrix.dtype)
}
