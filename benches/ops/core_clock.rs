//! The core clock of an NVIDIA GPU, from `nvidia-smi`.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use cubecl::prelude::Client;

/// In MHz. An idle card slows down, so `work` is repeated until the answer has come.
pub fn megahertz(client: &Client, mut work: impl FnMut()) -> Result<u32> {
    let card = client.properties().identity.physical.as_ref();
    let address = card.and_then(|card| card.pci_address);
    let mut query = Command::new("nvidia-smi")
        .args(["--query-gpu=clocks.sm", "--format=csv,noheader,nounits"])
        .arg(address.map_or("--id=0".to_owned(), |address| format!("--id={address}")))
        .stdout(Stdio::piped())
        .spawn()
        .context("--clock needs nvidia-smi")?;
    while query.try_wait()?.is_none() {
        work();
    }
    let output = query.wait_with_output()?;
    let answer = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success(), "nvidia-smi failed: {answer}");
    let clock = answer.trim().parse();
    clock.with_context(|| format!("nvidia-smi gave {answer:?} for the clock"))
}
