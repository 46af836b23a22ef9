//! Flex's matmul, for loops that multiply blocks of their data.

use std::marker::PhantomData;

use burn::backend::flex::FlexTensor;
use burn::backend::ops::FloatTensorOps;
use burn::backend::{Flex, Shape, TensorMetadata};

use super::Real;

/// A matrix that has at least one element.
pub(crate) struct Matrix<R>(FlexTensor, PhantomData<R>);

impl<R: Real> Matrix<R> {
    /// From its elements in row-major order.
    pub fn new(elements: Vec<R>, shape: [usize; 2]) -> Self {
        Self(R::tensor(elements, Shape::new(shape)), PhantomData)
    }

    pub fn shape(&self) -> [usize; 2] {
        self.0.shape().dims()
    }

    /// A view, which can only be multiplied.
    pub fn transposed(&self) -> Self {
        Self(self.0.transpose(0, 1), PhantomData)
    }

    pub fn times(&self, right: &Self) -> Self {
        let product = Flex::float_matmul(self.0.clone(), right.0.clone());
        Self(product, PhantomData)
    }

    /// In row-major order.
    pub fn elements(&self) -> &[R] {
        R::elements(&self.0).expect("it is not transposed")
    }
}
