//! The one ordering behind every max and min: NaN wins, and the holder keeps a tie.

use cubecl::prelude::*;

/// Whether `challenger` displaces `holder` as the maximum.
#[cube]
pub(crate) fn exceeds<A: Float>(challenger: A, holder: A) -> bool {
    (challenger > holder) | (is_nan::<A>(challenger) & !is_nan::<A>(holder))
}

#[cube]
pub(crate) fn is_nan<A: Float>(value: A) -> bool {
    bool::cast_from(value.is_nan())
}
