//! `install` changes the whole process and must come before any tensor op, so each test here runs
//! its body in a process of its own.

use burn_kindling::{InstallError, install, install_top_k};

use crate::harness::*;

#[cfg(not(all(feature = "fusion", feature = "_cube")))]
#[test]
fn without_fusion_it_says_so() {
    alone(|| {
        assert_eq!(install(), Err(InstallError::NoFusion));
        assert_eq!(install_top_k(), Err(InstallError::NoFusion));
        let sums = burn::tensor::Tensor::<1>::ones([3], &device()).cumsum(0);
        assert_eq!(download(sums).data, [1.0, 2.0, 3.0]);
        assert_eq!(burn_kindling::kernel_launches(), 0);
    });
}

#[cfg(all(feature = "fusion", feature = "_cube"))]
mod with_fusion {
    use burn::tensor::{DType, Device, Int, Tensor};
    use burn_kindling::{kernel_launches, top_k};

    use super::*;

    /// As [`alone`], on the CubeCL device under test.
    fn on_cube(body: impl FnOnce(Device)) {
        if cube_device_for("`install`").is_some() {
            alone(|| body(device()));
        }
    }

    fn installed(body: impl FnOnce(Device)) {
        on_cube(|device| {
            install().unwrap();
            body(device);
        });
    }

    /// Checks that `program` gives on `device` what it does on Flex, with `scans` of our kernels.
    /// These scans are small enough to be one launch each.
    #[track_caller]
    fn agree(device: &Device, scans: u64, program: impl Fn(&Device) -> Vec<Array>) {
        let before = kernel_launches();
        let results = program(device);
        assert_eq!(kernel_launches() - before, scans, "launches");
        for (i, (actual, expected)) in results.iter().zip(program(&Device::flex())).enumerate() {
            assert_close(actual, &expected, DType::F32, &format!("result {i}"));
        }
    }

    fn matrix(shape: [usize; 2], device: &Device) -> Tensor<2> {
        upload(&random(&shape, 1), DType::F32, device)
    }

    #[test]
    fn a_late_call_is_refused_and_changes_nothing() {
        on_cube(|device| {
            download(Tensor::<1>::ones([3], &device) + 1);
            assert_eq!(install(), Err(InstallError::TooLate));
            assert_eq!(install(), Err(InstallError::TooLate));
            agree(&device, 0, |device| {
                vec![download(matrix([3, 5], device).cumsum(1))]
            });
        });
    }

    #[test]
    fn one_install_does_not_bring_another_or_let_it_come_late() {
        on_cube(|device| {
            install_top_k().unwrap();
            agree(&device, 0, |device| {
                vec![download(matrix([3, 5], device).cumsum(1))]
            });
            assert_eq!(install(), Err(InstallError::TooLate));
        });
    }

    #[test]
    fn each_form_of_topk_runs_our_kernel() {
        on_cube(|device| {
            install().unwrap();
            install_top_k().unwrap();
            // The second round runs what Fusion has cached, on another shape.
            for shape in [[3, 9], [5, 20]] {
                let distinct = kindling_catalogue::samples::distinct(&shape, [-99.0, 99.0], 1);
                // How many kernels a selection takes depends on the device.
                let (x, before) = (
                    upload::<2, _>(&distinct, DType::F32, &device),
                    kernel_launches(),
                );
                let floats: [Tensor<2>; 3] = [4, 3, 2].map(|k| top_k(x.clone(), k, 1).0);
                drop(floats.map(download));
                download(top_k(x.int(), 2, 1).0);
                let selections = kernel_launches() - before;
                agree(&device, selections + 1, |device| {
                    let x: Tensor<2> = upload(&distinct, DType::F32, device);
                    let (values, indices) = (x.clone() * 2).topk_with_indices(4, 1);
                    vec![
                        download(values),
                        download(indices),
                        download(x.clone().topk(3, 1).cumsum(1)),
                        download(x.clone().argtopk(2, 1)),
                        download(x.int().topk(2, 1)),
                    ]
                });
            }
        });
    }

    #[test]
    fn burns_linear_layer_runs_our_products() {
        on_cube(|device| {
            burn_kindling::install_matmul().unwrap();
            let program = |device: &Device, rows: usize| {
                let device = device.clone().autodiff();
                let [x, weight] =
                    [[rows, 12], [12, 8]].map(|shape| matrix(shape, &device).require_grad());
                let batched = x.clone().inner().reshape([2, rows / 2, 12]);
                let batched = download(batched.matmul(weight.clone().inner().unsqueeze()));
                let y = burn::tensor::module::linear(x.clone() * 2, weight.clone(), None);
                let grads = y.clone().backward();
                let [of_x, of_weight] = [
                    x.grad(&grads).map(download),
                    weight.grad(&grads).map(download),
                ];
                [batched, download(y), of_x.unwrap(), of_weight.unwrap()]
            };
            // The second round runs what Fusion has cached, on another shape.
            for rows in [80, 300] {
                let before = kernel_launches();
                let found = program(&device, rows);
                // Four products and the end of a split sum, besides any copy of the weight.
                let launches = kernel_launches() - before;
                assert!(launches >= 5, "{launches} launches for {rows} rows");
                for (found, expected) in found.iter().zip(program(&Device::flex(), rows)) {
                    assert_close(found, &expected, DType::F32, "a linear layer");
                }
            }
        });
    }

    #[test]
    fn each_cumulative_op_runs_our_scan() {
        installed(|device| {
            agree(&device, 4, |device| {
                let x = matrix([3, 8], device);
                let scans = [
                    Tensor::cumsum,
                    Tensor::cumprod,
                    Tensor::cummax,
                    Tensor::cummin,
                ];
                scans.map(|scan| download(scan(x.clone(), 1))).into()
            });
            agree(&device, 4, |device| {
                let x: Tensor<2, Int> =
                    upload(&random(&[3, 8], 2).map(f64::floor), DType::I32, device);
                let scans = [
                    Tensor::cumsum,
                    Tensor::cumprod,
                    Tensor::cummax,
                    Tensor::cummin,
                ];
                scans.map(|scan| download(scan(x.clone(), 1))).into()
            });
            agree(&device, 2, |device| {
                let x = Array::new(&[2, 4], [4.0, NAN, 6.0, 1.0, -INF, 2.0, 2.0, INF]);
                let x: Tensor<2> = upload(&x, DType::F32, device);
                vec![download(x.clone().cummax(1)), download(x.cummin(1))]
            });
            assert_eq!(download(matrix([0, 3], &device).cumsum(1)).shape, [0, 3]);
            for dtype in supported(&device, &[DType::F16, DType::BF16]) {
                let sums = Tensor::<1>::ones([4096], (&device, dtype)).cumsum(0);
                assert_eq!(download(sums).data[4095], 4096.0, "{dtype:?}");
            }
            assert_eq!(install(), Ok(()), "a second call");
        });
    }

    #[test]
    fn burns_backward_passes_run_our_scan() {
        type Op = fn(Tensor<2>, usize) -> Tensor<2>;
        // The forward scan, then those that Burn's gradient is made of. One is in its `arange`.
        let ops: [(Op, u64); 4] = [
            (Tensor::cumsum, 1 + 1),
            (Tensor::cumprod, 1 + 4),
            (Tensor::cummax, 1 + 3),
            (Tensor::cummin, 1 + 3),
        ];
        let x = Array::new(&[2, 4], [3.0, 0.0, 5.0, 5.0, 2.0, 2.0, -1.0, 0.5]);
        installed(|device| {
            for (op, scans) in ops {
                agree(&device, scans, |device| {
                    let device = device.clone().autodiff();
                    let leaf: Tensor<2> = upload(&x, DType::F32, &device).require_grad();
                    let value = op(leaf.clone(), 1);
                    let grads = (value.clone() * matrix([2, 4], &device)).backward();
                    vec![download(leaf.grad(&grads).unwrap()), download(value)]
                });
            }
        });
    }

    /// Each program runs several times, so that Burn's cached plans meet other shapes and dims.
    #[test]
    fn scans_among_other_ops_run_our_scan() {
        type Program = fn(Tensor<2>, usize) -> Vec<Tensor<2>>;
        let programs: [(u64, Program); 6] = [
            // One op is not worth fusing, and two are.
            (1, |x, dim| vec![(x * 2).cumsum(dim)]),
            (1, |x, dim| vec![((x * 2 + 1).cumsum(dim) - 3).abs()]),
            (2, |x, dim| {
                vec![(x.transpose().cumsum(dim) * 2).cummax(dim)]
            }),
            // Inputs that are used again must not be overwritten.
            (2, |x, dim| {
                vec![x.clone().cumsum(dim) + x.clone().cummax(dim), x]
            }),
            (1, |x, dim| {
                let y = x * 2 + 1;
                vec![y.clone().cumsum(dim) * y]
            }),
            // Unrelated work keeps Fusion waiting until the read.
            (2, |x, dim| {
                let unrelated = x.ones_like() * 3;
                let scanned = ((x * 2 + 1).cumsum(dim) - 1).abs().cummax(dim);
                vec![scanned, unrelated]
            }),
        ];
        installed(|device| {
            for (shape, dim) in [([3, 8], 1), ([5, 12], 1), ([5, 12], 0), ([3, 8], 1)] {
                for (scans, program) in programs {
                    agree(&device, scans, |device| {
                        program(matrix(shape, device), dim)
                            .into_iter()
                            .map(download)
                            .collect()
                    });
                }
            }
        });
    }

    /// The live tensors of a random graph, with its number of scans.
    fn graph(seed: u64, steps: usize, device: &Device) -> (Vec<Array>, u64) {
        let (mut rng, mut scans) = (fastrand::Rng::with_seed(seed), 0);
        let mut live = vec![matrix([4, 4], device), matrix([4, 4], device) + 1];
        for _ in 0..steps {
            let place = rng.usize(..live.len());
            let last_use = rng.bool() && live.len() > 2;
            let a = if last_use {
                live.remove(place)
            } else {
                live[place].clone()
            };
            let b = live[rng.usize(..live.len())].clone();
            let choice = rng.usize(..9);
            scans += u64::from(choice < 2);
            live.push(match choice {
                0 => a.cumsum(rng.usize(..2)),
                1 => a.cummax(rng.usize(..2)),
                2 => a * 0.5,
                3 => a.abs(),
                4 => a.transpose(),
                5 => a.flip([0]),
                6 => a.reshape([2, 8]).reshape([4, 4]),
                _ => a - b,
            });
        }
        (live.into_iter().rev().map(download).collect(), scans)
    }

    /// Branching graphs split into several blocks, and a shorter run cuts a cached plan short.
    #[test]
    fn random_graphs_run_our_scan() {
        installed(|device| {
            for seed in 0..20 {
                for steps in [14, 14, 9] {
                    let (_, scans) = graph(seed, steps, &Device::flex());
                    agree(&device, scans, |device| graph(seed, steps, device).0);
                }
            }
        });
    }
}
