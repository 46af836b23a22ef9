//! The layout of a tile in shared memory.

use cubecl::prelude::*;

use super::policy::BANKS;

/// Where `slot` is kept, so that units which each take consecutive slots use different banks.
#[cube]
pub(super) fn padded(slot: usize) -> usize {
    slot + slot / BANKS
}
