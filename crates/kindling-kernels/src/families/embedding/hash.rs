//! Ids from hashed keys. Saved tables depend on this hash, so it never changes.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::lookups::LIMIT;
use crate::launch::{KernelError, Launcher, Order, Output, Strided, Target, TensorHandle, check};
use crate::primitives::math::HASH_MULTIPLIERS;

/// A family of hash functions onto the rows of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hashing {
    /// The number of ids that each key gives.
    pub hashes: usize,
    /// Each seed selects different hash functions.
    pub seed: u32,
    /// Every id is below this.
    pub limit: usize,
}

impl Hashing {
    /// Checks that `keys` keys can be hashed so, and gives the number of ids.
    #[doc(hidden)]
    pub fn ids_for(&self, keys: usize) -> Result<usize, KernelError> {
        let Self { hashes, limit, .. } = *self;
        let refuse = |message| Err(KernelError::Argument(message));
        match keys.checked_mul(hashes) {
            _ if hashes == 0 => refuse("`hashes` must be at least 1, not 0".to_owned()),
            _ if !(1..=LIMIT).contains(&limit) => {
                refuse(format!("`limit` must be from 1 to {LIMIT}, not {limit}"))
            }
            Some(count) if count <= LIMIT => Ok(count),
            _ => refuse(format!(
                "{hashes} hashes of {keys} keys are more than the limit of {LIMIT} ids"
            )),
        }
    }
}

/// Hashes integer keys to ids, so that a small table can embed a vocabulary of any size.
///
/// `keys` is `[tokens, features]`, and only the low 32 bits of each key count. The result is a
/// vector of `i32` ids in the order `[tokens, features, hashes]`. Each feature has hash functions
/// of its own. The hash never changes between versions, because saved tables depend on it.
///
/// ```
/// # use kindling_kernels::embedding::{Hashing, hash_ids};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let keys = device.ints(&[3, 1], &[7, 123_456, 7]);
/// let ids = hash_ids(launcher, &keys, Hashing { hashes: 2, seed: 0, limit: 100 })?;
/// // Each key gets two ids below 100, and equal keys get equal ids.
/// assert_eq!(device.read_ints(&ids), [18, 38, 28, 51, 18, 38]);
/// # Ok(()) });
/// ```
pub fn hash_ids(
    launcher: &Launcher,
    keys: &TensorHandle,
    hashing: Hashing,
) -> Result<TensorHandle, KernelError> {
    if !matches!(keys.dtype, ElemType::Int(_) | ElemType::UInt(_)) {
        return Err(check::wrong_type("keys", keys.dtype, "an integer"));
    }
    let [tokens, features] = keys.shape()[..] else {
        return Err(check::wrong_shape("keys", keys.shape(), "a matrix".into()));
    };
    let count = hashing.ids_for(tokens * features)?;
    let out = Output::row_major(launcher, &[count], i32::elem_type_native(), 1);
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [keys])?;
        // SAFETY: `Strided` and `Target` keep every access within their tensors.
        unsafe {
            hash::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                Strided::arg(keys, &Order::logical(2), 1),
                out.arg(),
                hashing.hashes,
                features * hashing.hashes,
                hashing.seed,
                hashing.limit as u32,
                keys.dtype,
            );
        }
    }
    Ok(out.finish())
}

#[cube]
fn mix(value: u32) -> u32 {
    let first = value * comptime!(HASH_MULTIPLIERS[0]);
    let second = (first ^ (first >> 16)) * comptime!(HASH_MULTIPLIERS[1]);
    second ^ (second >> 16)
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn hash<K: Int>(
    keys: &Strided<K, Const<1>>,
    out: &mut Target<i32, Const<1>>,
    by_hashes: FastDivmod<usize>,
    by_functions: FastDivmod<usize>,
    seed: u32,
    limit: u32,
    #[define(K)] _dtype: ElemType,
) {
    let position = out.position(0usize, 1usize);
    let key = u32::cast_from(keys.element(by_hashes.div(position)));
    let salt = mix(mix(seed) + by_functions.modulo(position) as u32 + 1);
    let id = (mix(key + salt) & 0x7fff_ffff) % limit;
    let index = out.share(0usize, 1usize);
    out.write(index, Vector::new(id as i32));
}
