use ::burn::tensor::Tensor;
use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, Dispatch, ExtensionType, backend_extension};
use kindling_kernels::rotary::{Frequencies, Rotation};

use crate::backend::autodiff::Node;
use crate::backend::bounds::Bounds;
use crate::backend::burn;

/// Where each row's position comes from.
#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Places<B: Backend> {
    Segments(#[extension_type] Bounds<B>),
    Given(IntTensor<B>),
}

/// [`Frequencies`] as an argument of a backend's op.
#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Spectrum<B: Backend> {
    Base(f64),
    Table(FloatTensor<B>),
}

impl From<Frequencies<Tensor<1>>> for Spectrum<Dispatch> {
    fn from(frequencies: Frequencies<Tensor<1>>) -> Self {
        match frequencies {
            Frequencies::Base(base) => Self::Base(base),
            Frequencies::Table(table) => Self::Table(table.into_dispatch()),
        }
    }
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait RotaryOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn rotary(
        x: FloatTensor<Self>,
        #[extension_type] places: Places<Self>,
        #[extension_type] spectrum: Spectrum<Self>,
        rotation: Rotation,
    ) -> FloatTensor<Self>;
}

impl<B: RotaryOps, C: CheckpointStrategy> RotaryOps for Autodiff<B, C> {
    fn rotary(
        x: FloatTensor<Self>,
        places: Places<Self>,
        spectrum: Spectrum<Self>,
        rotation: Rotation,
    ) -> FloatTensor<Self> {
        let places = match places {
            Places::Segments(bounds) => Places::<B>::Segments(bounds.inner()),
            Places::Given(positions) => Places::Given(positions),
        };
        let spectrum = match spectrum {
            Spectrum::Base(base) => Spectrum::<B>::Base(base),
            Spectrum::Table(table) => Spectrum::Table(table.into_primitive()),
        };
        let rotate = move |x, inverse| {
            B::rotary(
                x,
                places.clone(),
                spectrum.clone(),
                Rotation {
                    inverse,
                    ..rotation
                },
            )
        };
        let rotate_back = rotate.clone();
        Node::<B, C, 1>::new([x]).recomputable(
            move |[x]| rotate(x, rotation.inverse),
            move |pass| [Some(rotate_back(pass.grad, !rotation.inverse))],
        )
    }
}
