//! Gradients of lines that are longer than the cache.
//!
//! A store to a random place there would read and write a whole sector of memory. So one radix pass
//! first partitions the gradients by the top bits of their indices, and each part then falls on a
//! range that the cache holds.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::families::sort::lines::Lines;
use crate::launch::{KernelError, Launcher, TensorHandle, buffer};
use crate::primitives::radix_sort::{Entry, RadixSort, Source, SourceExpand, entry};
use crate::primitives::types::{IndexType, Loaded};

/// Fills `out`, which has the shape of `grad`. Their type is no wider than f32.
pub(super) fn unsort(
    launcher: &Launcher,
    indices: &TensorHandle,
    grad: &TensorHandle,
    dim: usize,
    out: &TensorHandle,
) -> Result<(), KernelError> {
    let (count, len) = (grad.shape().num_elements(), grad.shape()[dim]);
    let (last, tensors) = ((len - 1) as u32, [indices, grad]);
    let source = || {
        IndexedLaunch::new(
            buffer(indices),
            Lines::arg(indices, dim),
            buffer(grad),
            Lines::arg(grad, dim),
            last,
        )
    };
    let partition = RadixSort::new(launcher, count / len, len, last)
        .by_top_digit()
        .binding(&tensors, [grad.dtype, indices.dtype]);
    // SAFETY: the rows are the lines of both tensors.
    let entries = unsafe { partition.into_pairs::<Indexed>(source)? };

    let units = launcher.units();
    let grid = launcher.grid(count.div_ceil(units), units, [&entries, out])?;
    // SAFETY: each entry's key is held within its line.
    unsafe {
        place_entries::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            buffer(&entries),
            buffer(out),
            Lines::arg(out, dim),
            count,
            len,
            out.dtype,
        );
    }
    Ok(())
}

/// Each index, and the bits of its gradient as an f32.
#[derive(CubeType, CubeLaunch)]
struct Indexed {
    indices: Box<[IndexType]>,
    index_lines: Lines,
    grad: Box<[Loaded]>,
    grad_lines: Lines,
    last: u32,
}

#[cube]
impl Source for Indexed {
    fn entry(&self, row: usize, position: usize) -> Entry {
        let index = u32::cast_from(self.indices[self.index_lines.offset(row, position)]);
        let grad = f32::cast_from(self.grad[self.grad_lines.offset(row, position)]);
        entry(index.min(self.last), u32::reinterpret(grad))
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn place_entries<E: Float>(
    entries: &[Entry],
    out: &mut [E],
    lines: &Lines,
    count: usize,
    by_len: FastDivmod<usize>,
    #[define(E)] _dtype: ElemType,
) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if job < count {
        let entry = entries[job];
        let place = lines.offset(by_len.div(job), entry.extract(0usize) as usize);
        out[place] = E::cast_from(f32::reinterpret(entry.extract(1usize)));
    }
}
