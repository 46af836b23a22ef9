//! Which instructions a device has for multiplying tiles.

use cubecl::ir::features::MmaConfig;
use cubecl::ir::{ElemType, FloatKind};

use super::device::ptx_architecture;
use super::launcher::Launcher;
use super::tile_kind::{MatmulPrecision, TileKind};

/// The units and the shared memory that the NVIDIA kinds need, and that every such card has.
const NVIDIA_UNITS: usize = 512;
const NVIDIA_SHARED_BYTES: usize = 96 << 10;

impl Launcher<'_> {
    /// Multiplies f32 matrices with `precision`.
    pub fn with_matmul_precision(mut self, precision: MatmulPrecision) -> Self {
        self.precision = precision;
        self
    }

    /// Whether a product's tiles may depend on its row count, which then must seldom change.
    #[doc(hidden)]
    pub fn with_fixed_rows(mut self, are_fixed: bool) -> Self {
        self.has_fixed_rows = are_fixed;
        self
    }

    /// Multiplies tiles with `kind`, or where the device lacks that, with the next slower kind.
    #[doc(hidden)]
    pub fn with_tiles_up_to(mut self, kind: TileKind) -> Self {
        self.fastest_tiles = kind;
        self
    }

    /// Avoids two short cuts that NVIDIA's sanitizers cannot follow. `racecheck` does not let one
    /// unit arrive at a barrier for its whole warp, and `initcheck` does not see a bulk store.
    #[doc(hidden)]
    pub fn with_traceable_tiles(mut self) -> Self {
        self.has_traceable_tiles = true;
        self
    }

    /// The kind that multiplies tiles of `dtype`.
    #[doc(hidden)]
    pub fn tile_kind(&self, dtype: ElemType) -> TileKind {
        let is_half = matches!(dtype, ElemType::Float(FloatKind::F16 | FloatKind::BF16));
        let is_tf32 = dtype == FloatKind::F32.into() && self.precision == MatmulPrecision::Tf32;
        let nvidia = self.nvidia_architecture().filter(|_| is_half || is_tf32);
        let offered = |kind: &TileKind| match kind {
            // Later architectures do not have `wgmma`.
            TileKind::Wgmma => nvidia == Some(90),
            TileKind::Mma => nvidia >= Some(80),
            TileKind::Cooperative => self.cooperative_side(dtype).is_some(),
            TileKind::Plain => true,
        };
        [TileKind::Wgmma, TileKind::Mma, TileKind::Cooperative]
            .into_iter()
            .filter(|kind| *kind <= self.fastest_tiles)
            .find(offered)
            .unwrap_or(TileKind::Plain)
    }

    /// Whether `setmaxnreg` takes effect, as it does under LLVM. Only NVRTC reports bulk copies.
    pub(crate) fn moves_registers(&self) -> bool {
        self.client().features().tma.is_empty()
    }

    /// The side of the square cooperative matrices that multiply `dtype` into f32, if there are any.
    pub(crate) fn cooperative_side(&self, dtype: ElemType) -> Option<usize> {
        self.plane().filter(|plane| (8..=64).contains(plane))?;
        let offered = &self.client().features().matmul.cmma;
        let side = [16, 8].into_iter().find(|&side| {
            offered.contains(&MmaConfig {
                a_type: dtype,
                b_type: dtype,
                cd_type: FloatKind::F32.into(),
                m: side,
                n: side,
                k: side,
            })
        });
        side.map(|side| side as usize)
    }

    /// The compute capability, if the NVIDIA kinds can run here.
    fn nvidia_architecture(&self) -> Option<u32> {
        let has_room = self.units_up_to(NVIDIA_UNITS) == NVIDIA_UNITS
            && self.shared_bytes() >= NVIDIA_SHARED_BYTES;
        ptx_architecture(self.client().properties()).filter(|_| has_room)
    }
}
