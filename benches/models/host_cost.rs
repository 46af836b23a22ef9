//! What a call costs the host: the time of ops on a tensor too small to occupy the device.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use burn::tensor::{Device, Distribution, Tensor};
use burn_kindling::{
    BinaryOp, Segments, cumsum, maxout, mish, pairwise, scale_bias, segment_sum, seq2col,
};
use kindling_bench::launches;
use kindling_bench::models::record::{HostCost, Pair, median};

use super::connection::Connection;

pub const LABEL: &str = "host cost";

const SHAPE: [usize; 2] = [8, 16];
/// Calls between syncs.
const BURST: usize = 200;
const ROUNDS: usize = 9;

type Op<'a> = &'a dyn Fn(Tensor<2>) -> Tensor<2>;

pub fn run(connection: &mut Connection, millis: usize, device: &Device) -> Result<()> {
    let random = || Tensor::<2>::random(SHAPE, Distribution::Default, device);
    let (x, y) = (random(), random());
    let channels = Tensor::<1>::random([SHAPE[1]], Distribution::Default, device);
    let segments = Segments::from_lengths(&[3, SHAPE[0] - 3], device)?;
    // Fusion can merge neither of these with its neighbours.
    let stock: [(&str, Op); 2] = [("flip", &|x| x.flip([1])), ("cumsum", &|x| x.cumsum(1))];
    let ours: [(&str, Op); 7] = [
        ("mish", &mish),
        ("maxout", &|x| maxout(x, 2)),
        ("seq2col", &|x| seq2col(x, &segments, 1)),
        ("segment_sum", &|x| segment_sum(x, &segments)),
        ("cumsum", &|x| cumsum(x, 1)),
        ("scale_bias", &|x| {
            scale_bias(x, channels.clone(), channels.clone(), 1)
        }),
        ("pairwise", &|x| pairwise(x, y.clone(), BinaryOp::Add)),
    ];
    let ops = [&stock[..], &ours].concat();

    let mut launches = Vec::new();
    for &(name, op) in &ops {
        burst(op, &x, device)?;
        let mut outcome = Ok(());
        let count = launches::count(device, || outcome = burst(op, &x, device))?;
        outcome?;
        ensure!(
            count >= BURST,
            "{BURST} calls of {name} launched only {count} kernels"
        );
        launches.push(count as f64 / BURST as f64);
    }

    let times = connection.alone(|_| median_times(&ops, &x, millis, device))??;
    let cheapest = (0..stock.len()).min_by(|&a, &b| times[a].total_cmp(&times[b]));
    let cheapest = cheapest.expect("there are stock ops");
    let row = |index: usize| {
        let beside_stock = |figures: &[f64]| Pair {
            kindling: figures[index],
            burn: figures[cheapest],
        };
        HostCost {
            op: ops[index].0.to_owned(),
            stock_op: ops[cheapest].0.to_owned(),
            us: beside_stock(&times),
            launches: beside_stock(&launches),
        }
    };
    connection.record.host_cost = (stock.len()..ops.len()).map(row).collect();
    Ok(())
}

/// The rounds of the ops are interleaved, so that a change in the host's speed falls on them all.
fn median_times(
    ops: &[(&str, Op)],
    x: &Tensor<2>,
    millis: usize,
    device: &Device,
) -> Result<Vec<f64>> {
    let mut rounds = vec![Vec::new(); ops.len()];
    let round = Duration::from_millis(millis as u64) / ROUNDS as u32;
    for _ in 0..ROUNDS {
        for (&(_, op), times) in ops.iter().zip(&mut rounds) {
            times.push(microseconds_a_call(op, x, round, device)?);
        }
    }
    Ok(rounds.iter().filter_map(|times| median(times)).collect())
}

/// The results live until they are computed, so that Fusion skips none.
fn burst(op: Op, x: &Tensor<2>, device: &Device) -> Result<()> {
    let _results = Vec::from_iter((0..BURST).map(|_| op(x.clone())));
    Ok(device.sync()?)
}

fn microseconds_a_call(op: Op, x: &Tensor<2>, round: Duration, device: &Device) -> Result<f64> {
    device.sync()?;
    let (started, mut calls) = (Instant::now(), 0);
    while calls == 0 || started.elapsed() < round {
        burst(op, x, device)?;
        calls += BURST;
    }
    // Freeing the last results is part of the cost.
    device.sync()?;
    Ok(started.elapsed().as_secs_f64() * 1e6 / calls as f64)
}
