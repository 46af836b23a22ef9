//! Making wgpu's device look like other GPUs, for the op tests.

use anyhow::{Result, ensure};
use clap::Args;

use crate::runtime::Runtime;
use crate::shell::Variables;

/// lavapipe's plane is one vector of f32 lanes.
const LANE_BITS: u32 = 32;
const PLANE_SIZES: [u32; 3] = [4, 8, 16];

#[derive(Args)]
pub struct AdapterOptions {
    /// For wgpu: open the op tests' device with WebGPU's default limits
    #[arg(long)]
    webgpu_limits: bool,

    /// For wgpu on lavapipe: make the kernel tests shuffle in planes of 4, 8 or 16 units
    #[arg(long, value_name = "UNITS")]
    plane_size: Option<u32>,
}

impl AdapterOptions {
    /// The variables for the run on wgpu, which must be among `runtimes` if there are any.
    pub fn variables(&self, runtimes: &[Runtime]) -> Result<Variables> {
        let mut variables = Variables::new();
        if self.webgpu_limits {
            variables.push(("KINDLING_WEBGPU_LIMITS", "1".into()));
        }
        if let Some(size) = self.plane_size {
            ensure!(
                PLANE_SIZES.contains(&size),
                "--plane-size is {size}, but lavapipe offers only {PLANE_SIZES:?}"
            );
            variables.extend([
                ("KINDLING_PLANE_SIZE", size.to_string().into()),
                (
                    "LP_NATIVE_VECTOR_WIDTH",
                    (size * LANE_BITS).to_string().into(),
                ),
            ]);
        }
        ensure!(
            variables.is_empty() || runtimes.contains(&Runtime::Wgpu),
            "--webgpu-limits and --plane-size need --runtime wgpu"
        );
        Ok(variables)
    }
}
