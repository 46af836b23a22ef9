//! The device's copy bandwidth, which every floor is computed from.

use cubecl::calculate_cube_count_elemwise;
use cubecl::prelude::*;

use super::contest::Arena;

const MOST_BYTES: usize = 1 << 30;
const WIDTH: usize = 4;

#[cube(launch)]
fn copy<N: Size>(from: &[Vector<f32, N>], to: &mut [Vector<f32, N>]) {
    if ABSOLUTE_POS < to.len() {
        to[ABSOLUTE_POS] = from[ABSOLUTE_POS];
    }
}

/// Counts the bytes read and the bytes written.
pub fn gb_per_s(arena: &mut Arena) -> f64 {
    let client = arena.client.clone();
    let bytes = MOST_BYTES.min(client.properties().memory.max_page_size as usize);
    let len = bytes / size_of::<f32>();
    let (from, to) = (
        arena.handle(arena.random([len])).handle,
        client.empty(bytes),
    );
    let dim = CubeDim::new(&client, len / WIDTH);
    let microseconds = arena.timer.microseconds("copy", "plain", || {
        // SAFETY: both buffers hold `len` floats.
        let [from, to] =
            [&from, &to].map(|buffer| unsafe { BufferArg::from_raw_parts(buffer.clone(), len) });
        let count = calculate_cube_count_elemwise(&client, len / WIDTH, dim);
        copy::launch(&client, count, dim, WIDTH, from, to);
    });
    2.0 * bytes as f64 / microseconds / 1e3
}
