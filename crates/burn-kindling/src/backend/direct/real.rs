//! The two types that loops compute in.

use std::fmt::Debug;
use std::iter::Sum;

use burn::backend::flex::FlexTensor;
use burn::tensor::{DType, Shape, TensorData};
use num_traits::{Float, NumAssign};

/// f32 or f64.
pub(crate) trait Real: Float + NumAssign + Sum + Debug + Send + Sync + 'static {
    const DTYPE: DType;

    /// Rounds `value` to this type.
    fn of(value: f64) -> Self;

    /// This number as an f64, in which a long sum loses nothing that matters.
    fn wide(self) -> f64;

    /// The elements of `tensor`, if it is row-major and of this type.
    fn elements(tensor: &FlexTensor) -> Option<&[Self]>;

    fn tensor(elements: Vec<Self>, shape: Shape) -> FlexTensor;
}

macro_rules! real {
    ($type:ty, $dtype:expr) => {
        impl Real for $type {
            const DTYPE: DType = $dtype;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self as f64
            }

            fn elements(tensor: &FlexTensor) -> Option<&[Self]> {
                tensor.as_slice()
            }

            fn tensor(elements: Vec<Self>, shape: Shape) -> FlexTensor {
                FlexTensor::from_data(TensorData::new(elements, shape))
            }
        }
    };
}

real!(f32, DType::F32);
real!(f64, DType::F64);

/// `sigmoid(x)` and `1 - sigmoid(x)`, each to full relative precision.
#[inline]
pub(crate) fn sigmoids<R: Real>(x: R) -> (R, R) {
    let odds = (-x.abs()).exp();
    let larger = (R::one() + odds).recip();
    match x < R::zero() {
        true => (odds * larger, larger),
        false => (larger, odds * larger),
    }
}
