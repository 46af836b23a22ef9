//! The ways of multiplying tiles.

/// An implementation of the tile interface. They stand in order of speed.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TileKind {
    /// Ordinary arithmetic, which every runtime has.
    Plain,
    /// CubeCL's cooperative matrices.
    Cooperative,
    /// NVIDIA's `mma` and asynchronous copies, from Ampere on.
    Mma,
    /// Hopper's `wgmma` and its tensor memory accelerator (TMA).
    Wgmma,
}

impl TileKind {
    pub(crate) fn is_nvidia(self) -> bool {
        self >= Self::Mma
    }
}

/// How matrix products treat f32 factors. Sums are kept in f32 either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatmulPrecision {
    /// On NVIDIA's tensor cores, each factor is first rounded to TF32, which keeps 11 bits of the
    /// 24. Elsewhere this is the same as [`Self::Exact`].
    #[default]
    Tf32,
    /// Factors keep all their bits, so tensor cores go unused.
    Exact,
}
