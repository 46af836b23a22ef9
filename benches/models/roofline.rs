//! The device's peak throughputs, measured once while it is idle and handed to every worker.
//!
//! Burn's tuner settles for the first kernel that comes near these peaks, and measures them with
//! probes that fill the GPU for seconds. Workers that probed side by side would each find a
//! fraction of the peak, and settle for slower kernels than a user gets.

use std::fs;
use std::path::Path;

use anyhow::Result;
use burn::backend::cubecl::dtype_to_elem_type;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::Client;
use cubecl::std::throughput::measure_peak_throughput;
use cubecl::throughput::{
    MemoryAccess, MemorySpec, ThroughputKey, ThroughputMode, ThroughputValue,
    compute_throughput_key, select_cmma_tile, working_set_sweep,
};
use kindling_bench::results;

use super::args::Args;

const FILE: &str = "roofline.json";
/// The most bytes that a kernel of a tiny case moves.
const TINY_WORKING_SET: u64 = 1 << 21;

/// Writes the peaks of `client`, if there is one, in the run's `folder`.
pub fn measure(client: Option<&Client>, args: &Args, folder: &Path) -> Result<()> {
    let mut peaks = Vec::new();
    if let Some(client) = client {
        // A worker that wants a peak which is not here measures that itself.
        let peak = |key| Some((key, measure_peak_throughput(client, key).ok()?));
        peaks.extend(keys(client, args).into_iter().filter_map(peak));
    }
    results::write(&folder.join(FILE), &peaks)
}

/// Puts the peaks that [`measure`] wrote in this process's cache.
pub fn load(client: &Client, folder: &Path) -> Result<()> {
    let peaks: Vec<(ThroughputKey, ThroughputValue)> =
        serde_json::from_slice(&fs::read(folder.join(FILE))?)?;
    for (key, peak) in peaks {
        client.measure_throughput(key, || Ok(peak))?;
    }
    Ok(())
}

/// What Burn's matmuls and reductions ask for in the run's precision.
fn keys(client: &Client, args: &Args) -> Vec<ThroughputKey> {
    let f32 = ElemType::Float(FloatKind::F32);
    let input = dtype_to_elem_type(args.precision.dtype());
    let tile = select_cmma_tile(
        client,
        input,
        input,
        f32,
        (usize::MAX, usize::MAX, usize::MAX),
    );
    let largest = match args.tiny {
        true => TINY_WORKING_SET,
        false => MemoryAccess::Copy.default_working_set(),
    };
    let copy = |bytes| ThroughputMode::Memory(MemorySpec::new(MemoryAccess::Copy, bytes));
    let others = [
        ThroughputMode::Launch,
        ThroughputMode::ComputeDirect { dtype: f32 },
        compute_throughput_key(tile, input, f32).mode,
    ];
    let modes = working_set_sweep(largest).into_iter().map(copy);
    Vec::from_iter(modes.chain(others).map(|mode| ThroughputKey { mode }))
}
