//! Runs named ops, forward and backward, for the scripts in `../scripts`.
//!
//! It writes a line of JSON that describes the device and the catalogue's cases, then answers each
//! line of standard input with one more. `cargo xtask conformance` starts it, and `BURN_DEVICE`
//! chooses the device.

mod call;
mod layers;
mod models;
mod optimizer;
mod parameters;
mod wire;

use std::io::{self, BufRead};
use std::panic::{self, AssertUnwindSafe};

use anyhow::{Context, Result};
use burn::tensor::Device;
use burn_kindling::{is_accelerated, kernel_launches};
use kindling_support::device::{DeviceChoice, select_for_models};
use serde_json::{Value, json};

use crate::wire::{Element, Reply, Request};

fn main() -> Result<()> {
    let device = select_for_models(DeviceChoice::Auto)?;
    let mut types = Element::ALL.to_vec();
    types.retain(|element| device.supports_dtype(element.dtype()));
    let greeting = json!({
        "runtime": std::env::var("BURN_DEVICE")?,
        "accelerated": is_accelerated(&device),
        "examples": std::env::current_exe()?.parent(),
        "types": types,
        "cases": cases(),
    });
    println!("{greeting}");

    // Refusals are expected in some cases, and reach the script in the reply.
    panic::set_hook(Box::new(|_| {}));
    let device = device.autodiff();
    for line in io::stdin().lock().lines() {
        println!("{}", serde_json::to_string(&answer(&line?, &device))?);
    }
    Ok(())
}

/// The cases that are compared with each op's PyTorch twin.
fn cases() -> Vec<Value> {
    let mut cases = Vec::new();
    for entry in kindling_catalogue::entries() {
        let examples = entry.examples.iter().map(|(_, case)| case);
        for case in examples.chain(&entry.conformance) {
            cases.extend(case.dtypes.iter().map(|&dtype| entry.describe(case, dtype)));
        }
    }
    cases
}

fn answer(line: &str, device: &Device) -> Reply {
    match panic::catch_unwind(AssertUnwindSafe(|| run(line, device))) {
        Ok(Ok(reply)) => reply,
        Ok(Err(error)) => Reply::Error(format!("{error:#}")),
        Err(panic) => {
            let literal = panic.downcast_ref::<&str>().copied();
            let message = literal.or(panic.downcast_ref::<String>().map(String::as_str));
            Reply::Error(message.unwrap_or("a panic with no message").to_owned())
        }
    }
}

fn run(line: &str, device: &Device) -> Result<Reply> {
    let request: Request = serde_json::from_str(line).context("bad request")?;
    let before = kernel_launches();
    Ok(Reply::Done {
        arrays: call::run(&request, device)?,
        launched: kernel_launches() > before,
    })
}
