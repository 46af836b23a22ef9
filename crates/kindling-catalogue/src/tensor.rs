//! Tensors whose rank and kind are known only at run time, so that each driver is compiled once.

use burn::backend::{DispatchTensor, TensorMetadata};
use burn::tensor::{Bool, DType, Device, Gradients, Int, Tensor, TensorData, kind::Basic};

use crate::Array;

/// Evaluates `$body` with the constant `$D` set to `$rank`.
#[macro_export]
macro_rules! with_rank {
    ($rank:expr, $D:ident => $body:expr) => {
        $crate::with_rank!($rank, $D in [1, 2, 3, 4, 5] => $body)
    };
    ($rank:expr, $D:ident in [$($each:literal),+] => $body:expr) => {
        match $rank {
            $($each => {
                const $D: usize = $each;
                $body
            })+
            rank => panic!("the catalogue takes ranks {:?} here, not {rank}", [$($each),+]),
        }
    };
}

/// Applies `$body` to a float [`AnyTensor`] as a `Tensor` of its own rank.
#[macro_export]
macro_rules! each_rank {
    ($tensor:expr, |$x:ident| $body:expr) => {{
        let tensor: $crate::AnyTensor = $tensor;
        $crate::with_rank!(tensor.rank(), D => {
            let $x = tensor.float::<D>();
            $crate::AnyTensor::from($body)
        })
    }};
}

/// A `Tensor` of any rank and kind.
#[derive(Clone, Debug)]
pub struct AnyTensor(DispatchTensor);

impl<const D: usize, K: Basic> From<Tensor<D, K>> for AnyTensor {
    fn from(tensor: Tensor<D, K>) -> Self {
        Self(tensor.into_dispatch())
    }
}

impl AnyTensor {
    /// The tensor as what it is. Panics if it has another rank or kind.
    pub fn typed<const D: usize, K: Basic>(self) -> Tensor<D, K> {
        assert_eq!(self.rank(), D, "the rank of {:?}", self.shape());
        Tensor::from_dispatch(self.0)
    }

    /// As [`Self::typed`], for floats.
    pub fn float<const D: usize>(self) -> Tensor<D> {
        self.typed()
    }

    /// The size of each dim.
    pub fn shape(&self) -> Vec<usize> {
        self.0.shape().to_vec()
    }

    /// The number of dims.
    pub fn rank(&self) -> usize {
        self.0.shape().len()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    /// Uploads `array` as a tensor of the kind that `dtype` has.
    pub fn upload(array: &Array, dtype: DType, device: &Device) -> Self {
        with_rank!(array.shape.len(), D => if dtype.is_float() {
            let tensor: Tensor<D> = upload(array, dtype, device);
            tensor.into()
        } else {
            upload::<D, Int>(array, dtype, device).into()
        })
    }

    /// Reads the tensor back. A mask gives 0 and 1.
    pub fn download(self) -> Array {
        with_rank!(self.rank(), D => match self.dtype() {
            dtype if dtype.is_float() => download(self.float::<D>()),
            dtype if dtype.is_bool() => {
                let (shape, marks) = (self.shape(), self.typed::<D, Bool>().into_data());
                Array::new(&shape, Vec::from_iter(marks.iter::<bool>().map(f64::from)))
            }
            _ => download(self.typed::<D, Int>()),
        })
    }

    /// A float tensor in another float type.
    pub fn cast(self, dtype: DType) -> Self {
        each_rank!(self, |x| x.cast(dtype))
    }

    /// A float tensor in another shape, of any rank.
    pub fn reshape(self, shape: &[usize]) -> Self {
        each_rank!(self, |x| with_rank!(shape.len(), R => {
            Self::from(x.reshape(std::array::from_fn::<_, R, _>(|dim| shape[dim])))
        }))
    }

    /// A new leaf of autodiff that holds this float tensor, in its present layout.
    pub fn tracked(self) -> Self {
        each_rank!(self, |x| x.autodiff().detach().require_grad())
    }

    /// This leaf's gradient, if it has one.
    pub fn grad(&self, grads: &Gradients) -> Option<Self> {
        with_rank!(self.rank(), D => self.clone().float::<D>().grad(grads).map(Self::from))
    }
}

/// Uploads `array` as a tensor of type `dtype`.
pub fn upload<const D: usize, K: Basic>(
    array: &Array,
    dtype: DType,
    device: &Device,
) -> Tensor<D, K> {
    let data = TensorData::new(array.data.clone(), array.shape.clone());
    Tensor::from_data(data.convert_dtype(dtype), (device, dtype))
}

/// Reads a tensor of numbers back.
pub fn download<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Array {
    let shape = tensor.dims();
    Array::new(&shape, tensor.into_data().iter::<f64>().collect::<Vec<_>>())
}

/// Runs the backward pass, with `incoming` as the gradients of the first `outputs`.
pub fn backward(outputs: &[AnyTensor], incoming: &[AnyTensor]) -> Gradients {
    let weighted = |(output, grad): (&AnyTensor, &AnyTensor)| {
        each_rank!(output.clone(), |output| output * grad.clone().float())
    };
    let mut products: Vec<_> = outputs.iter().zip(incoming).map(weighted).collect();
    // Burn starts from ones of any shape, which spares a lone output the tuning of a stock `sum`.
    let root = if products.len() == 1 {
        products.remove(0)
    } else {
        let sums = products.into_iter().map(|x| each_rank!(x, |x| x.sum()));
        // The outputs' types may differ.
        let total = sums
            .map(|sum| sum.float::<1>().cast(DType::F32))
            .reduce(|a, b| a + b);
        total.expect("some output has a gradient").into()
    };
    with_rank!(root.rank(), D => root.float::<D>().backward())
}
