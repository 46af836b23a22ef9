//! An op as a skilled user would write it in stock Burn.

use burn::tensor::{Bool, DType, Device, Int, Tensor, TensorData};

use crate::{AnyTensor, Function};

/// One way to write an op in stock Burn.
#[derive(Clone)]
pub struct Baseline {
    /// Its name in result files.
    pub name: String,
    /// Takes the inputs that [`Self::arrange`] gives.
    pub function: Function,
    /// Whether its backward pass is worth timing.
    pub trains: bool,
    /// Whether it is a convolution, which takes minutes to tune.
    pub is_convolution: bool,
    /// Whether Burn does its work on the host, where one call can take most of a minute.
    pub is_on_host: bool,
    /// The elements of the largest tensor that it makes, if that can dwarf the op's own.
    pub largest_tensor: usize,
    shapes: Vec<Vec<usize>>,
}

impl Baseline {
    pub(crate) fn new(name: &str, function: Function) -> Self {
        Self {
            name: name.to_owned(),
            function,
            trains: true,
            is_convolution: false,
            is_on_host: false,
            largest_tensor: 0,
            shapes: Vec::new(),
        }
    }

    pub(crate) fn convolution(self) -> Self {
        Self {
            is_convolution: true,
            ..self
        }
    }

    pub(crate) fn storing(self, largest_tensor: usize) -> Self {
        Self {
            largest_tensor,
            ..self
        }
    }

    /// Takes the first inputs in these shapes, in which its user would keep them.
    pub(crate) fn taking(self, shapes: Vec<Vec<usize>>) -> Self {
        Self { shapes, ..self }
    }

    /// Computes in f32, as Burn's atomic adds of halves are 100 to 1,000 times slower, and its scans
    /// and atomics accumulate in the type that they are given.
    pub(crate) fn in_f32(self) -> Self {
        let inner = self.function;
        let function = Function::new(move |inputs| {
            let dtype = inputs[0].dtype();
            let cast = |tensors: Vec<AnyTensor>, dtype| -> Vec<_> {
                let cast = |x: AnyTensor| {
                    if x.dtype().is_float() {
                        x.cast(dtype)
                    } else {
                        x
                    }
                };
                tensors.into_iter().map(cast).collect()
            };
            cast(inner.apply(cast(inputs, DType::F32)), dtype)
        });
        Self { function, ..self }
    }

    /// For a version that gathers, and so adds atomically in its backward pass. Halves are gathered
    /// as they are in inference, and through f32 in training.
    pub(crate) fn gathering(self, dtype: DType) -> Vec<Self> {
        if dtype.size() > 2 {
            return vec![self];
        }
        let name = format!("{}, in f32", self.name);
        vec![
            Self {
                trains: false,
                ..self.clone()
            },
            Self {
                name,
                ..self.in_f32()
            },
        ]
    }

    /// The op's inputs as this version takes them. This is no part of its time.
    pub fn arrange(&self, mut inputs: Vec<AnyTensor>) -> Vec<AnyTensor> {
        for (input, shape) in inputs.iter_mut().zip(&self.shapes) {
            if input.shape() != *shape {
                *input = input.clone().reshape(shape);
            }
        }
        inputs
    }
}

pub(crate) fn indices(values: impl Iterator<Item = usize>, device: &Device) -> Tensor<1, Int> {
    let values: Vec<i32> = values.map(|value| value as i32).collect();
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// Each of `rows` repeated across `width` columns, as `gather` and `scatter` take them. They run in
/// parallel, backward too, which `select` and `select_assign` do not.
pub(crate) fn row_indices(
    rows: impl Iterator<Item = usize>,
    width: usize,
    device: &Device,
) -> Tensor<2, Int> {
    let column = indices(rows, device).unsqueeze_dim::<2>(1);
    let shape = [column.dims()[0], width];
    column.expand(shape)
}

/// Each of `marks` repeated across `width` columns.
pub(crate) fn row_mask(
    marks: impl Iterator<Item = bool>,
    width: usize,
    device: &Device,
) -> Tensor<2, Bool> {
    let column = indices(marks.map(usize::from), device)
        .bool()
        .unsqueeze_dim::<2>(1);
    let shape = [column.dims()[0], width];
    column.expand(shape)
}
