//! Installing Debian packages.

use anyhow::{Result, bail, ensure};

use crate::shell;

/// Installs whichever of `packages` are missing, after saying which and why.
///
/// Never asks for a password: without the right to install, it fails with the command to run.
pub fn install(packages: &[&str], reason: &str) -> Result<()> {
    let missing: Vec<&str> = packages
        .iter()
        .copied()
        .filter(|package| !is_installed(package))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }

    let names = missing.join(" ");
    ensure!(
        shell::probe("apt-get", &["--version"]).is_some(),
        "{reason}. Install this system's equivalent of the Debian packages {names}, then try again"
    );
    let Some(as_root) = root_prefix() else {
        bail!(
            "{reason}. Run this, then try again:\n\n    \
             sudo apt-get update && sudo apt-get install --no-install-recommends {names}"
        );
    };

    eprintln!("xtask: {reason}; installing {names}");
    let apt_get = || {
        let mut command = shell::command(as_root[0]);
        command.args(&as_root[1..]);
        command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
        command
    };
    // One unreachable source fails the update, though the others may well have the packages.
    if let Err(error) = shell::run(apt_get().arg("update")) {
        eprintln!("xtask: {error}; trying with the package lists at hand");
    }
    shell::run(
        apt_get()
            .args(["install", "--yes", "--no-install-recommends"])
            .args(missing),
    )
}

fn is_installed(package: &str) -> bool {
    let args = ["--show", "--showformat=${db:Status-Status}\n", package];
    shell::probe("dpkg-query", &args).is_some_and(|text| text.lines().any(|s| s == "installed"))
}

/// The words that run `NAME=VALUE program ...` as root, if that takes no password.
fn root_prefix() -> Option<&'static [&'static str]> {
    if shell::probe("id", &["-u"]).is_some_and(|id| id.trim() == "0") {
        Some(&["env"])
    } else if shell::probe("sudo", &["-n", "true"]).is_some() {
        Some(&["sudo", "-n", "env"])
    } else {
        None
    }
}
