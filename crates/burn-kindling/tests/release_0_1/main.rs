//! A program that was written against release 0.1 must keep compiling, and keep its results.
//!
//! These files are frozen. If one of them fails, mend the library. Everything runs on Flex.

// An old name may be deprecated, as long as it works.
#![allow(deprecated)]

mod api;
mod burn_examples;
mod kernel_examples;
mod manual_examples;

// `cargo xtask install-check` builds this outside the workspace, where no lint would see it.
#[expect(dead_code)]
#[path = "../../../xtask/src/install_check/app.rs"]
mod install_check_app;

type Outcome = Result<(), Box<dyn std::error::Error>>;
