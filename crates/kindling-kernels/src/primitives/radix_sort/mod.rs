//! A stable radix sort of 32-bit keys, least significant digit first.
//!
//! The entries are *rows* of one length, which are each sorted on their own. A cube takes one *tile*
//! of a row. In each pass the upsweep counts every tile's digits. The downsweep finds from those
//! counts where its tile's entries go, and sorts them in shared memory, so that it stores whole runs.
//! A row that fits a tile stays in shared memory for all of its passes.
//!
//! The first pass reads a [`Source`], and the last writes to a [`Sink`], so a caller needs no kernel
//! to make entries or to take them apart.
//!
//! The only atomics are integer sums and unions in shared memory, whose order cannot matter.

mod downsweep;
mod entries;
mod shape;
mod tile;
mod upsweep;

pub(crate) use entries::{Entry, Pairs, Sink, SinkExpand, Source, SourceExpand, entry};

use std::cell::LazyCell;

use cubecl::prelude::*;

use self::entries::BareKeys;
use self::shape::{Digits, DigitsLaunch, Rows, Shape};
use self::upsweep::Counting;
use crate::launch::{Grid, KernelError, Launcher, TensorHandle, buffer, scratch};
use crate::primitives::types::{Acc, IndexType, Loaded};

/// Sorts a vector of 32-bit `keys`, which is not empty. It gives a dense `[count, 2]` of [`Entry`]s,
/// whose values are the keys' positions. Keys above `largest_key` count as that.
pub(crate) fn radix_sort(
    launcher: &Launcher,
    keys: &TensorHandle,
    largest_key: u32,
) -> Result<TensorHandle, KernelError> {
    let sort = RadixSort::new(launcher, 1, keys.shape()[0], largest_key);
    let source = || BareKeys::arg(keys, largest_key);
    // SAFETY: there is a key for each position.
    unsafe {
        sort.binding(&[keys], words())
            .into_pairs::<BareKeys>(source)
    }
}

/// The longest row that is sorted in one launch.
pub(crate) fn tile_len(launcher: &Launcher) -> usize {
    Shape::new(launcher).tile()
}

fn words() -> [ElemType; 2] {
    [u32::elem_type_native(); 2]
}

/// One sort of some rows, none of which is empty.
#[derive(Clone, Copy)]
pub(crate) struct RadixSort<'a> {
    launcher: &'a Launcher<'a>,
    shape: Shape,
    rows: usize,
    row_len: usize,
    /// The bits of a key that matter start here, and end at `bits`.
    first_bit: u32,
    bits: u32,
    tensors: &'a [&'a TensorHandle],
    types: [ElemType; 2],
}

impl<'a> RadixSort<'a> {
    /// The smaller `largest_key` is, the fewer passes there are.
    pub fn new(launcher: &'a Launcher<'a>, rows: usize, row_len: usize, largest_key: u32) -> Self {
        Self {
            launcher,
            shape: Shape::new(launcher),
            rows,
            row_len,
            first_bit: 0,
            bits: largest_key.max(1).ilog2() + 1,
            tensors: &[],
            types: words(),
        }
    }

    /// Takes one pass, which orders the keys by as many of their highest bits as it can.
    pub fn by_top_digit(self) -> Self {
        Self {
            first_bit: self.bits.saturating_sub(self.shape.max_radix.ilog2()),
            ..self
        }
    }

    /// The source and the sink bind these `tensors`, and take [`Loaded`] and [`IndexType`] to be
    /// these `types`.
    pub fn binding(self, tensors: &'a [&'a TensorHandle], types: [ElemType; 2]) -> Self {
        Self {
            tensors,
            types,
            ..self
        }
    }

    /// Sorts into a dense `[rows * row_len, 2]` of [`Entry`]s.
    ///
    /// # Safety
    ///
    /// As for [`Self::into_sink`].
    pub unsafe fn into_pairs<S: Source>(
        self,
        source: impl Fn() -> S::RuntimeArg,
    ) -> Result<TensorHandle, KernelError> {
        let sorted = LazyCell::new(|| self.workspace());
        // SAFETY: the workspace has room for every entry, and the caller vouches for the source.
        unsafe { self.into_sink::<S, Pairs>(source, || Pairs::arg(&sorted, self.row_len))? };
        Ok((*sorted).clone())
    }

    /// Gives `sink` every entry of `source`, with its rank in its row. `source` is dropped after the
    /// first pass and `sink` is made for the last, so at most two buffers of entries are live.
    ///
    /// # Safety
    ///
    /// Both must keep within their tensors for every position of every row, and the source must give
    /// the same entry each time that it is asked.
    pub unsafe fn into_sink<S: Source, T: Sink>(
        self,
        source: impl Fn() -> S::RuntimeArg,
        sink: impl FnOnce() -> T::RuntimeArg,
    ) -> Result<(), KernelError> {
        let pairs = |entries: &TensorHandle| Pairs::arg(entries, self.row_len);
        // SAFETY: each workspace has room for every entry, and the caller vouches for the rest.
        unsafe {
            if self.tiles_in_row() == 1 {
                return self.sort_in_cubes::<S, T>(source(), sink());
            }
            let (counts, last) = (self.counts(), self.passes() - 1);
            if last == 0 {
                return self.pass::<S, T>(0, &counts, source, sink());
            }
            let mut entries = self.workspace();
            self.pass::<S, Pairs>(0, &counts, source, pairs(&entries))?;
            // The passes between are the same kernel for every caller.
            let between = self.binding(&[], words());
            for pass in 1..last {
                let next = self.workspace();
                between.pass::<Pairs, Pairs>(pass, &counts, || pairs(&entries), pairs(&next))?;
                entries = next;
            }
            self.pass::<Pairs, T>(last, &counts, || pairs(&entries), sink())
        }
    }

    unsafe fn sort_in_cubes<S: Source, T: Sink>(
        &self,
        source: S::RuntimeArg,
        sink: T::RuntimeArg,
    ) -> Result<(), KernelError> {
        let (grid, [loaded, index]) = (self.grid(self.rows, self.shape.units)?, self.types);
        // SAFETY: it reads and writes only positions of its row.
        unsafe {
            downsweep::sort_rows::launch_unchecked::<S, T, Loaded, IndexType, Acc>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                source,
                sink,
                Rows::arg(self.rows, self.row_len, 1),
                self.digits(0),
                self.passes(),
                self.shape,
                [loaded, index, u32::elem_type_native()],
            );
        }
        Ok(())
    }

    unsafe fn pass<S: Source, T: Sink>(
        &self,
        pass: u32,
        counts: &TensorHandle,
        source: impl Fn() -> S::RuntimeArg,
        sink: T::RuntimeArg,
    ) -> Result<(), KernelError> {
        let (client, shape, [loaded, index]) = (self.launcher.client(), self.shape, self.types);
        let (in_row, word) = (self.tiles_in_row(), u32::elem_type_native());
        let (tiles, radix) = (self.rows * in_row, 1usize << self.digit_bits());
        let rows = || Rows::arg(self.rows, self.row_len, in_row);
        let counting = Counting::of(self.rows, in_row);

        // SAFETY: each kernel reads only positions of its row, and `counts` has a column for each
        // digit. The counts are of these very entries, so their places are a permutation.
        unsafe {
            if counting != Counting::InEveryCube {
                let grid = self.grid(tiles, shape.units)?;
                upsweep::count_digits::launch_unchecked::<S, Loaded, IndexType>(
                    client,
                    grid.count,
                    grid.dim,
                    grid.address,
                    source(),
                    buffer(counts),
                    rows(),
                    self.digits(pass),
                    shape,
                    self.types,
                );
            }
            if counting == Counting::Scanned {
                let group = upsweep::scan_group(self.launcher);
                let grid = self.grid(self.rows * radix.div_ceil(group.columns), group.units)?;
                upsweep::scan_counts::launch_unchecked::<Acc>(
                    client,
                    grid.count,
                    grid.dim,
                    grid.address,
                    buffer(counts),
                    rows(),
                    radix,
                    group,
                    word,
                );
            }
            let grid = self.grid(tiles, shape.units)?;
            downsweep::scatter::launch_unchecked::<S, T, Loaded, IndexType, Acc>(
                client,
                grid.count,
                grid.dim,
                grid.address,
                source(),
                sink,
                buffer(counts),
                rows(),
                self.digits(pass),
                counting as u32,
                shape,
                [loaded, index, word],
            );
        }
        Ok(())
    }

    fn passes(&self) -> u32 {
        (self.bits - self.first_bit).div_ceil(self.shape.max_radix.ilog2())
    }

    fn digit_bits(&self) -> u32 {
        (self.bits - self.first_bit).div_ceil(self.passes())
    }

    fn digits(&self, pass: u32) -> DigitsLaunch {
        let bits = self.digit_bits();
        Digits::arg(self.first_bit + pass * bits, 1 << bits)
    }

    fn tiles_in_row(&self) -> usize {
        self.row_len.div_ceil(self.shape.tile())
    }

    fn counts(&self) -> TensorHandle {
        let shape = [
            self.rows * (self.tiles_in_row() + 1),
            1 << self.digit_bits(),
        ];
        scratch(self.launcher, &shape, u32::elem_type_native())
    }

    fn workspace(&self) -> TensorHandle {
        let shape = [self.rows * self.row_len, 2];
        scratch(self.launcher, &shape, u32::elem_type_native())
    }

    /// Its addresses reach a workspace too, which is larger than the counts.
    fn grid(&self, cubes: usize, units: usize) -> Result<Grid, KernelError> {
        let tensors = self.tensors.iter().copied();
        let mut grid = self.launcher.grid(cubes, units, tensors)?;
        let words = 2 * self.rows * self.row_len;
        self.launcher.check_addressable(words)?;
        grid.address = grid.address.max(AddressType::from_len_signed(words));
        Ok(grid)
    }
}
