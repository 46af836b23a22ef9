//! Threads that share a device get the bits that one thread does.

use std::sync::Barrier;
use std::thread;

use burn::tensor::Tensor;
use kindling_catalogue::{Tier, entries};

use super::job::{FEW_ROWS, Job, bits, cases_of};
use crate::harness::*;

const THREADS: usize = 8;

fn read(results: Vec<Tensor<1>>, name: &str) -> Vec<Vec<u32>> {
    results.into_iter().map(|own| bits(own, name)).collect()
}

fn with_its_bits(job: Job) -> (Job, Vec<Vec<u32>>) {
    let expected = read(job.run(), &job.name);
    (job, expected)
}

#[test]
fn eight_threads_get_the_bits_that_one_does() {
    let (rows, rounds) = if is_gpu() { (8000, 5) } else { (FEW_ROWS, 1) };
    // The quick tier takes a sample of the ops, as the threads' queues are the same for them all.
    let stride = if runs(Tier::Gpu, &device()) { 1 } else { 6 };
    let entries = entries().into_iter().step_by(stride);
    let cases: Vec<_> = entries.flat_map(|entry| cases_of(&entry, rows)).collect();
    let jobs = |seed: usize| -> Vec<_> {
        let job = |case| with_its_bits(Job::new(case, seed as u64));
        cases.iter().map(job).collect()
    };
    let (shared, own): (_, Vec<_>) = (jobs(THREADS), (0..THREADS).map(jobs).collect());
    let start = Barrier::new(THREADS);

    let work = |seed: usize| {
        start.wait();
        let mut unread = Vec::new();
        // Each starts at another case, so that different kernels overlap.
        for step in 0..rounds * cases.len() {
            let case = (step + 3 * seed) % cases.len();
            let (job, expected) = &own[seed][case];
            // Data made here, made by the first thread, and in use by all the others.
            for (job, expected, whose) in [
                (Job::new(&cases[case], seed as u64), expected, "its own"),
                (job.clone(), expected, "given"),
                (shared[case].0.clone(), &shared[case].1, "shared"),
            ] {
                let context = format!("{} on thread {seed}, with {whose} data", job.name);
                let results = job.run();
                if whose == "given" && step < cases.len() {
                    unread.push((results, expected, context));
                } else {
                    assert!(read(results, &context) == *expected, "{context}");
                }
            }
        }
        unread
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS)
            .map(|seed| scope.spawn(move || work(seed)))
            .collect();
        for (results, expected, context) in threads.into_iter().flat_map(|own| own.join().unwrap())
        {
            assert!(
                read(results, &context) == *expected,
                "{context}, read elsewhere"
            );
        }
    });
}
