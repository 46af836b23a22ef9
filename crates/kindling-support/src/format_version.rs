//! The version that a saved file states.

use anyhow::{Result, ensure};
use serde_json::Value;

/// Checks that `saved` has the version `readable`. Call it first: another version's fields may differ.
pub fn check(saved: &Value, readable: u32) -> Result<()> {
    let version = &saved["format_version"];
    ensure!(
        *version == readable,
        "its format version is {version}, and this program reads version {readable}"
    );
    Ok(())
}
