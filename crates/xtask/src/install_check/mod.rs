//! Building and training a new crate outside the checkout, with none of our lock file or settings.

mod docs;

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use crate::runtime::Runtime;
use crate::{shell, system_llvm, vulkan};

const APP: &str = include_str!("app.rs");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const CRATES: [&str; 2] = ["kindling-kernels", "burn-kindling"];
/// The last that CubeCL's LLVM bindings build with.
const LLVM_SYS: &str = "231.0.0";

#[derive(Args)]
pub struct InstallOptions {
    /// The features to try; each is a cold build of Burn [default: all]
    setups: Vec<Setup>,

    /// For cuda: use Debian's LLVM, not the bundle that CubeCL downloads from GitHub
    #[arg(long)]
    system_llvm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Setup {
    /// Burn's default features and ours, on wgpu; also builds the packages' docs
    Defaults,
    /// wgpu with Fusion off
    Unfused,
    /// Flex alone
    Flex,
    /// CUDA; with no NVIDIA driver, that build trains on wgpu
    Cuda,
}

impl Setup {
    /// The features of `burn`, then of `burn-kindling`, as a manifest has them.
    fn features(self) -> [&'static str; 2] {
        match self {
            Self::Defaults => [r#"features = ["wgpu"]"#, "features = []"],
            Self::Unfused => [
                r#"default-features = false, features = ["std", "wgpu"]"#,
                r#"default-features = false, features = ["wgpu"]"#,
            ],
            Self::Flex => [
                r#"default-features = false, features = ["std", "flex"]"#,
                "default-features = false",
            ],
            Self::Cuda => [r#"features = ["cuda"]"#, r#"features = ["cuda"]"#],
        }
    }
}

pub fn run(options: &InstallOptions) -> Result<()> {
    let folder = env::temp_dir().join(format!("kindling-install-{}", process::id()));
    fs::create_dir_all(folder.join("app/src"))
        .with_context(|| format!("cannot make {}", folder.display()))?;
    let outcome = try_all(options, &folder);
    fs::remove_dir_all(&folder)?;
    outcome
}

fn try_all(options: &InstallOptions, folder: &Path) -> Result<()> {
    let [kernels, extension] = unpack_packages(folder)?;
    let root = shell::workspace_root().display();
    // How the manifest names the extension, and what it needs beside that.
    let sources = [
        (
            format!("path = {extension:?}"),
            format!("[patch.crates-io]\nkindling-kernels = {{ path = {kernels:?} }}"),
        ),
        (format!(r#"git = "file://{root}""#), String::new()),
    ];
    let setups = match &options.setups[..] {
        [] => Setup::value_variants(),
        chosen => chosen,
    };
    let app = folder.join("app");
    fs::write(app.join("src/main.rs"), APP)?;
    for &setup in setups {
        for (source, patch) in &sources {
            eprintln!("xtask: trying {setup:?}, with {source}");
            let [burn, ours] = setup.features();
            let manifest = format!(
                "[package]\nname = \"app\"\nedition = \"2024\"\n\n\
                 [dependencies]\nburn = {{ version = \"0.22\", {burn} }}\n\
                 burn-kindling = {{ {source}, {ours} }}\n\n\
                 [profile.dev]\ndebug = false\n\n{patch}\n"
            );
            fs::write(app.join("Cargo.toml"), manifest)?;
            build_and_train(setup, &app, options.system_llvm)?;
            fs::remove_file(app.join("Cargo.lock"))?;
        }
        if setup == Setup::Defaults {
            docs::build(&kernels, &extension, &target_folder())?;
        }
    }
    Ok(())
}

/// The folders of [`CRATES`], as `cargo package` leaves them.
fn unpack_packages(folder: &Path) -> Result<[String; 2]> {
    let mut package = shell::cargo();
    package.args(["package", "--no-verify", "--allow-dirty", "--target-dir"]);
    shell::run(
        package
            .arg(folder)
            .args(CRATES.map(|name| format!("--package={name}"))),
    )?;
    for name in CRATES {
        let archive = format!("package/{name}-{VERSION}.crate");
        shell::run(
            shell::command("tar")
                .args(["-xf", &archive])
                .current_dir(folder),
        )?;
    }
    Ok(CRATES.map(|name| format!("{}/{name}-{VERSION}", folder.display())))
}

fn target_folder() -> PathBuf {
    shell::workspace_root().join("target/install-check")
}

fn build_and_train(setup: Setup, app: &Path, with_system_llvm: bool) -> Result<()> {
    let target = target_folder();
    let cargo = |args: &[&str]| {
        let mut cargo = shell::cargo();
        cargo.args(args).current_dir(app);
        cargo
            .env("CARGO_TARGET_DIR", &target)
            .env_remove("BURN_DEVICE");
        cargo
    };
    let expects_kernels = (setup != Setup::Flex).to_string();
    let mut train = cargo(&["run", "--quiet", "--", &expects_kernels]);
    match setup {
        Setup::Flex => {}
        Setup::Defaults | Setup::Unfused => vulkan::ensure_adapter()?,
        Setup::Cuda => {
            shell::run(&mut cargo(&[
                "update",
                "--quiet",
                "llvm-sys",
                "--precise",
                LLVM_SYS,
            ]))?;
            if !matches!(Runtime::best_present(), Runtime::Cuda) {
                eprintln!("xtask: there is no NVIDIA driver, so this build trains on wgpu");
                train.envs(Runtime::Wgpu.prepare()?);
            }
            if with_system_llvm {
                train.env(
                    "XDG_DATA_HOME",
                    system_llvm::stand_in_for_bundle(app, &target)?,
                );
            }
        }
    }
    shell::run(&mut train)
}
