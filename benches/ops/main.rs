//! Times every case of `benches/cases.json` against stock Burn, and writes the result file that
//! `benches/torch_peers.py` then completes. `docs/performance.md` gives the method.

mod activation;
mod case;
mod contest;
mod copy;
mod elementwise;
mod embedding;
mod patches;
mod ragged;
mod ragged_gather;
mod ragged_softmax;
mod report;
mod scan;
mod stock_scan;
mod timer;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::{Parser, value_parser};
use kindling_support::device::{self, DeviceChoice};

use self::case::Case;
use self::contest::Arena;
use self::report::{Pass, Report};

/// Times each op in Kindling and in stock Burn, against the device's copy bandwidth.
#[derive(Parser)]
#[command(name = "bench")]
struct Args {
    /// Run only the cases whose "op/case/dtype" contains one of these
    filters: Vec<String>,
    /// Where to run
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,
    /// Write the results to this JSON file, in place of all the op results that it has
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Time Kindling's forward and backward passes alone, unchecked: for tuning and profiling
    #[arg(long)]
    no_peers: bool,
    /// Also time Burn's unfold4d and fold4d. They are convolutions, which take minutes to tune
    #[arg(long)]
    convolutions: bool,
    /// Also print the kernels behind each figure, with their times on the device
    #[arg(long)]
    profile: bool,
    /// Milliseconds to spend measuring each figure
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    millis: u64,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// Runs the benchmark.
pub fn main() -> Result<()> {
    let args = Args::parse();
    let cases = Case::all()?;
    let mut runs = Vec::new();
    for case in &cases {
        for &(dtype, name) in case.dtypes() {
            let label = format!("{}/{}/{name}", case.op, case.case);
            if args.filters.is_empty() || args.filters.iter().any(|part| label.contains(part)) {
                runs.push((label, case, dtype, name));
            }
        }
    }
    ensure!(
        !runs.is_empty(),
        "no case matches; benches/cases.json lists them"
    );

    let device = device::select(args.device)?;
    let mut arena = Arena::new(device, args.millis, !args.no_peers)?;
    arena.convolutions = args.convolutions;
    arena.profile = args.profile;
    let copy_gb_per_s = copy::gb_per_s(&mut arena);
    let mut report = Report::new(&arena.client, copy_gb_per_s);

    let mut failures = Vec::new();
    for (label, case, dtype, name) in runs {
        if !arena.device.supports_dtype(dtype) {
            eprintln!("{label}: left out, as the device has no {name}");
            continue;
        }
        arena.begin(label.clone(), dtype, case.is_chart());
        // One case that fails, in stock Burn perhaps, should not cost the rest of a long run.
        match catch_unwind(AssertUnwindSafe(|| run(&mut arena, case))) {
            Ok(Ok(passes)) => report.add(case, name, passes),
            Ok(Err(error)) => failures.push(format!("{label}: {error}")),
            Err(_) => failures.push(format!("{label}: panicked")),
        }
        // After every case, so that a run that is cut short keeps what it measured.
        if let Some(path) = &args.out {
            report.write(path)?;
        }
    }
    report.print();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn run(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    match case.op.as_str() {
        "seq2col" => ragged::seq2col(arena, case),
        "segment_sum" | "segment_mean" | "segment_max" | "segment_min" => ragged::pool(arena, case),
        "segment_softmax" => ragged_softmax::softmax(arena, case),
        "segment_broadcast" => ragged_gather::broadcast(arena, case),
        "segment_first" | "segment_last" => ragged_gather::end_rows(arena, case),
        "pad" => ragged_gather::pad(arena, case),
        "unpad" => ragged_gather::unpad(arena, case),
        "maxout" => activation::maxout(arena, case),
        "mish" => activation::mish(arena, case),
        "cumsum" | "cumprod" | "logcumsumexp" => scan::scan(arena, case),
        "linear_recurrence" => scan::recurrence(arena, case),
        "gated_recurrence" => scan::gated_recurrence(arena, case),
        "im2col" => patches::im2col(arena, case),
        "col2im" => patches::col2im(arena, case),
        "scale_bias" => elementwise::scale_bias(arena, case),
        "pairwise_scalar" => elementwise::pairwise_scalar(arena, case),
        "embedding_bag" => embedding::embedding_bag(arena, case),
        other => bail!("cases.json names an unknown op, {other}"),
    }
}
