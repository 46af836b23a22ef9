//! Sizes that do not fit a process whose memory is capped, as by `ulimit -v`.

use std::panic::{self, AssertUnwindSafe};

use burn::tensor::{DType, Device, Int, Tensor};
use burn_kindling::nn::*;
use burn_kindling::*;

use super::sizes::assert_too_large;
use super::{Batch, GROWING, POOLING};
use crate::harness::*;

/// Lets this process map only `bytes` more. The cap counts from here, because drivers map far more
/// than they use.
fn cap_memory(bytes: u64) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let mapped = status.lines().find_map(|line| line.strip_prefix("VmSize:"));
    let kib: u64 = mapped
        .unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse()
        .unwrap();
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: both calls are given a pointer to a live `rlimit`.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_AS, &mut limit), 0);
        limit.rlim_cur = limit.rlim_max.min(kib * 1024 + bytes);
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &limit), 0);
    }
}

/// Runs `body` in a child process that has 4 GB to spare once the devices have started.
fn in_4_gb(body: impl FnOnce()) {
    alone(|| {
        device().sync().unwrap();
        cap_memory(4_000_000_000);
        body();
    });
}

#[test]
fn constructors_return_an_error() {
    in_4_gb(|| {
        for device in devices() {
            let error = Segments::from_sorted_ids(&[0], 2_000_000_000, &device).unwrap_err();
            assert!(
                matches!(
                    error,
                    SegmentsError::OutOfMemory {
                        segments: 2_000_000_000,
                        ..
                    }
                ),
                "{error}"
            );
            assert!(
                error
                    .to_string()
                    .contains("2000000000 segments are too large"),
                "{error}"
            );

            let ones = |count: usize| Tensor::<1, Int>::ones([1], &device).expand([count]);
            let error = Segments::from_lengths_tensor(ones(2_000_000_000)).unwrap_err();
            assert!(
                matches!(error, SegmentsError::OutOfMemory { .. }),
                "{error}"
            );
            let error = Ids::from_tensor(ones(2_000_000_000), 2).unwrap_err();
            assert!(
                matches!(
                    error,
                    IdsError::OutOfMemory {
                        count: 2_000_000_000,
                        ..
                    }
                ),
                "{error}"
            );
            let error = Ids::from_tensor(ones(1 << 40), 2).unwrap_err();
            assert!(matches!(error, IdsError::TooLarge { .. }), "{error}");
        }
    });
}

#[test]
fn stock_ops_and_layers_refuse_by_name() {
    in_4_gb(|| {
        let device = Device::flex();
        let batch = Batch::new(100_000_000, DType::F32, &device);
        for (name, op) in GROWING.iter().chain(POOLING) {
            assert_too_large(name, || op(&batch));
        }
        let (x, segments) = (Tensor::ones([1, 1], &device), Segments::single(1, &device));
        let length = PadOptions::new().with_length(1_000_000_000);
        assert_too_large("pad", || pad(x, &segments, length));
        assert_too_large("padding_mask", || padding_mask(&segments, 3_000_000_000));
        let keys = Tensor::<2, Int>::ones([1, 1], &device);
        assert_too_large("Ids::hashed", || Ids::hashed(keys, 5, 500_000_000, 0));
        assert_too_large("EmbeddingBag", || {
            EmbeddingBagConfig::new(1 << 30, 2).init(&device)
        });
        // Either of its two weights would fit.
        assert_too_large("MinGru", || MinGruConfig::new(25_000, 25_000).init(&device));
        let deep = WindowEncoderConfig::new(0).with_depth(100_000_000);
        assert_too_large("WindowEncoder", || deep.init(&device));
    });
}

#[test]
fn a_long_segment_takes_no_memory_on_flex() {
    alone(|| {
        device().sync().unwrap();
        cap_memory(100_000_000);
        let device = Device::flex();
        let segments = Segments::single(4_000_000_000, &device);
        assert_eq!(
            (segments.rows(), segments.longest()),
            (4_000_000_000, 4_000_000_000)
        );
        assert_too_large("padding_mask", || padding_mask(&segments, 4_000_000_000));
        assert_too_large("segment_broadcast", || {
            segment_broadcast(Tensor::ones([1, 1], &device), &segments)
        });
    });
}

/// An estimate that is too low would abort the process here.
#[test]
fn the_largest_size_that_a_stock_op_accepts_runs() {
    alone(|| {
        // Each of Flex's threads keeps a buffer for matmuls, and many would take half this small cap.
        // SAFETY: the process runs only this test, which has started no thread.
        unsafe { std::env::set_var("RAYON_NUM_THREADS", "2") };
        let device = Device::flex().autodiff();
        // This starts Flex's threads, whose stacks count too.
        cumsum(Tensor::<1>::ones([1 << 20], &device), 0).into_data();
        // Map each tensor by itself, as glibc does at the sizes that real caps allow.
        // SAFETY: this only sets a parameter of the allocator.
        unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 10) };
        // A backtrace of each refusal would take its memory from under the cap.
        panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
        for tracked in [false, true] {
            for (name, op) in GROWING.iter().chain(POOLING) {
                // Burn frees the graphs of earlier ops at a backward pass.
                Tensor::<1>::ones([1], &device)
                    .require_grad()
                    .neg()
                    .backward();
                cap_memory(70_000_000);
                let mut sizes = std::iter::successors(Some(1_000_000), |rows| Some(rows * 7 / 8));
                sizes.find(|&rows| {
                    let mut batch = Batch::new(rows, DType::F32, &device);
                    batch.x = batch.x().set_require_grad(tracked);
                    let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| op(&batch))) else {
                        return true;
                    };
                    let message = panic.downcast_ref::<String>().expect(name);
                    assert!(
                        message.contains("too large") && rows > 1000,
                        "{name}: {message}"
                    );
                    false
                });
            }
        }
    });
}
