//! Writing new contents into a tensor's own buffer, which is where a captured step reads them.

use burn::tensor::{Tensor, TensorData, kind::Basic};

/// Replaces the elements of `tensor` with `data`, of the same shape and type. The tensor must be
/// row-major with no padding, and not on an autodiff device.
///
/// On a CubeCL device this changes every tensor that shares the buffer, after the ops that have
/// been called so far. Other backends capture nothing, so there `tensor` just becomes a new one.
pub(crate) fn overwrite<const D: usize, K: Basic>(tensor: &mut Tensor<D, K>, data: TensorData) {
    let (device, dtype) = (tensor.device(), tensor.dtype());
    assert!(*data.shape() == tensor.shape() && data.dtype() == dtype);
    if data.num_elements() == 0 {
        return;
    }
    #[cfg(feature = "_cube")]
    if crate::is_accelerated(&device) {
        // This makes Fusion launch any ops that are to read the old contents. Do not flush as well:
        // on CUDA that waits for all work up to the flush before, and so for the whole last step.
        let stored = cube::resolve(tensor.clone());
        assert!(
            stored.is_contiguous(),
            "only a dense buffer can be refilled"
        );
        return stored.client.write(&stored.handle, data.into_bytes());
    }
    *tensor = Tensor::from_data(data, (&device, dtype));
}

#[cfg(feature = "_cube")]
mod cube {
    use burn::backend::tensor::{BoolTensor, FloatTensor, IntTensor};
    use burn::backend::{Backend, Cube};
    use burn::tensor::{Bool, Int, Tensor, kind::Basic};
    use burn_cubecl::{CubeBackend, tensor::CubeTensor};
    use burn_fusion::{Fusion, FusionBackend};

    /// The tensor as CubeCL holds it.
    pub fn resolve<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> CubeTensor {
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
}
