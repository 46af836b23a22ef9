//! The CPU runtime's bf16 kernels call libgcc to round, which it can do only from GCC 13.

#[cfg(test)]
mod rounding;

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use anyhow::Result;

use crate::shell::Variables;
use crate::{builds, shell};

const SOURCE: &str = "crates/xtask/src/bf16/rounding.rs";
const SYMBOL: &[u8] = b"__truncsfbf2";
const LIBRARY: &str = "libkindling_bf16.so";

/// Where libgcc is too old, builds `rounding.rs` and returns the variables that preload it.
pub fn preload_if_missing() -> Result<Variables> {
    if !cfg!(target_os = "linux") || libgcc_rounds() {
        return Ok(Vec::new());
    }
    eprintln!("xtask: this libgcc cannot round to bf16, so the cpu runtime gets {LIBRARY}");
    let folder = builds::llvm_build_folder().join("bf16");
    fs::create_dir_all(&folder)?;
    shell::run(
        shell::command(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
            .args([SOURCE, "--edition=2024", "--crate-type=cdylib", "-O", "-o"])
            .arg(folder.join(LIBRARY)),
    )?;
    // LD_PRELOAD splits at spaces, which the folder's path may have.
    Ok(vec![
        prepended("LD_LIBRARY_PATH", &folder),
        prepended("LD_PRELOAD", Path::new(LIBRARY)),
    ])
}

fn libgcc_rounds() -> bool {
    shell::probe("cc", &["-print-file-name=libgcc_s.so.1"])
        .and_then(|path| fs::read(path.trim()).ok())
        .is_some_and(|library| library.windows(SYMBOL.len()).any(|bytes| bytes == SYMBOL))
}

fn prepended(variable: &'static str, entry: &Path) -> (&'static str, OsString) {
    let mut list = OsString::from(entry);
    if let Some(rest) = env::var_os(variable).filter(|rest| !rest.is_empty()) {
        list.push(":");
        list.push(rest);
    }
    (variable, list)
}
