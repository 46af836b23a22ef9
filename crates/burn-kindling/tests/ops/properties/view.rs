//! The layouts that an input can come in.

use burn::tensor::{DType, Device, Tensor};
use kindling_catalogue::{AnyTensor, with_rank};
use proptest::prelude::*;

use crate::harness::{Array, NAN, upload};

/// Dims are taken modulo the rank.
#[derive(Clone, Copy, Debug)]
pub enum View {
    Dense,
    /// This dim and the next are swapped in memory.
    Permuted(usize),
    /// Cut from a tensor that is longer along `dim`. The rest is NaN, so a stray read shows.
    Sliced {
        dim: usize,
        spare: usize,
    },
    /// This dim has stride 0.
    Expanded(usize),
}

pub fn views() -> impl Strategy<Value = View> {
    prop_oneof![
        3 => Just(View::Dense),
        2 => (0..4usize).prop_map(View::Permuted),
        2 => (0..4usize, 1..=4usize).prop_map(|(dim, spare)| View::Sliced { dim, spare }),
        1 => (0..4usize).prop_map(View::Expanded),
    ]
}

impl View {
    /// `array`, made constant along a dim that this view expands.
    pub fn fit(self, array: Array) -> Array {
        let Self::Expanded(dim) = self else {
            return array;
        };
        gathered(&array, &array.shape, |at| at[dim % at.len()] = 0)
    }

    /// A tensor of `array`, which must [`fit`](Self::fit), in this layout.
    pub fn upload(self, array: &Array, dtype: DType, device: &Device) -> AnyTensor {
        if !dtype.is_float() {
            return AnyTensor::upload(array, dtype, device);
        }
        with_rank!(array.shape.len(), D => self.tensor::<D>(array, dtype, device).into())
    }

    fn tensor<const D: usize>(self, array: &Array, dtype: DType, device: &Device) -> Tensor<D> {
        let stored = |array: &Array| -> Tensor<D> { upload(array, dtype, device) };
        let shape: [usize; D] = array.shape[..].try_into().expect("the input's rank");
        let resized = |dim: usize, size: usize| {
            let mut shape = shape;
            shape[dim] = size;
            gathered(array, &shape, |_| ())
        };
        match self {
            _ if array.data.is_empty() => stored(array),
            Self::Dense => stored(array),
            Self::Permuted(dim) => {
                let (a, b) = (dim % D, (dim + 1) % D);
                stored(&swapped(array, a, b)).swap_dims(a, b)
            }
            Self::Sliced { dim, spare } => {
                let (dim, size) = (dim % D, shape[dim % D]);
                stored(&resized(dim, size + spare)).narrow(dim, 0, size)
            }
            Self::Expanded(dim) => stored(&resized(dim % D, 1)).expand(shape),
        }
    }
}

pub fn swapped(array: &Array, a: usize, b: usize) -> Array {
    let mut shape = array.shape.clone();
    shape.swap(a, b);
    gathered(array, &shape, |at| at.swap(a, b))
}

/// Each element is that of `array` at the coordinates that `source` leaves, or NaN outside it.
fn gathered(array: &Array, shape: &[usize], source: impl Fn(&mut [usize])) -> Array {
    let grid = Array::full(shape, 0.0);
    Array::from_fn(shape, |i| {
        let mut at = grid.coordinates(i);
        source(&mut at);
        let inside = at.iter().zip(&array.shape).all(|(at, size)| at < size);
        if inside {
            array.data[array.position(&at)]
        } else {
            NAN
        }
    })
}
