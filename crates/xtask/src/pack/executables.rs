//! Building executables, and learning from cargo where it put them.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::builds::Build;
use crate::shell;

#[derive(Debug, PartialEq)]
pub struct Executable {
    /// The cargo target's name, without the hash that test binaries carry.
    pub name: String,
    pub path: PathBuf,
}

/// Runs a cargo command and returns the executables that it built or found fresh.
pub fn build(build: &Build, command: &[&str]) -> Result<Vec<Executable>> {
    let messages = shell::read(build.cargo(command).args([
        // The tests do not need this feature, but with it they share the examples' library.
        "--features=multicall",
        "--message-format=json-render-diagnostics",
    ]))?;
    let executables: Vec<_> = messages.lines().filter_map(executable_in).collect();
    ensure!(
        !executables.is_empty(),
        "`cargo {}` built no executable",
        command.join(" ")
    );
    Ok(executables)
}

fn executable_in(message: &str) -> Option<Executable> {
    let message: Value = serde_json::from_str(message).ok()?;
    Some(Executable {
        name: message["target"]["name"].as_str()?.to_owned(),
        path: message["executable"].as_str()?.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_messages_with_an_executable_count() {
        let test = r#"{"target": {"name": "ops"}, "executable": "/deps/ops-1f"}"#;
        let library = r#"{"target": {"name": "burn"}, "executable": null}"#;
        let expected = Executable {
            name: "ops".into(),
            path: "/deps/ops-1f".into(),
        };
        assert_eq!(executable_in(test), Some(expected));
        assert_eq!(executable_in(library), None);
        assert_eq!(executable_in(r#"{"reason": "build-finished"}"#), None);
    }
}
