//! What the carry leaves behind for the kernels that take all chunks at once.

use cubecl::zspace::Shape;

use super::ChunkedSizes;
use super::chunks::Form;
use crate::launch::{Launcher, TensorHandle, scratch};

/// The state that enters each chunk, and each row's residual. Against time, they are the gradients
/// of the state after each chunk, and of what each row writes.
///
/// Both are rows of one matrix, so that the carry binds them once. They have the rows' type.
pub(super) struct Trail {
    pub matrix: TensorHandle,
    /// Where the residuals start, as `[heads, rows]` rows.
    pub first_residual: usize,
    sizes: ChunkedSizes,
    states: usize,
}

impl Trail {
    pub fn new(launcher: &Launcher, sizes: ChunkedSizes, form: Form, has_residuals: bool) -> Self {
        let (states, dtype) = (sizes.states(form), form.tiles.dtype);
        // The residuals are also bound by themselves, so they start where a buffer may.
        let alignment = launcher.client().properties().memory.alignment as usize;
        let first_residual = (states * sizes.key_dim).next_multiple_of(alignment);
        let residuals = if has_residuals {
            sizes.heads * sizes.rows
        } else {
            0
        };
        let matrix = scratch(
            launcher,
            &[first_residual + residuals, sizes.value_dim],
            dtype,
        );
        Self {
            matrix,
            first_residual,
            sizes,
            states,
        }
    }

    /// As `[slots * heads, key dim, value dim]`.
    pub fn states(&self) -> TensorHandle {
        let ChunkedSizes {
            key_dim, value_dim, ..
        } = self.sizes;
        self.view(
            0,
            [self.states, key_dim, value_dim],
            [key_dim * value_dim, value_dim, 1],
        )
    }

    /// In the values' shape.
    pub fn residuals(&self) -> TensorHandle {
        let ChunkedSizes {
            rows,
            heads,
            value_dim,
            ..
        } = self.sizes;
        self.view(
            self.first_residual,
            [rows, heads, value_dim],
            [value_dim, rows * value_dim, 1],
        )
    }

    fn view(&self, first_row: usize, shape: [usize; 3], strides: [usize; 3]) -> TensorHandle {
        let dtype = self.matrix.dtype;
        let before = first_row * self.sizes.value_dim * dtype.size();
        let handle = self.matrix.handle.clone().offset_start(before as u64);
        TensorHandle::new(handle, Shape::new(shape), strides.to_vec(), dtype)
    }
}
