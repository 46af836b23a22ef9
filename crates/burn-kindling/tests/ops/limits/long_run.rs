//! Training on ever new lengths takes no more memory and no more kernels as it goes on.

use std::collections::HashSet;

use burn::tensor::{DType, Device, Tensor};
use burn_kindling::*;
use cubecl::MemoryScope;
use cubecl::launched::LaunchedKernels;

use crate::harness::*;

const TABLE_ROWS: usize = 1000;
const WIDTH: usize = 32;
const STEPS_BETWEEN_CHECKS: usize = 100;
const REPLAYS: usize = 4;

struct Trainer {
    device: Device,
    table: Tensor<2>,
    rng: fastrand::Rng,
}

impl Trainer {
    /// From few segments to many, some perhaps empty, and perhaps one long enough to be cut.
    fn new_lengths(&mut self) -> Vec<usize> {
        let rng = &mut self.rng;
        let [most, longest, outlier] =
            [[4, 30, 100], [4, 20, 60], [0, 400, 3000]].map(|choices| choices[rng.usize(..3)]);
        let shortest = rng.usize(..=1);
        let lengths = (0..rng.usize(1..=most)).map(|_| rng.usize(shortest..=longest));
        let mut lengths: Vec<usize> = lengths.collect();
        lengths.push(2 + rng.usize(..=outlier));
        rng.shuffle(&mut lengths);
        lengths
    }

    fn step(&mut self, lengths: &[usize]) {
        let segments = Segments::from_lengths(lengths, &self.device).unwrap();
        // Padded to its longest segment, one batch could outweigh all else.
        let cut = |&len: &usize| (0..=len / 64).map(move |piece| (len - 64 * piece).min(64));
        let pieces: Vec<usize> = lengths.iter().flat_map(cut).collect();
        let pieces = Segments::from_lengths(&pieces, &self.device).unwrap();
        let by_segment = || ScanOptions::dim(0).with_segments(&segments);
        let add = |a, b| pairwise::<2>(a, b, BinaryOp::Add);
        let [ids, pairs] = [1, 2].map(|each| {
            let ids = (0..each * segments.rows()).map(|_| self.rng.usize(..TABLE_ROWS));
            Ids::from_slice(&ids.collect::<Vec<_>>(), TABLE_ROWS, &self.device).unwrap()
        });
        let table = self.table.clone().autodiff().require_grad();

        let words = embedding_bag(table.clone(), &pairs, 2, BagMode::Sum);
        let mixed = maxout(seq2col(words.clone(), &segments, 1), 3);
        let states = gated_recurrence(mixed, words, None, by_segment());
        let peaks = scan(states.clone(), ScanOp::Max, by_segment());
        let states = add(peaks, affine(cumsum(states, 0), 1e-4, 0.0));
        let states = unpad(pad(states, &pieces, PadOptions::new()), &pieces);
        let topics = embedding_bag(table.clone(), &ids, &segments, BagMode::Mean);
        let scores = add(states.clone(), segment_broadcast(topics, &segments));
        let weights = segment_softmax(scores, &segments);
        let attended = pairwise(weights, states.clone(), BinaryOp::Mul);
        let loss = add(
            segment_sum(attended, &segments),
            segment_max(states, &segments),
        );

        let grad = table.grad(&loss.backward()).unwrap();
        self.table = pairwise(grad, table.inner(), BinaryOp::Axpy { alpha: -1e-5 });
    }

    /// The distinct kernels of `steps` steps, Burn's included. Each is compiled once.
    fn train(&mut self, steps: usize) -> HashSet<u128> {
        self.kernels_of(|trainer| {
            for _ in 0..steps {
                let lengths = trainer.new_lengths();
                trainer.step(&lengths);
            }
        })
    }

    fn kernels_of(&mut self, work: impl FnOnce(&mut Self)) -> HashSet<u128> {
        let launched = LaunchedKernels::new();
        work(self);
        self.device.sync().unwrap();
        launched.finish().into_iter().collect()
    }
}

#[test]
fn new_lengths_take_no_more_memory_and_no_new_kernels() {
    // Both counts are of the whole process.
    alone(train_for_long);
}

fn train_for_long() {
    let Some(cube) = cube_device_for("a long run") else {
        return;
    };
    let (warm_up, steps) = if is_gpu() { (1000, 10_000) } else { (100, 200) };
    if !is_gpu() {
        announce(&format!(
            "this device is not a GPU, so a long run has {steps} steps"
        ));
    }
    let client = cube.client();
    let usage = || client.memory_report(MemoryScope::Device).usage();
    let first = random(&[TABLE_ROWS, WIDTH], 1);
    let mut trainer = Trainer {
        device: device(),
        table: upload(&first, DType::F32, &device()),
        rng: fastrand::Rng::with_seed(1),
    };
    // CubeCL caches launch arguments up to a bound of its own, which a cleanup empties.
    let held_at_rest = |trainer: &mut Trainer| {
        trainer.kernels_of(|trainer| trainer.step(&[3, 4]));
        client.memory_cleanup().unwrap();
        let usage = usage();
        (usage.number_allocs, usage.bytes_in_use)
    };

    let mut known = trainer.train(warm_up);
    known.extend(trainer.kernels_of(|trainer| {
        // A scan has variants for whole runs, whole tiles and one tile, which chance is slow to find.
        for power in 1..12 {
            trainer.step(&[1 << power]);
            trainer.step(&[3 << power]);
            trainer.step(&[(1 << power) + 1]);
        }
        // Far larger than any later batch, since those scatter over the pool's pages by chance.
        trainer.step(&[60; 1000]);
    }));
    let (warm, reserved) = (known.len(), usage().bytes_reserved);
    let held = held_at_rest(&mut trainer);

    for done in (0..steps).step_by(STEPS_BETWEEN_CHECKS) {
        let rng = trainer.rng.clone();
        let launched = trainer.train(STEPS_BETWEEN_CHECKS);
        // CubeCL briefly holds a new buffer from its own thread, and an op that would overwrite it
        // then takes its other variant. Unlike a kernel that new lengths need, that does not recur.
        let mut new = &launched - &known;
        for _ in 0..REPLAYS {
            if !new.is_empty() {
                trainer.rng = rng.clone();
                new = &new & &trainer.train(STEPS_BETWEEN_CHECKS);
            }
        }
        assert_eq!(new.len(), 0, "new kernels after step {done}");
        known.extend(launched);
        let now = usage().bytes_reserved;
        assert!(
            now <= reserved,
            "{reserved} bytes grew to {now} after step {done}"
        );
    }
    assert_eq!(held_at_rest(&mut trainer), held, "buffers and bytes in use");
    announce(&format!(
        "{steps} steps took at most {reserved} bytes, {warm} kernels, and {} more by chance",
        known.len() - warm
    ));

    let last = download(trainer.table.clone());
    assert!(last != first && last.data.iter().all(|value| value.is_finite()));
    let wider_window = trainer.kernels_of(|trainer| {
        let segments = Segments::single(TABLE_ROWS, &trainer.device);
        seq2col(trainer.table.clone(), &segments, 2).into_data();
    });
    assert!(!wider_window.is_subset(&known), "a new variant went unseen");
}
