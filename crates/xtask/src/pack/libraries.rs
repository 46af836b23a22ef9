//! The shared libraries that must travel with an executable.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::shell;

/// The C and C++ runtimes, which every machine has in a version that matches its own loader.
const ON_EVERY_MACHINE: [&str; 7] = [
    "libc",
    "libdl",
    "libgcc_s",
    "libm",
    "libpthread",
    "librt",
    "libstdc++",
];

/// Paths of the other libraries that `executable` loads, directly or not.
pub fn needed_by(executable: &Path) -> Result<Vec<PathBuf>> {
    parse_ldd(&shell::read(shell::command("ldd").arg(executable))?)
}

fn parse_ldd(listing: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for (name, location) in listing.lines().filter_map(|l| l.trim().split_once(" => ")) {
        let stem = name.split_once(".so").map_or(name, |(stem, _)| stem);
        if !ON_EVERY_MACHINE.contains(&stem) {
            ensure!(location != "not found", "ldd cannot find {name}");
            let path = location.rsplit_once(" (").map_or(location, |(p, _)| p);
            paths.push(path.into());
        }
    }
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_all_but_the_c_runtime() {
        let listing = "\tlinux-vdso.so.1 (0x7f00)\n\
                       \tlibm.so.6 => /lib/libm.so.6 (0x7f01)\n\
                       \tlibmd.so.0 => /lib/libmd.so.0 (0x7f02)\n\
                       \t/lib64/ld-linux-x86-64.so.2 (0x7f03)\n";
        assert_eq!(parse_ldd(listing).unwrap(), [Path::new("/lib/libmd.so.0")]);
    }

    #[test]
    fn a_missing_library_is_an_error() {
        let error = parse_ldd("\tlibz3.so.4 => not found\n").unwrap_err();
        assert_eq!(error.to_string(), "ldd cannot find libz3.so.4");
    }
}
