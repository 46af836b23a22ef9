//! Ids from integers that the host has not checked.

use cubecl::prelude::*;

use super::lookups::LIMIT;
use crate::launch::{KernelError, Launcher, Output, Strided, Target, TensorHandle, check};
use crate::primitives::integers::clamped;

/// The elements of `ids` as a vector of `i32`, each held within `0..limit`.
pub fn clamp_ids(
    launcher: &Launcher,
    ids: &TensorHandle,
    limit: usize,
) -> Result<TensorHandle, KernelError> {
    if !matches!(ids.dtype, ElemType::Int(_) | ElemType::UInt(_)) {
        return Err(check::wrong_type("ids", ids.dtype, "an integer"));
    }
    if !(1..=LIMIT).contains(&limit) {
        let message = format!("`limit` must be from 1 to {LIMIT}, not {limit}");
        return Err(KernelError::Argument(message));
    }
    let count = ids.shape().num_elements();
    let out = Output::row_major(launcher, &[count], i32::elem_type_native(), 1);
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [ids])?;
        // SAFETY: `Strided` and `Target` keep every access within their tensors.
        unsafe {
            hold_within::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                Strided::row_major(ids, 1),
                out.arg(),
                limit as u32 - 1,
                ids.dtype,
            );
        }
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn hold_within<K: Int>(
    ids: &Strided<K, Const<1>>,
    out: &mut Target<i32, Const<1>>,
    largest: u32,
    #[define(K)] _dtype: ElemType,
) {
    let index = out.share(0usize, 1usize);
    let id = clamped::<K>(ids.element(index), largest);
    out.write(index, Vector::new(id as i32));
}
