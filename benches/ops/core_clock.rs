//! The core clock of an NVIDIA GPU, from `nvidia-smi`.

use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};
use cubecl::prelude::Client;

/// A card at its power limit stays above this many percent of its highest clock.
const FULL_PERCENT: u32 = 85;

pub struct CoreClock {
    card: String,
    highest_mhz: u32,
}

impl CoreClock {
    pub fn of(client: &Client) -> Result<Self> {
        let physical = client.properties().identity.physical.as_ref();
        let address = physical.and_then(|card| card.pci_address);
        let card = address.map_or("0".to_owned(), |address| address.to_string());
        let highest_mhz = query(&card, "clocks.max.sm", thread::yield_now)?;
        Ok(Self { card, highest_mhz })
    }

    /// An idle card slows down, so `work` is repeated until the answer has come.
    pub fn megahertz(&self, work: impl FnMut()) -> u32 {
        query(&self.card, "clocks.sm", work).expect("nvidia-smi answered at the start")
    }

    pub fn is_full(&self, megahertz: u32) -> bool {
        megahertz * 100 >= self.highest_mhz * FULL_PERCENT
    }
}

fn query(card: &str, field: &str, mut work: impl FnMut()) -> Result<u32> {
    let mut query = Command::new("nvidia-smi")
        .args([format!("--query-gpu={field}"), format!("--id={card}")])
        .arg("--format=csv,noheader,nounits")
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
    clock.with_context(|| format!("nvidia-smi gave {answer:?} for {field}"))
}
