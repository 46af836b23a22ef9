//! The variants of a kernel that tests force.

use burn::tensor::DType;
use kindling_kernels::TileKind;

/// A type, a layout for every input, and an override of the launcher.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variant(pub DType, pub Layout, pub Force);

impl Variant {
    pub(crate) const DENSE: Self = Self(DType::F32, Layout::Dense, Force::Nothing);
    pub(crate) const LEAST: Self = Self(DType::F32, Layout::Dense, Force::LeastLimits);
    pub(crate) const PADDED: Self = Self(DType::F32, Layout::Padded, Force::Nothing);
}

/// A layout in memory that is built by hand, since only some runtimes produce it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Row-major.
    Dense,
    /// Rows padded as CUDA pads them.
    Padded,
    /// The dims in reverse order in memory.
    Transposed,
    /// Every other element, of rows with an odd pitch.
    Gapped,
    /// Dense, but every row is the first: the first dim has stride 0.
    RepeatedRows,
    /// The last dim has stride 0.
    RepeatedColumns,
}

impl Layout {
    /// The strides of a tensor of `shape`.
    pub fn strides(self, shape: &[usize]) -> Vec<usize> {
        let last = shape.len() - 1;
        let mut dims: Vec<usize> = (0..=last).rev().collect();
        if self == Self::Transposed {
            dims.reverse();
        }
        let mut strides = vec![0; shape.len()];
        let mut step = if self == Self::Gapped { 2 } else { 1 };
        for dim in dims {
            if (self, dim) == (Self::RepeatedRows, 0)
                || (self, dim) == (Self::RepeatedColumns, last)
            {
                continue;
            }
            strides[dim] = step;
            step *= shape[dim];
            match self {
                Self::Padded if dim == last => step = (step + 1).next_multiple_of(16),
                Self::Gapped => step += 1,
                _ => {}
            }
        }
        strides
    }
}

/// An override of what the launcher would choose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Force {
    /// No override.
    Nothing,
    /// Vectors of one element.
    Scalars,
    /// Cubes of at most 32 units.
    SmallCubes,
    /// Cubes of two units, as on the CPU runtime, which has a unit for each core.
    TinyCubes,
    /// Shuffles where the device does not advertise them, and shared memory where it does.
    OtherCollectives,
    /// A GPU's cubes with no shuffles, as where the size of a plane varies.
    VaryingPlanes,
    /// Indices of 64 bits.
    WideAddresses,
    /// This implementation of the tile interface.
    Tiles(TileKind),
    /// Tiles that depend on the row count, as in a captured step.
    FixedRows,
    /// WebGPU's default limits on buffers, shared memory and cube size.
    LeastLimits,
}
