//! Optional tensors, which `#[backend_extension]` cannot take or return as `Option`s.

use ::burn::tensor::Tensor;
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Dispatch, ExtensionType};

use super::burn;

#[derive(ExtensionType)]
#[extension_type(fusion)]
pub(crate) enum MaybeFloat<B: Backend> {
    Absent,
    Present(FloatTensor<B>),
}

impl<B: Backend> MaybeFloat<B> {
    pub fn new(tensor: Option<FloatTensor<B>>) -> Self {
        tensor.map_or(Self::Absent, Self::Present)
    }

    pub fn get(self) -> Option<FloatTensor<B>> {
        match self {
            Self::Absent => None,
            Self::Present(tensor) => Some(tensor),
        }
    }
}

impl<const D: usize> From<Option<Tensor<D>>> for MaybeFloat<Dispatch> {
    fn from(tensor: Option<Tensor<D>>) -> Self {
        Self::new(tensor.map(Tensor::into_dispatch))
    }
}

impl MaybeFloatMetadata {
    pub fn present_if(present: bool, spec: TensorSpec) -> Self {
        if present {
            Self::Present(spec)
        } else {
            Self::Absent
        }
    }

    pub fn shape(&self) -> Option<&[usize]> {
        match self {
            Self::Absent => None,
            Self::Present(spec) => Some(&spec.shape),
        }
    }
}
