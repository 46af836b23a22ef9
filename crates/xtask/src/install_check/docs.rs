//! Building the packages' docs as docs.rs does: each alone, with its own features and lock file.

use std::path::Path;

use anyhow::Result;

use crate::shell;

/// Documents the unpacked `kernels` and `extension`. A warning from rustdoc is an error.
pub fn build(kernels: &str, extension: &str, target: &Path) -> Result<()> {
    let patch = format!("--config=patch.crates-io.kindling-kernels.path={kernels:?}");
    for (package, patch) in [(kernels, None), (extension, Some(patch))] {
        eprintln!("xtask: documenting {package}");
        shell::run(
            shell::cargo()
                .args(["doc", "--quiet", "--lib", "--no-deps"])
                // The app's profile, so that its macros and build scripts serve here too.
                .arg("--config=profile.dev.debug=false")
                .args(patch)
                .current_dir(package)
                .env("CARGO_TARGET_DIR", target)
                .env("DOCS_RS", "1")
                .env("RUSTDOCFLAGS", "--cfg docsrs -D warnings"),
        )?;
    }
    Ok(())
}
