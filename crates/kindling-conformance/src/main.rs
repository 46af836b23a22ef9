//! Runs named ops, forward and backward, for the scripts in `conformance/`.
//!
//! It writes a line of JSON that describes the device, then answers each line of standard input
//! with one more. `cargo xtask conformance` starts it; `BURN_DEVICE` chooses the device.

mod call;
mod layers;
mod ops;
mod wire;

use std::io::{self, BufRead};
use std::panic::{self, AssertUnwindSafe};

use anyhow::{Context, Result};
use burn::tensor::Device;
use burn_kindling::{is_accelerated, kernel_launches};
use kindling_support::device::{DeviceChoice, select_for_models};
use serde_json::json;

use crate::call::Call;
use crate::wire::{Element, Reply, Request};

fn main() -> Result<()> {
    let device = select_for_models(DeviceChoice::Auto)?;
    let mut types = Element::ALL.to_vec();
    types.retain(|element| device.supports_dtype(element.dtype()));
    let greeting = json!({
        "runtime": std::env::var("BURN_DEVICE")?,
        "accelerated": is_accelerated(&device),
        "types": types,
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
    let mut call = Call::new(&request, device);
    ops::run(&request.op, &mut call)?;
    Ok(Reply::Done {
        arrays: call.into_results(),
        launched: kernel_launches() > before,
    })
}
