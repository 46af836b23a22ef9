//! The device's copy bandwidth, which every floor is computed from.

use anyhow::{Result, ensure};
use burn::tensor::DType;
use cubecl::calculate_cube_count_elemwise;
use cubecl::prelude::*;

use super::data;
use super::runner::Runner;

const MOST_BYTES: usize = 1 << 30;
const TINY_BYTES: usize = 1 << 22;
const WIDTH: usize = 4;

#[cube(launch)]
fn copy<N: Size>(from: &[Vector<f32, N>], to: &mut [Vector<f32, N>]) {
    if ABSOLUTE_POS < to.len() {
        to[ABSOLUTE_POS] = from[ABSOLUTE_POS];
    }
}

/// Counts the bytes read and the bytes written.
pub fn gb_per_s(runner: &mut Runner, tiny: bool) -> Result<f64> {
    let client = runner.client.clone();
    let wanted = if tiny { TINY_BYTES } else { MOST_BYTES };
    let bytes = wanted.min(client.properties().memory.max_page_size as usize);
    let len = bytes / size_of::<f32>();
    let from = data::uniform(len, [-2.0, 2.0], DType::F32, &runner.device);
    let (from, to) = (data::handle(&from.into()).handle, client.empty(bytes));
    let dim = CubeDim::new(&client, len / WIDTH);
    let call = || {
        // SAFETY: both buffers hold `len` floats.
        let [from, to] =
            [&from, &to].map(|buffer| unsafe { BufferArg::from_raw_parts(buffer.clone(), len) });
        let count = calculate_cube_count_elemwise(&client, len / WIDTH, dim);
        copy::launch(&client, count, dim, WIDTH, from, to);
    };
    let (microseconds, megahertz) = runner.time_with_clock("plain", call);
    // Every floor depends on this figure.
    if let Some((clock, megahertz)) = runner.clock.as_ref().zip(megahertz) {
        ensure!(
            clock.is_full(megahertz),
            "the GPU's core clock is at only {megahertz} MHz, so a copy cannot be timed; \
             a CUDA context that another process holds open keeps it up"
        );
    }
    Ok(2.0 * bytes as f64 / microseconds / 1e3)
}
