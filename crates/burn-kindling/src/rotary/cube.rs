use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::rotary::{self as kernels, Frequencies, Positions, Rotation};

use super::backend::{Places, RotaryOps, Spectrum};
use crate::backend::cube::{LaunchContext, handle};

impl RotaryOps for CubeBackend {
    fn rotary(
        x: FloatTensor<Self>,
        places: Places<Self>,
        spectrum: Spectrum<Self>,
        rotation: Rotation,
    ) -> FloatTensor<Self> {
        let positions = match places {
            Places::Segments(bounds) => Positions::Segments(bounds.segments()),
            Places::Given(positions) => Positions::Given(handle(positions)),
        };
        let frequencies = match spectrum {
            Spectrum::Base(base) => Frequencies::Base(base),
            Spectrum::Table(table) => Frequencies::Table(handle(table)),
        };
        LaunchContext::of("rotary", &x)
            .run(|on| kernels::rotate(on, handle(x), &positions, &frequencies, rotation))
    }
}
