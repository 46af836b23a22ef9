//! The checks that make unchecked launches sound.

use cubecl::ir::ElemType;
use cubecl::std::tensor::TensorHandle;

use super::error::KernelError;
use super::launcher::accumulator;

pub(crate) fn wrong_shape(
    argument: &'static str,
    found: &[usize],
    expected: String,
) -> KernelError {
    KernelError::Shape {
        argument,
        found: found.to_vec(),
        expected,
    }
}

pub(crate) fn wrong_type(argument: &'static str, found: ElemType, expected: &str) -> KernelError {
    KernelError::Type {
        argument,
        found,
        expected: expected.to_owned(),
    }
}

pub(crate) fn float(argument: &'static str, tensor: &TensorHandle) -> Result<(), KernelError> {
    match tensor.dtype {
        ElemType::Float(_) => Ok(()),
        other => Err(wrong_type(argument, other, "a float")),
    }
}

pub(crate) fn shape(
    argument: &'static str,
    tensor: &TensorHandle,
    expected: &[usize],
) -> Result<(), KernelError> {
    if tensor.shape()[..] == *expected {
        Ok(())
    } else {
        Err(wrong_shape(
            argument,
            tensor.shape(),
            format!("{expected:?}"),
        ))
    }
}

pub(crate) fn dtype(
    argument: &'static str,
    tensor: &TensorHandle,
    expected: ElemType,
) -> Result<(), KernelError> {
    if tensor.dtype == expected {
        Ok(())
    } else {
        Err(wrong_type(argument, tensor.dtype, &expected.to_string()))
    }
}

/// Checks that a parameter has the type of the `activations`, or the type that they are computed in.
pub(crate) fn parameter(
    argument: &'static str,
    tensor: &TensorHandle,
    activations: ElemType,
) -> Result<(), KernelError> {
    if tensor.dtype == accumulator(activations) {
        Ok(())
    } else {
        dtype(argument, tensor, activations)
    }
}

/// Checks that `tensor` has the shape and type of `model`.
pub(crate) fn like(
    argument: &'static str,
    tensor: &TensorHandle,
    model: &TensorHandle,
) -> Result<(), KernelError> {
    dtype(argument, tensor, model.dtype)?;
    shape(argument, tensor, model.shape())
}

/// Checks that `index` is an integer type that holds `largest`.
pub(crate) fn index_type(index: ElemType, largest: usize) -> Result<(), KernelError> {
    let value_bits = match index {
        ElemType::Int(_) => index.size() * 8 - 1,
        ElemType::UInt(_) => index.size() * 8,
        other => return Err(wrong_type("indices", other, "an integer")),
    };
    if largest as u128 >> value_bits == 0 {
        Ok(())
    } else {
        let expected = format!("a type that holds {largest}");
        Err(wrong_type("indices", index, &expected))
    }
}

/// The number of elements in `shape`, if it can be counted.
pub(crate) fn elements(shape: &[usize]) -> Result<usize, KernelError> {
    shape
        .iter()
        .try_fold(1usize, |count, &size| count.checked_mul(size))
        .filter(|&count| count <= isize::MAX as usize / 8)
        .ok_or_else(|| KernelError::Argument(format!("a result of shape {shape:?} is too large")))
}
