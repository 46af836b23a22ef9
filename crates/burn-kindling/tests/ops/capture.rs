//! A training step under Burn's graph capture.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param};
use burn::optim::{GradientsParams, SgdConfig};
use burn::tensor::{DType, Device, Int, Tensor, capture, kind::Basic};
use burn_kindling::nn::*;
use burn_kindling::{ScanOp, ScanOptions, Segments, maxout, scan};
use cubecl::logging::{LaunchObservation, LaunchObserver};
use kindling_catalogue::Tier;

use crate::harness::*;

const ROWS: usize = 2048;
const LENGTHS: [usize; 5] = [1500, 1, 0, 47, 500];
const WIDTH: usize = 8;
/// Features, maxout pieces and window slots alike. So every matmul is `[ROWS, 24]` by `[24, 24]`,
/// and only that and its two gradients are tuned.
const THREE: usize = 3;
const RATE: f64 = 0.05;
const REPLAYS: u64 = 3;

#[derive(Module, Debug)]
struct Model {
    embed: HashEmbed,
    gru: MinGru,
    encoder: WindowEncoder,
    pool: SegmentPool,
}

impl Model {
    fn new(device: &Device) -> Self {
        let encoder = WindowEncoderConfig::new(WIDTH).with_depth(1);
        Self {
            embed: HashEmbedConfig::new(64, WIDTH).init(device),
            gru: MinGruConfig::new(THREE * WIDTH, THREE * WIDTH).init(device),
            encoder: encoder.with_dropout(0.0).init(device),
            pool: SegmentPoolConfig::new(vec![Pooling::Mean, Pooling::Max]).init(device),
        }
    }

    fn loss(&self, batch: &Batch, segments: &Segments) -> Tensor<1> {
        let x = self.embed.forward(batch.ids.clone());
        let x = self.gru.forward_packed(x, segments, None);
        let x = long_scan(x.clone()) / (ROWS * WIDTH) as f64 + x;
        let x = self.encoder.forward(maxout(x, THREE), segments);
        let error = self.pool.forward(x, segments) - batch.targets.clone();
        error.square().mean()
    }
}

/// One sequence of many tiles, so that each looks back at the totals of those before.
fn long_scan(x: Tensor<2>) -> Tensor<2> {
    scan(x, ScanOp::Sum, ScanOptions::flat())
}

struct Batch {
    ids: Tensor<2, Int>,
    targets: Tensor<2>,
}

impl Batch {
    fn new(seed: u64, device: &Device) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Few ids, and others for each seed, so that the gradients differ much between batches.
        let ids = Array::from_fn(&[ROWS, THREE], |_| (10 * seed + rng.u64(..10)) as f64);
        let targets = random(&[LENGTHS.len(), 2 * WIDTH], seed);
        Self {
            ids: upload(&ids, DType::I32, device),
            targets: upload(&targets, DType::F32, device),
        }
    }
}

/// Puts `values` in the buffer of `tensor`, to which nothing else may refer.
pub fn overwritten<const D: usize, K: Basic>(
    tensor: Tensor<D, K>,
    values: Tensor<D, K>,
) -> Tensor<D, K> {
    tensor.slice_assign(values.dims().map(|size| 0..size), values)
}

/// Gradient descent within the weights' own buffers, where the next replay will read them.
/// Burn's optimizers return new tensors instead.
struct Descend<'a>(&'a GradientsParams);

impl ModuleMapper for Descend<'_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let gradient = self.0.get::<D>(param.id).expect("every weight is used");
        param.map(|weight| {
            let weight = weight.inner();
            let next = weight.clone() - gradient * RATE;
            Tensor::from_inner(overwritten(weight, next)).require_grad()
        })
    }
}

/// Gives each weight a buffer of its own.
struct Duplicate;

impl ModuleMapper for Duplicate {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|weight| Tensor::from_data(weight.to_data(), &weight.device()).require_grad())
    }
}

/// Each of a model's weights, or else its gradient.
fn read(model: &Model, gradients: Option<&GradientsParams>) -> Vec<Array> {
    struct Reader<'a>(Option<&'a GradientsParams>, Vec<Array>);

    impl ModuleVisitor for Reader<'_> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.1.push(download(match self.0 {
                Some(gradients) => gradients.get::<D>(param.id).unwrap(),
                None => param.val(),
            }));
        }
    }

    let mut reader = Reader(gradients, Vec::new());
    model.visit(&mut reader);
    reader.1
}

/// Both sides run the same kernels on the same weights, but Fusion may group the ops otherwise.
#[track_caller]
fn assert_all_agree(actual: &[Array], expected: &[Array], context: &str) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let largest = expected.largest_magnitude();
        assert!(largest > 0.0, "{context} {index} is all zeros");
        let context = format!("{context} {index}");
        assert_within(actual, expected, 0.0, 1e-4 * largest, &context);
    }
}

/// While CUDA records, another test's allocation or sync would abort the capture.
#[test]
fn replays_train_as_eager_steps_do() {
    // Only a GPU has graphs, and a software device takes long to tune the matmuls.
    if runs(Tier::Gpu, &device()) {
        alone(train_by_replays);
    }
}

fn train_by_replays() {
    // Each op fused into a matmul would be tuned afresh.
    #[cfg(feature = "fusion")]
    burn_cubecl::fusion::remove("Matmul").unwrap();
    let device = device();
    assert_scan_looks_back(&device);
    device.seed(0);
    let segments = Segments::from_lengths(&LENGTHS, &device).unwrap();
    let model = Model::new(&device.clone().autodiff()).map(&mut Duplicate);
    let (model, batch) = (
        RefCell::new(Some(model)),
        RefCell::new(Batch::new(0, &device)),
    );

    let mut graph = capture(&device, || {
        let before = model.take().unwrap();
        let loss = before.loss(&batch.borrow(), &segments);
        let gradients = GradientsParams::from_grads(loss.backward(), &before);
        let loss = loss.inner();
        model.replace(Some(before.map(&mut Descend(&gradients))));
        (loss, gradients)
    });
    // Burn hides why a recording failed, but what it should have written carries the cause.
    if !graph.is_hardware()
        && let Err(cause) = graph.output().0.try_to_data()
    {
        panic!("the capture failed: {cause}");
    }
    match cube_device() {
        Some(cubecl::Device::Cuda(_)) => assert!(graph.is_hardware(), "the capture failed"),
        _ if graph.is_hardware() => announce("capture was tested, but not with CUDA's graphs"),
        _ => announce("only capture's fallback was tested, which runs the step again"),
    }

    let current = || model.borrow().clone().unwrap();
    for seed in 1..=REPLAYS {
        let eager = current().map(&mut Duplicate);
        let loss = eager.loss(&Batch::new(seed, &device), &segments);
        let gradients = GradientsParams::from_grads(loss.backward(), &eager);
        let (loss, eager_gradients) = (download(loss), read(&eager, Some(&gradients)));
        let eager = SgdConfig::new().init().step(RATE, eager, gradients);

        let (Batch { ids, targets }, mut held) = (Batch::new(seed, &device), batch.borrow_mut());
        held.ids.inplace(|old| overwritten(old, ids));
        held.targets.inplace(|old| overwritten(old, targets));
        drop(held);
        // SAFETY: the model, the batch and the segments outlive the graph, and only this thread
        // uses them.
        let (replayed_loss, gradients) = unsafe { graph.replay() };

        let context = |part| format!("replay {seed}, {part}");
        let replayed_loss = download(replayed_loss.clone());
        assert_all_agree(&[replayed_loss], &[loss], &context("loss"));
        let gradients = read(&current(), Some(gradients));
        assert_all_agree(&gradients, &eager_gradients, &context("gradient"));
        assert_all_agree(
            &read(&current(), None),
            &read(&eager, None),
            &context("weight"),
        );
    }
}

/// A look-back is two launches: one clears the tile states, and every replay must repeat that.
fn assert_scan_looks_back(device: &Device) {
    struct Count(AtomicUsize);

    impl LaunchObserver for Count {
        fn launched(&self, _kernel: &'static str) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    if matches!(cube_device(), None | Some(cubecl::Device::Cpu(_))) {
        return announce("scans do not look back on this device, so no look-back was captured");
    }
    let x = Tensor::ones([ROWS, THREE * WIDTH], device);
    device.sync().unwrap();
    let count = Arc::new(Count(AtomicUsize::new(0)));
    let _observation = LaunchObservation::new(count.clone());
    long_scan(x).into_data();
    let launches = count.0.load(Ordering::Relaxed);
    assert_eq!(launches, 2, "the scan does not look back");
}
