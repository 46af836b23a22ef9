//! How tiles get from a tensor to shared memory, as a kernel is compiled for it.

use super::shared::SharedLayout;

/// How the loading units move a tile themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Way {
    /// By `cp.async`, a vector at a time.
    Async,
    /// Through registers, in which blocks of four vectors are turned.
    Transposing,
    /// Through registers, a vector at a time.
    Vectors,
    /// Through registers, from any strides.
    Elements,
}

/// What menders do to a source's tiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Mending {
    pub clears: bool,
    pub turns: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ReadPlan {
    pub layout: SharedLayout,
    /// Whether the tensor is, which its tile need not be.
    pub column_major: bool,
    pub in_bulk: bool,
    /// Absent where bulk copies move every tile.
    pub way: Option<Way>,
    pub mending: Mending,
}

impl ReadPlan {
    /// The tile as a bulk copy leaves it.
    pub(super) fn landed(self) -> SharedLayout {
        SharedLayout {
            column_major: self.column_major,
            paired: false,
            ..self.layout
        }
    }
}
