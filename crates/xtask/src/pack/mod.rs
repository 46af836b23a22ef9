//! One archive that runs the tests, examples and benchmark on a machine with only a GPU driver.

mod archive;
mod executables;
mod libraries;

use std::path::Path;

use anyhow::Result;
use clap::{Args, ValueEnum};

use self::archive::Archive;
use crate::builds::{self, Build, BuildOptions};
use crate::{apt, shell};

const OUTPUT: &str = "dist/kindling-gpu.tar.xz";
/// The PyTorch benchmarks find the twins by a relative path, so both keep their places.
const SCRIPT_FOLDERS: [&str; 2] = ["benches", "crates/kindling-catalogue/twins"];

#[derive(Args)]
pub struct PackOptions {
    /// Pack one half only, which is quicker and smaller
    #[arg(long)]
    only: Option<Half>,

    #[command(flatten)]
    build: BuildOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Half {
    /// The op tests
    Tests,
    /// The examples and the benchmark
    Programs,
}

impl PackOptions {
    fn includes(&self, half: Half) -> bool {
        self.only.is_none_or(|only| only == half)
    }
}

/// Builds with every runtime and writes the archive.
pub fn run(options: &PackOptions) -> Result<()> {
    if shell::probe("xz", &["--version"]).is_none() {
        apt::install(&["xz-utils"], "the archive is compressed with xz")?;
    }
    let root = shell::workspace_root();
    let build = Build::release(&options.build)?;
    let archive = Archive::stage_in(&builds::llvm_build_folder().join("pack"))?;
    archive.add_commit(&commit()?)?;

    if options.includes(Half::Tests) {
        // Unit tests use no device, and each would bring another part of LLVM.
        for test in executables::build(&build, &["test", "--no-run", "--test=ops"])? {
            archive.add_test(&test)?;
        }
    }
    if options.includes(Half::Programs) {
        for multicall in executables::build(&build, &["build", "--example=multicall"])? {
            archive.add_programs(&multicall)?;
        }
        for folder in SCRIPT_FOLDERS {
            archive.add_scripts(Path::new(folder))?;
        }
    }

    let megabytes = archive.compress_to(&root.join(OUTPUT))? as f64 / 1e6;
    eprintln!("xtask: wrote {OUTPUT} ({megabytes:.1} MB)");
    Ok(())
}

/// The commit's hash, followed by `-dirty` if tracked files have changed since.
fn commit() -> Result<String> {
    shell::read(
        shell::command("git")
            .args(["describe", "--always", "--dirty"])
            .args(["--abbrev=40", "--exclude=*"]),
    )
}
