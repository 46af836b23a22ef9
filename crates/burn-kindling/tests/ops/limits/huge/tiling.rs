//! A small problem, copied end to end along its first dim until it is huge.
//!
//! Every copy of the result must then be the oracle's answer to the small problem. No period is a
//! power of two, so an index that wraps lands on another value.

use burn::tensor::DType;
use cubecl::prelude::*;
use kindling_kernels::TensorHandle;
use kindling_kernels::ragged::{DeviceSegments, SegmentTable};

use crate::harness::{Array, *};
use crate::kernels::fixture::{Fixture, Force, Layout};

/// What one test may hold. Three tensors of halves then pass 2^32 elements, and six pass 2^31.
const BUDGET_BYTES: usize = 25 << 30;
const SMALL_COPIES: usize = 3;
/// The elements read back on each side of a place of interest. Offsets are multiples of it.
const WINDOW: usize = 4096;
const UNITS: usize = 64;

pub struct Tiling {
    pub fixture: Fixture,
    pub copies: usize,
    full_copies: usize,
}

/// Runs `test` in f16, for a problem that holds as much as `tensors` tensors of `period` elements.
pub fn tiled(tensors: usize, period: usize, test: impl FnOnce(&Tiling) + Send) {
    let Some(fixture) = Fixture::new(DType::F16, Layout::Dense, Force::Nothing) else {
        return;
    };
    let full_copies = BUDGET_BYTES / (2 * tensors * period);
    assert!(full_copies * period > 1 << 31 && !period.is_power_of_two());
    let client = fixture.client.clone();
    let fits = is_gpu()
        && client.features().supports_address(AddressType::U64)
        && client.properties().memory.max_page_size as usize > BUDGET_BYTES / 3;
    let copies = if fits {
        announce_once("huge tensors are tested at full size".to_owned());
        full_copies
    } else {
        announce_once(format!(
            "{} cannot hold huge tensors, so their tests run at a small size",
            client.name()
        ));
        SMALL_COPIES
    };
    let tiling = Tiling {
        fixture,
        copies,
        full_copies,
    };
    let _turn = super::take_turn();
    // A pool would keep the memory, and make every later page as large.
    client.memory_dedicated_allocation(&tiling, test);
    client.memory_cleanup().unwrap();
}

impl Tiling {
    /// `pattern`, and all its copies below it.
    pub fn input(&self, pattern: &Array) -> TensorHandle {
        let (small, period) = (self.fixture.input(pattern).0, pattern.data.len());
        let len = period * self.copies;
        let handle = self.fixture.client.empty(len * small.dtype.size());
        // SAFETY: the buffers have these lengths, and the kernel stays within them.
        unsafe {
            copy_pattern::launch_unchecked(
                &self.fixture.client,
                CubeCount::new_1d(period.div_ceil(UNITS) as u32),
                CubeDim::new_1d(UNITS as u32),
                AddressType::from_len_signed(len),
                BufferArg::from_raw_parts(small.handle, period),
                BufferArg::from_raw_parts(handle.clone(), len),
                period,
                self.copies,
                small.dtype,
            );
        }
        TensorHandle::new_contiguous(self.shape(pattern), handle, small.dtype)
    }

    pub fn segments(&self, lengths: &[usize]) -> DeviceSegments {
        let table = SegmentTable::new(&lengths.repeat(self.copies));
        table.unwrap().upload(&self.fixture.client)
    }

    /// Checks that `actual` is copies of `expected`.
    #[track_caller]
    pub fn check(&self, actual: &TensorHandle, expected: &Array, what: &str) {
        let dtype = burn::backend::cubecl::elem_type_to_dtype(actual.dtype);
        self.check_within(actual, expected, tolerances(dtype, expected), what);
    }

    #[track_caller]
    pub fn check_within(
        &self,
        actual: &TensorHandle,
        expected: &Array,
        (relative, absolute): (f64, f64),
        what: &str,
    ) {
        let shape = self.shape(expected);
        let dense = TensorHandle::new_contiguous(shape, actual.handle.clone(), actual.dtype);
        assert_eq!(actual.shape(), dense.shape(), "{what}");
        assert_eq!(actual.strides(), dense.strides(), "{what}");

        // These are read by offset, so they hold even if the kernels below index wrongly.
        let (period, size) = (expected.data.len(), actual.dtype.size());
        let len = period * self.copies;
        for place in [0, 1 << 31, 1 << 32, len]
            .into_iter()
            .filter(|&at| at <= len)
        {
            let start = (place / WINDOW).saturating_sub(1) * WINDOW;
            let end = len.min(place + WINDOW);
            let after = actual.handle.size_in_used() - (end * size) as u64;
            let handle = actual.handle.clone().offset_start((start * size) as u64);
            let window =
                TensorHandle::new_contiguous([end - start], handle.offset_end(after), actual.dtype);
            let wanted = Array::from_fn(&[end - start], |i| expected.data[(start + i) % period]);
            let context = format!("{what}, from element {start}");
            assert_within(
                &self.fixture.read(&window),
                &wanted,
                relative,
                absolute,
                &context,
            );
        }

        for (bound, name) in self.bounds(actual, expected).iter().zip(["least", "most"]) {
            let context = format!("{what}, the {name} of all copies");
            assert_within(bound, expected, relative, absolute, &context);
        }
    }

    /// Checks a result that sums over all copies, of which each gives `share`.
    #[track_caller]
    pub fn check_total(&self, actual: &TensorHandle, share: &Array, what: &str) {
        let fits = |share: &f64| share.abs() * (self.full_copies as f64) < 60_000.0;
        assert!(share.data.iter().all(fits), "{what} would overflow an f16");
        let total = share.map(|share| share * self.copies as f64);
        self.fixture.check(actual, &total, what);
    }

    fn shape(&self, pattern: &Array) -> Vec<usize> {
        let mut shape = pattern.shape.clone();
        shape[0] *= self.copies;
        shape
    }

    /// The least and the most that any copy has in each place of `pattern`.
    fn bounds(&self, tensor: &TensorHandle, pattern: &Array) -> [Array; 2] {
        let (client, period) = (&self.fixture.client, pattern.data.len());
        let (len, bounds) = (
            period * self.copies,
            [(); 2].map(|()| client.empty(4 * period)),
        );
        // SAFETY: the buffers have these lengths, and the kernel stays within them.
        unsafe {
            find_bounds::launch_unchecked(
                client,
                CubeCount::new_1d(period.div_ceil(UNITS) as u32),
                CubeDim::new_1d(UNITS as u32),
                AddressType::from_len_signed(len),
                BufferArg::from_raw_parts(tensor.handle.clone(), len),
                BufferArg::from_raw_parts(bounds[0].clone(), period),
                BufferArg::from_raw_parts(bounds[1].clone(), period),
                period,
                self.copies,
                tensor.dtype,
            );
        }
        bounds.map(|handle| {
            let (shape, dtype) = (pattern.shape.clone(), f32::elem_type_native());
            self.fixture
                .read(&TensorHandle::new_contiguous(shape, handle, dtype))
        })
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn copy_pattern<E: Numeric>(
    pattern: &[E],
    out: &mut [E],
    period: usize,
    copies: usize,
    #[define(E)] _dtype: ElemType,
) {
    let place = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if place < period {
        let value = pattern[place];
        for copy in 0..copies {
            out[copy * period + place] = value;
        }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn find_bounds<E: Numeric>(
    values: &[E],
    least: &mut [f32],
    most: &mut [f32],
    period: usize,
    copies: usize,
    #[define(E)] _dtype: ElemType,
) {
    let place = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if place < period {
        let mut low = f32::cast_from(values[place]);
        let mut high = low;
        for copy in 1..copies {
            let value = f32::cast_from(values[copy * period + place]);
            low = select(value < low, value, low);
            // A NaN fails both comparisons, and so leaves a bound that no result has.
            high = select(value <= high, high, select(value > high, value, 1e30f32));
        }
        least[place] = low;
        most[place] = high;
    }
}

#[test]
fn the_bounds_show_a_wrong_element_in_any_copy() {
    let pattern = random(&[101], 1);
    tiled(3, pattern.data.len(), |tiling| {
        let tiling = Tiling {
            copies: 3,
            fixture: tiling.fixture.clone(),
            ..*tiling
        };
        let mut flawed = Array::from_fn(&[303], |i| pattern.data[i % 101]);
        (flawed.data[105], flawed.data[106], flawed.data[302]) = (-9.0, NAN, 9.0);
        let [least, most] = tiling.bounds(&tiling.fixture.input(&flawed).0, &pattern);
        assert_eq!([least.data[4], most.data[100]], [-9.0, 9.0]);
        assert!(most.data[5] > 1e29);
    });
}
