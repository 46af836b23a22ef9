//! Tests that need a process to themselves.

use std::process::Command;
use std::{env, io, thread};

/// Runs `body` in a child process that runs only the calling test.
pub fn alone(body: impl FnOnce()) {
    const CHILD: &str = "KINDLING_TEST_ALONE";
    if env::var_os(CHILD).is_some() {
        return body();
    }
    let thread = thread::current();
    let test = thread.name().expect("a test's thread has its name");
    let mut child = Command::new(env::current_exe().unwrap());
    let child = child.args(["--exact", test]).env(CHILD, "1");
    // CubeCL's cache can panic when processes share it.
    child.env("CUBECL_ENVIRONMENT", test);
    let output = child.stderr(io::stderr()).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let passed = output.status.success() && stdout.contains("ok. 1 passed");
    assert!(passed, "{}:\n{stdout}", output.status);
}
