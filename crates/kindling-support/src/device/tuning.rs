//! How long Burn spends choosing its own kernels.

use std::env;

use anyhow::{Result, anyhow};

/// The environment variable that says how hard Burn tunes its kernels.
pub const TUNING_VARIABLE: &str = "CUBECL_AUTOTUNE_LEVEL";

/// Cuts down Burn's autotuning. It compiles some dozens of candidates for each matmul shape, and as
/// many again for each op fused into one; a short run never earns that back.
///
/// It sets `CUBECL_AUTOTUNE_LEVEL`, so call it before the program starts any thread.
pub fn tune_briefly() -> Result<()> {
    burn_cubecl::fusion::remove("Matmul").map_err(|error| anyhow!("{error:?}"))?;
    if env::var_os(TUNING_VARIABLE).is_none() {
        // SAFETY: the caller has started no thread.
        unsafe { env::set_var(TUNING_VARIABLE, "minimal") };
    }
    Ok(())
}
