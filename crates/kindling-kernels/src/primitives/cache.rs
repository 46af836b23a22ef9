//! Steering the cache: loading memory ahead of its use, and keeping what will be read again.

use cubecl::prelude::*;

use super::tile::residency;
use crate::launch::{Optional, OptionalExpand, Source, VECTOR_BYTES, ptx_architecture};

/// Whether the device has instructions for this, as NVIDIA's have from Ampere on.
#[cube]
fn takes_hints() -> comptime_type!(bool) {
    let device = comptime::device_properties();
    comptime!(ptx_architecture(&device) >= Some(80))
}

/// Loads memory into the cache ahead of its use.
///
/// Most runtimes have no prefetch, and compilers drop a load whose value is unused. There a kernel
/// loads one element of each block that it wants, and at its end adds to an index a zero that seems
/// to depend on them.
#[derive(CubeType)]
pub(crate) struct Prefetch {
    /// Left uncombined until the end, so that nothing waits for them before then.
    touched: Sequence<bool>,
}

#[cube]
impl Prefetch {
    pub fn new() -> Prefetch {
        Prefetch {
            touched: Sequence::new(),
        }
    }

    /// Prefetches the block that holds the element at `offset`.
    pub fn touch<E: Numeric, N: Size>(&mut self, source: &Source<E, N>, offset: usize) {
        if takes_hints() {
            #[comptime]
            match &source.vectors {
                Optional::Some(vectors) => {
                    residency::prefetch::<Vector<E, N>>(vectors, offset / N::value())
                }
                Optional::None => residency::prefetch::<E>(source.scalars.unwrap(), offset),
            }
        } else {
            let loaded = source.run(offset, 0usize).extract(0usize);
            self.touched.push(loaded == E::from_int(0));
        }
    }

    /// Zero. `zero` must be a run-time argument, which no compiler can see through.
    pub fn nothing(&self, zero: usize) -> usize {
        let mut nothing = 0usize;
        #[unroll]
        for index in 0..self.touched.len() {
            nothing |= usize::cast_from(self.touched[index]) & zero;
        }
        nothing
    }
}

/// As [`Source::run`], for a small input that is read many times while far more is written. Where
/// it can, it has the cache evict those writes first.
#[cube]
pub(crate) fn retained_run<E: Float, N: Size>(
    source: &Source<E, N>,
    offset: usize,
    step: usize,
) -> Vector<E, N> {
    let (hints, stored, width) = (takes_hints(), elem_type_of::<E>(), N::value());
    let has_vectors = source.vectors.is_some();
    if comptime!(hints && has_vectors && stored.size() * width == VECTOR_BYTES) {
        let mut words = Array::<u32>::new(4usize);
        let vectors = source.vectors.unwrap();
        residency::load_evict_last::<Vector<E, N>>(&mut words, vectors, offset / width);
        let mut chunk = Vector::<u32, Const<4>>::empty();
        #[unroll]
        for word in 0..4usize {
            chunk.insert(word, words[word]);
        }
        Vector::<E, N>::reinterpret(chunk)
    } else {
        source.run(offset, step)
    }
}
