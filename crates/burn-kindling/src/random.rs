//! Where random ops get their seeds.

use std::cell::RefCell;

use burn::tensor::{DType, Device, Distribution, Tensor, TensorData};

use crate::backend::overwrite::overwrite;
use crate::scoped::scoped;

/// The f32 values in a seed.
const WORDS: usize = 2;
/// The values from one seed of a [`SeedTable`] to the next. A slice launches no kernel if it is
/// aligned to both ends of its buffer, which takes 512 bytes on CUDA and less elsewhere.
const PITCH: usize = 128;

thread_local! {
    static SCOPE: RefCell<Option<Scope>> = const { RefCell::new(None) };
}

struct Scope {
    seed: u64,
    drawn: usize,
    /// The same seeds, on the device.
    table: Option<Tensor<1>>,
}

/// Runs `work` with the seeds of Kindling's random ops taken from `seed`, in the order of the calls.
///
/// Elsewhere they come from the device's generator, which every thread shares. Burn's own random
/// ops always do. Each run of a [`TrainingStep`](crate::TrainingStep) is seeded in this way, so
/// this lets a plain loop drop the same values.
///
/// ```
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{dropout, seeded};
/// # let device = burn::tensor::Device::flex();
/// let mask = |seed| seeded(seed, || dropout(Tensor::<1>::ones([64], &device), 0.5)).into_data();
/// assert_eq!(mask(7), mask(7));
/// assert_ne!(mask(7), mask(8));
/// ```
pub fn seeded<T>(seed: u64, work: impl FnOnce() -> T) -> T {
    counting_seeds(seed, None, work).0
}

/// As [`seeded`], and also returns how many seeds were drawn. Those that `table` has are read from
/// it on the device, whatever `seed` is.
pub(crate) fn counting_seeds<T>(
    seed: u64,
    table: Option<&SeedTable>,
    work: impl FnOnce() -> T,
) -> (T, usize) {
    let scope = Scope {
        seed,
        drawn: 0,
        table: table.and_then(|table| table.0.clone()),
    };
    let (result, scope) = scoped(&SCOPE, Some(scope), work);
    (result, scope.map_or(0, |scope| scope.drawn))
}

/// A fresh seed for one call of a random op: two f32 values on `device`, of which kernels use the
/// bits. The op keeps it for its backward pass.
pub(crate) fn seed(device: &Device) -> Tensor<1> {
    let drawn = SCOPE.with_borrow_mut(|scope| scope.as_mut().map(|scope| scope.draw(device)));
    drawn.unwrap_or_else(|| Tensor::random([WORDS], Distribution::Default, (device, DType::F32)))
}

/// As [`seed`], read back as one number.
pub(crate) fn host_seed(device: &Device) -> u64 {
    let words = seed(device).into_data();
    words
        .iter::<f32>()
        .fold(0, |seed, word| seed << 32 | u64::from(word.to_bits()))
}

/// Ones, and zeros with this `probability`, for dropout on a backend without CubeCL.
pub(crate) fn host_mask<const D: usize>(
    shape: [usize; D],
    probability: f64,
    device: &Device,
    dtype: DType,
) -> Tensor<D> {
    let (seed, threshold) = (host_seed(device), (probability * 2f64.powi(64)) as u64);
    let kept = |position: usize| f32::from(split_mix(seed, position as u64) >= threshold);
    let mask = (0..shape.iter().product()).map(kept).collect();
    Tensor::from_data(TensorData::new::<f32, _>(mask, shape), (device, dtype))
}

impl Scope {
    fn draw(&mut self, device: &Device) -> Tensor<1> {
        let (number, start) = (self.drawn, self.drawn * PITCH);
        self.drawn += 1;
        match &self.table {
            Some(table) if start < table.dims()[0] => table.clone().narrow(0, start, WORDS),
            _ => Tensor::from_data(words(self.seed, number), (device, DType::F32)),
        }
    }
}

/// The first few seeds of a scope, in a buffer that a recorded step can read anew at each replay.
pub(crate) struct SeedTable(Option<Tensor<1>>);

impl SeedTable {
    pub fn new(seed: u64, count: usize, device: &Device) -> Self {
        Self((count > 0).then(|| Tensor::from_data(table(seed, count), (device, DType::F32))))
    }

    pub fn refill(&mut self, seed: u64) {
        if let Some(seeds) = &mut self.0 {
            let count = seeds.dims()[0].div_ceil(PITCH);
            overwrite(seeds, table(seed, count));
        }
    }
}

fn table(seed: u64, count: usize) -> TensorData {
    let len = (count - 1) * PITCH + WORDS;
    let mut values = vec![0.0; len];
    for (number, place) in values.chunks_mut(PITCH).enumerate() {
        place[..WORDS].copy_from_slice(&words(seed, number));
    }
    TensorData::new(values, [len])
}

/// Seed `number` of a scope. Its values are from 1 to 2, as a device may change the bits of a NaN.
fn words(seed: u64, number: usize) -> [f32; WORDS] {
    let bits = split_mix(split_mix(seed, 0), number as u64);
    [bits as u32, (bits >> 32) as u32].map(|word| f32::from_bits(1f32.to_bits() | word >> 9))
}

/// Output `number` of the SplitMix64 generator that starts from `seed`.
pub(crate) fn split_mix(seed: u64, number: u64) -> u64 {
    let state = seed.wrapping_add((number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let first = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let second = (first ^ (first >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    second ^ (second >> 31)
}
