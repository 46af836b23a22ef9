//! Debian's LLVM in place of the bundle that CubeCL's build downloads.
//!
//! The bundler looks for its LLVM under `XDG_DATA_HOME`, and downloads nothing when it finds its
//! marker file there. All that it then uses of the bundle is `bin/llvm-config`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{apt, shell};

pub const VERSION: &str = "22.1";

const PACKAGES: [&str; 6] = [
    "g++",
    "libxml2-dev",
    "libz3-dev",
    "libzstd-dev",
    "llvm-22-dev",
    "zlib1g-dev",
];

const LLVM_CONFIG: &str = r#"#!/bin/sh
# Debian lists Polly without shipping it, and gives z3 as a path, which the bundler misreads.
llvm-config-22 "$@" | sed -e 's/-lPollyISL//; s/-lPolly//; s#/[^ ]*/libz3\.so#-lz3#'
"#;

/// Lays out the stand-in and returns the `XDG_DATA_HOME` that makes a build of `workspace` find it.
/// It lives in the build's own folder, so no other project on the machine sees it.
pub fn stand_in_for_bundle(workspace: &Path, build_folder: &Path) -> Result<PathBuf> {
    apt::install(&PACKAGES, "--system-llvm needs LLVM 22 and what it links")?;

    let lock_file = fs::read_to_string(workspace.join("Cargo.lock"))?;
    let version = locked_version(&lock_file, "tracel-llvm-bundler")
        .context("Cargo.lock has no tracel-llvm-bundler")?;
    let data_home = build_folder.join("system-llvm");
    let prefix = data_home.join(format!("tracel/tracel-llvm-{version}"));

    // Written once: build scripts may watch these files.
    let marker = prefix.join(".tracel-llvm-installed");
    if !marker.exists() {
        fs::create_dir_all(prefix.join("bin"))?;
        shell::write_script(&prefix.join("bin/llvm-config"), LLVM_CONFIG)?;
        fs::write(marker, "")?;
    }
    Ok(data_home.canonicalize()?)
}

/// CubeCL links AMD's kernels with LLD, which the bundle has and Debian packages apart.
pub fn add_linker() -> Result<()> {
    apt::install(&["liblld-22-dev"], "rocm with --system-llvm needs LLD 22")
}

fn locked_version<'a>(lock_file: &'a str, package: &str) -> Option<&'a str> {
    let name_line = format!("name = \"{package}\"");
    let version_line = lock_file.lines().skip_while(|l| *l != name_line).nth(1)?;
    version_line.strip_prefix("version = \"")?.strip_suffix('"')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_package_by_its_whole_name() {
        let lock_file = "name = \"llvm-sys\"\nversion = \"1.0.0\"\n\n\
                         name = \"llvm\"\nversion = \"23.1.0-4\"\n";
        assert_eq!(locked_version(lock_file, "llvm"), Some("23.1.0-4"));
        assert_eq!(locked_version(lock_file, "sys"), None);
    }
}
