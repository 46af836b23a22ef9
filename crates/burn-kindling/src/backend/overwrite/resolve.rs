//! From a tensor of any kind to its buffer.

use burn::backend::tensor::{BoolTensor, FloatTensor, IntTensor};
use burn::backend::{Backend, Cube};
use burn::tensor::{Bool, Int, Tensor, kind::Basic};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use burn_fusion::{Fusion, FusionBackend};

/// The tensor as CubeCL holds it.
pub(super) fn resolve<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> CubeTensor {
    let (dtype, tensor) = (tensor.dtype(), tensor.into_dispatch());
    let resolved = if dtype.is_float() {
        let floats = Tensor::<D>::from_dispatch(tensor);
        floats.try_into_primitive::<Cube>().map(Cube::floats)
    } else if dtype.is_bool() {
        let bools = Tensor::<D, Bool>::from_dispatch(tensor);
        bools.try_into_primitive::<Cube>().map(Cube::bools)
    } else {
        let ints = Tensor::<D, Int>::from_dispatch(tensor);
        ints.try_into_primitive::<Cube>().map(Cube::ints)
    };
    resolved.expect("the tensor is on a CubeCL device, without autodiff")
}

/// `Cube` is one of two backends, as the application's features decide.
trait Resolve: Backend {
    fn floats(tensor: FloatTensor<Self>) -> CubeTensor;
    fn ints(tensor: IntTensor<Self>) -> CubeTensor;
    fn bools(tensor: BoolTensor<Self>) -> CubeTensor;
}

impl Resolve for CubeBackend {
    fn floats(tensor: CubeTensor) -> CubeTensor {
        tensor
    }

    fn ints(tensor: CubeTensor) -> CubeTensor {
        tensor
    }

    fn bools(tensor: CubeTensor) -> CubeTensor {
        tensor
    }
}

impl<B: FusionBackend + Resolve> Resolve for Fusion<B> {
    fn floats(tensor: FloatTensor<Self>) -> CubeTensor {
        B::floats(tensor.client.clone().resolve_tensor_float::<B>(tensor))
    }

    fn ints(tensor: IntTensor<Self>) -> CubeTensor {
        B::ints(tensor.client.clone().resolve_tensor_int::<B>(tensor))
    }

    fn bools(tensor: BoolTensor<Self>) -> CubeTensor {
        B::bools(tensor.client.clone().resolve_tensor_bool::<B>(tensor))
    }
}
