//! Running counts over a vector of integers, such as a table of segments is built from.
//!
//! A cube scans one *tile* of terms. If there are several tiles, a first kernel totals each, and
//! the prefix sums of those totals are their carries.

use cubecl::prelude::*;

use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Strided, Target, TensorHandle,
};
use crate::primitives::integers::clamped;
use crate::primitives::operator::{Operator, State};
use crate::primitives::policy::prefix_sums::ITEMS;
use crate::primitives::scan::{Aggregate, ScanGroup, scan_cube};
use crate::primitives::types::{Acc, IndexType};

/// What element `i` of a vector of integers adds to the total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    /// Itself, or 0 if it is negative.
    Value,
    /// The same, except that the last takes the total up to its limit.
    Length,
    /// 1 if it is the first or is not 0.
    Start,
    /// 1 unless it is this.
    OtherThan(u32),
    /// 1 if element `i + 1` exceeds it by more than this. The last element is no term.
    GapAbove(u32),
}

/// For each term and then for the end, the total of the terms before, held to `limit`. `values`
/// must not be empty.
pub(crate) fn prefix_sums(
    launcher: &Launcher,
    values: &TensorHandle,
    term: Term,
    limit: usize,
) -> Result<TensorHandle, KernelError> {
    let count = values.shape()[0] - usize::from(matches!(term, Term::GapAbove(_)));
    let (units, word) = (launcher.units(), u32::elem_type_native());
    let tiles = (count + 1).div_ceil(units * ITEMS);
    let group = ScanGroup {
        units,
        columns: 1,
        plane: launcher.plane(),
        flags: false,
    };
    let launch = |len: usize, carries: Option<&TensorHandle>, only_totals: bool| {
        let out = Output::row_major(launcher, &[len], word, 1);
        let grid = launcher.grid(tiles, units, [values, &out.tensor])?;
        // SAFETY: `Strided` and `Target` keep every access within their tensors.
        unsafe {
            scan_tiles::launch_unchecked::<IndexType, Acc>(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                TermsLaunch::new(Strided::row_major(values, 1), count, limit as u32, term),
                carries.map(|carries| Strided::row_major(carries, 1)),
                out.arg(),
                only_totals,
                group,
                [values.dtype, word],
            );
        }
        Ok::<_, KernelError>(out.finish())
    };
    let carries = (tiles > 1)
        .then(|| prefix_sums(launcher, &launch(tiles, None, true)?, Term::Value, limit))
        .transpose()?;
    launch(count + 1, carries.as_ref(), false)
}

#[derive(CubeType, CubeLaunch)]
struct Terms<K: Int> {
    values: Strided<K, Const<1>>,
    count: usize,
    limit: u32,
    #[cube(comptime)]
    term: Term,
}

#[cube]
impl<K: Int> Terms<K> {
    /// Term number `index`, or 0 past the end.
    fn get(&self, index: usize) -> u32 {
        let value = self.values.element(index);
        let mut term = clamped::<K>(value, self.limit);
        match comptime!(self.term) {
            Term::Value => {}
            Term::Length => {
                term = select(index + 1 == self.count, self.limit, term);
            }
            Term::Start => {
                term = u32::cast_from((index == 0) | (term != 0));
            }
            Term::OtherThan(skipped) => {
                term = u32::cast_from(u32::cast_from(value) != skipped);
            }
            Term::GapAbove(gap) => {
                term = u32::cast_from(u32::cast_from(self.values.element(index + 1) - value) > gap);
            }
        }
        select(index < self.count, term, 0u32)
    }
}

/// A sum that stops at the largest `u32`, so that no lengths can make the totals fall.
struct SaturatingSum;

#[cube]
fn saturating_sum(a: u32, b: u32) -> u32 {
    a + b.min(!a)
}

#[cube]
fn word_of(state: State<Const<1>>) -> u32 {
    u32::cast_from(state.extract(0usize))
}

#[cube]
impl Operator for SaturatingSum {
    type Parts = Const<1>;

    fn identity() -> State<Const<1>> {
        Vector::new(Acc::from_int(0))
    }

    fn lift(x: Acc) -> State<Const<1>> {
        Vector::new(x)
    }

    fn combine(earlier: State<Const<1>>, later: State<Const<1>>) -> State<Const<1>> {
        Vector::new(Acc::cast_from(saturating_sum(
            word_of(earlier),
            word_of(later),
        )))
    }

    fn value(state: State<Const<1>>) -> Acc {
        state.extract(0usize)
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_tiles<K: Int, A: Int>(
    terms: &Terms<K>,
    carries: &Optional<Strided<u32, Const<1>>>,
    out: &mut Target<u32, Const<1>>,
    #[comptime] only_totals: bool,
    #[comptime] group: ScanGroup,
    #[define(K, A)] _types: [ElemType; 2],
) {
    let first = (CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize) * ITEMS;
    let mut within_unit = Array::<u32>::new(ITEMS);
    let mut sum = 0u32;
    #[unroll]
    for item in 0..ITEMS {
        within_unit[item] = sum;
        sum = saturating_sum(sum, terms.get(first + item));
    }
    let mut own = Aggregate::<SaturatingSum>::identity(1usize);
    own.states[0] = Vector::new(Acc::cast_from(sum));
    let (before, tile) = scan_cube::<SaturatingSum>(&own, group, false);

    if only_totals {
        if UNIT_POS == 0 {
            out.write(CUBE_POS, Vector::new(word_of(tile.states[0])));
        }
    } else {
        let mut carry = word_of(before.states[0]);
        #[comptime]
        if let Optional::Some(carries) = carries {
            carry = saturating_sum(carry, carries.element(CUBE_POS));
        }
        #[unroll]
        for item in 0..ITEMS {
            let total = saturating_sum(carry, within_unit[item]);
            out.write(first + item, Vector::new(total.min(terms.limit)));
        }
    }
}
