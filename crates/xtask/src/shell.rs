//! Running other programs from the workspace's root.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// Additions to a program's environment.
pub type Variables = Vec<(&'static str, OsString)>;

/// The folder that holds the workspace's `Cargo.toml`.
pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("xtask lives in crates/xtask")
}

/// A command that starts in the workspace's root.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(workspace_root());
    // Without one, Mesa prints an error each time that a program opens a Vulkan device.
    if env::var_os("XDG_RUNTIME_DIR").is_none() {
        command.env("XDG_RUNTIME_DIR", env::temp_dir());
    }
    command
}

/// Cargo, without the variables that describe xtask's own package. Some build scripts watch
/// those, so passing them on would rebuild what plain `cargo` has just built.
pub fn cargo() -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// A command like `original`, started through the words of `launcher` if there are any.
pub fn copy(original: &Command, launcher: &[&str]) -> Command {
    let mut words = launcher
        .iter()
        .map(OsStr::new)
        .chain([original.get_program()]);
    let mut copy = command(words.next().expect("there is a program"));
    copy.args(words).args(original.get_args());
    copy_variables(original, &mut copy);
    copy
}

/// Gives `to` the changes that `from` makes to its environment.
pub fn copy_variables(from: &Command, to: &mut Command) {
    for (name, value) in from.get_envs() {
        match value {
            Some(value) => to.env(name, value),
            None => to.env_remove(name),
        };
    }
}

/// Announces a command and runs it to a successful end.
pub fn run(command: &mut Command) -> Result<()> {
    let line = command_line(command);
    eprintln!("xtask: {line}");
    let status = command
        .status()
        .with_context(|| format!("cannot start `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Runs a command to a successful end and returns its standard output.
pub fn read(command: &mut Command) -> Result<String> {
    let line = command_line(command);
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot start `{line}`"))?;
    let status = output.status;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Quietly asks a program that may be absent: its standard output, if it ran and succeeded.
pub fn probe(program: &str, args: &[&str]) -> Option<String> {
    let output = command(program).args(args).output().ok()?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    output.status.success().then_some(stdout)
}

/// Writes an executable script.
pub fn write_script(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    read(command("chmod").arg("+x").arg(path)).map(drop)
}

fn command_line(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    let words = program.into_iter().chain(command.get_args());
    words
        .map(OsStr::to_string_lossy)
        .collect::<Vec<_>>()
        .join(" ")
}
