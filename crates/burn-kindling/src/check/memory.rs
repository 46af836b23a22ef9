//! Whether an allocation can succeed, asked before it is made. Sizes are bytes in `u128`, so that
//! adding them up cannot overflow.

use std::hint::black_box;

use burn::tensor::Device;

use crate::backend::cube_client;

/// WebGPU promises buffers of this size, and no runtime offers less. So smaller ones go unchecked.
pub(crate) const SMALL_BUFFER: u128 = 128 << 20;
/// A process that cannot allocate this much will fail in Burn's own code first.
const SMALL_ALLOCATION: u128 = 1 << 20;
/// The limit where nothing states a lower one. Some systems grant any allocation that they can
/// address.
const MAX_BYTES: u128 = 1 << 40;

/// Why an allocation would fail.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Shortage {
    #[error("{bytes} bytes are more than the limit of {limit} for one buffer on {device:?}")]
    Buffer {
        bytes: u128,
        limit: u64,
        device: Device,
    },
    #[error("about {bytes} bytes of memory are needed, which is more than the limit of {limit}")]
    Total { bytes: u128, limit: u128 },
    #[error(
        "about {bytes} bytes of memory are needed, which is past the limit of what this process can allocate"
    )]
    Process { bytes: u128 },
}

/// The size of `count` things of `size` bytes each.
pub(crate) fn bytes(size: usize, count: usize) -> u128 {
    size as u128 * count as u128
}

/// Checks that the process can allocate `bytes` more, by reserving them and giving them back. No
/// page is touched, so this takes microseconds at any size.
pub(crate) fn on_host(bytes: u128) -> Result<(), Shortage> {
    if bytes <= SMALL_ALLOCATION {
        return Ok(());
    }
    within(bytes, MAX_BYTES)?;
    let mut probe = Vec::<u8>::new();
    // The same bytes take more room in many pieces than in one.
    let with_margin = usize::try_from(bytes + bytes / 16 + SMALL_ALLOCATION);
    let granted = with_margin.is_ok_and(|bytes| probe.try_reserve_exact(bytes).is_ok());
    // The optimizer would drop an allocation that is never used, and take it to have succeeded.
    black_box(&mut probe);
    granted.then_some(()).ok_or(Shortage::Process { bytes })
}

/// Checks that `device` can hold one tensor of `bytes`.
pub(crate) fn on_device(device: &Device, bytes: u128) -> Result<(), Shortage> {
    if bytes > SMALL_BUFFER
        && let Some(client) = cube_client(device)
        && let limit = client.properties().memory.max_page_size
        && bytes > limit.into()
    {
        let device = device.clone();
        return Err(Shortage::Buffer {
            bytes,
            limit,
            device,
        });
    }
    in_total(device, bytes)
}

/// Checks that `device` can hold tensors of `bytes` in all.
pub(crate) fn in_total(device: &Device, bytes: u128) -> Result<(), Shortage> {
    if bytes <= SMALL_BUFFER {
        return Ok(());
    }
    let Some(client) = cube_client(device) else {
        return on_host(bytes);
    };
    let properties = client.properties();
    let capacity = properties.memory.max_memory();
    within(bytes, capacity.map_or(MAX_BYTES, u128::from))?;
    if properties.hardware.num_cpu_cores.is_none() {
        return Ok(());
    }
    // The CPU runtime takes the host's memory, unless its pool already holds enough.
    on_host(bytes).or_else(|shortage| match device.memory_pool_usage() {
        Some(pool) if bytes + u128::from(pool.bytes_in_use) <= pool.bytes_reserved.into() => Ok(()),
        _ => Err(shortage),
    })
}

fn within(bytes: u128, limit: u128) -> Result<(), Shortage> {
    (bytes <= limit)
        .then_some(())
        .ok_or(Shortage::Total { bytes, limit })
}
