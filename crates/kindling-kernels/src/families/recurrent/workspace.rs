//! Several tensors in one buffer.
//!
//! These ops have more tensors than WebGPU lets a kernel bind. So all that their kernels pass to
//! each other lies in one *workspace*. On a device that binds few buffers, the small inputs are
//! copied into it too. Kernels read an [`Operand`] in the same way wherever it lies.

use cubecl::prelude::*;
use cubecl::zspace::Shape;

use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Order, Output, TensorHandle, buffer, scratch,
};
use crate::primitives::copy::copy_or_clear;

/// Where a row-major tensor lies in a workspace.
#[derive(Clone)]
pub(super) struct Part {
    pub offset: usize,
    shape: Vec<usize>,
}

/// A workspace whose parts are being laid out.
pub(super) struct WorkspaceBuilder<'a> {
    launcher: &'a Launcher<'a>,
    dtype: ElemType,
    len: usize,
    copies_inputs: bool,
    copies: Vec<(&'a TensorHandle, Part)>,
}

impl<'a> WorkspaceBuilder<'a> {
    /// For kernels that bind at most `bindings` buffers if every input has its own.
    pub fn new(launcher: &'a Launcher<'a>, dtype: ElemType, bindings: usize) -> Self {
        Self {
            launcher,
            dtype,
            len: 0,
            copies_inputs: bindings > launcher.bindings(),
            copies: Vec::new(),
        }
    }

    /// Each part starts where a buffer may, so that it can also be bound by itself.
    pub fn reserve(&mut self, shape: &[usize]) -> Part {
        let alignment = self.launcher.client().properties().memory.alignment as usize;
        let offset = self
            .len
            .next_multiple_of(alignment.div_ceil(self.dtype.size()));
        self.len = offset + shape.iter().product::<usize>();
        let shape = shape.to_vec();
        Part { offset, shape }
    }

    /// Decides where kernels will find `input`.
    pub fn place(&mut self, input: &'a TensorHandle) -> Placed<'a> {
        if !self.copies_inputs {
            return Placed::Own(input);
        }
        let part = self.reserve(input.shape());
        self.copies.push((input, part.clone()));
        Placed::Copied(part, self.dtype)
    }

    pub fn allocate(self) -> Result<Workspace, KernelError> {
        let whole = scratch(self.launcher, &[self.len.max(1)], self.dtype);
        let workspace = Workspace { whole };
        for (input, part) in &self.copies {
            let (order, out) = (
                Order::logical(part.shape.len()),
                Output::over(workspace.part(part)),
            );
            copy_or_clear(self.launcher, Some(input), &order, &out)?;
        }
        Ok(workspace)
    }
}

pub(super) struct Workspace {
    pub whole: TensorHandle,
}

impl Workspace {
    /// `part` as a tensor of its own, which keeps the whole buffer alive.
    pub fn part(&self, part: &Part) -> TensorHandle {
        let (dtype, len) = (self.whole.dtype, part.shape.iter().product::<usize>());
        let spare = [part.offset, self.whole.shape()[0] - part.offset - len];
        let [before, after] = spare.map(|elements| (elements * dtype.size()) as u64);
        let handle = self
            .whole
            .handle
            .clone()
            .offset_start(before)
            .offset_end(after);
        let strides = Order::logical(part.shape.len()).dense_strides(&part.shape);
        TensorHandle::new(handle, Shape::from(&part.shape[..]), strides, dtype)
    }
}

/// An input of up to four dims, and where kernels find it.
pub(super) enum Placed<'a> {
    Own(&'a TensorHandle),
    /// In the workspace, which must be the first buffer that the kernel binds.
    Copied(Part, ElemType),
}

impl Placed<'_> {
    pub fn dtype(&self) -> ElemType {
        match self {
            Self::Own(tensor) => tensor.dtype,
            Self::Copied(_, dtype) => *dtype,
        }
    }

    pub fn arg<E: Scalar>(&self) -> OperandLaunch<E> {
        let (elements, offset, strides) = match self {
            Self::Own(tensor) => (buffer(tensor), 0, tensor.strides().clone()),
            Self::Copied(Part { offset, shape }, _) => {
                let end = offset + shape.iter().product::<usize>();
                let strides = Order::logical(shape.len()).dense_strides(shape);
                (BufferArg::alias(0, end), *offset, strides)
            }
        };
        let mut each = SequenceArg::new();
        strides.iter().for_each(|&stride| each.push(stride));
        OperandLaunch::new(elements, offset, each)
    }
}

/// A [`Placed`] input on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Operand<E: Scalar> {
    elements: Box<[E]>,
    offset: usize,
    strides: Sequence<usize>,
}

#[cube]
impl<E: Scalar> Operand<E> {
    pub fn of_vector(&self, index: usize) -> E {
        self.elements[self.offset + index * self.strides[0]]
    }

    pub fn of_matrix(&self, row: usize, column: usize) -> E {
        self.elements[self.offset + row * self.strides[0] + column * self.strides[1]]
    }

    pub fn of_states(&self, segment: usize, row: usize, column: usize) -> E {
        let within = row * self.strides[1] + column * self.strides[2];
        self.elements[self.offset + segment * self.strides[0] + within]
    }

    pub fn of_heads(&self, segment: usize, head: usize, row: usize, column: usize) -> E {
        let state = segment * self.strides[0] + head * self.strides[1];
        self.elements[self.offset + state + row * self.strides[2] + column * self.strides[3]]
    }
}

/// An element of a vector that may be absent, and is then zeros.
#[cube]
pub(super) fn entry_or_zero<E: Numeric>(vector: &Optional<Operand<E>>, index: usize) -> E {
    #[comptime]
    match vector {
        Optional::Some(vector) => vector.of_vector(index),
        Optional::None => E::from_int(0),
    }
}

/// As [`entry_or_zero`], for the states of all segments.
#[cube]
pub(super) fn state_or_zero<E: Numeric>(
    states: &Optional<Operand<E>>,
    segment: usize,
    row: usize,
    column: usize,
) -> E {
    #[comptime]
    match states {
        Optional::Some(states) => states.of_states(segment, row, column),
        Optional::None => E::from_int(0),
    }
}
