//! One batch split over two devices, as burn-train's multi-device strategy splits it.

use std::ops::Range;
use std::thread;

use burn::module::Module;
use burn::optim::{GradientsAccumulator, GradientsParams};
use burn::tensor::{DType, Device, Tensor, activation::sigmoid};
use burn_kindling::nn::*;
use burn_kindling::{ScanOptions, Segments, linear_recurrence, maxout, mish};
use cubecl::device::WgpuDeviceKind;

use crate::harness::*;

const LENGTHS: [usize; 6] = [9, 1, 0, 14, 30, 2];
const WIDTH: usize = 6;

/// It has no matmul, so nothing rounds through TF32 and devices agree as closely as their ops do.
#[derive(Module, Debug)]
struct Model {
    embed: HashEmbed,
    window: ExpandWindow,
    affine: ScaleBias,
    pool: SegmentPool,
}

impl Model {
    fn new(device: &Device) -> Self {
        let mut model = Self {
            embed: HashEmbedConfig::new(32, WIDTH).init(device),
            window: ExpandWindowConfig::new(1).init(),
            affine: ScaleBiasConfig::new(3 * WIDTH).init(device),
            pool: SegmentPoolConfig::new(vec![Pooling::Mean, Pooling::Max]).init(device),
        };
        let table = upload(&random(&[32, WIDTH], 1), DType::F32, device);
        model.embed.weight = model.embed.weight.map(|_| table.require_grad());
        model
    }

    /// Of the summed loss of some of the sequences, with the batch and the work on `device`.
    fn gradients(&self, sequences: Range<usize>, device: &Device) -> GradientsParams {
        let model = self.clone().fork(device);
        let first_row: usize = LENGTHS[..sequences.start].iter().sum();
        let segments = Segments::from_lengths(&LENGTHS[sequences], device).unwrap();
        let ids = Array::from_fn(&[segments.rows(), 1], |row| (first_row + row) as f64);

        let x = model.embed.forward(upload(&ids, DType::I32, device));
        let x = model.affine.forward(model.window.forward(x, &segments));
        let x = maxout(x, 3);
        let along = ScanOptions::dim(0).with_segments(&segments);
        let x = linear_recurrence(sigmoid(-x.clone()), mish(x), None, along);
        // `backward` starts from ones, which spares each device the tuning of a stock `sum`.
        let loss = model.pool.forward(x, &segments).square();
        assert_eq!(loss.device(), *device);
        GradientsParams::from_grads(loss.backward(), &model)
    }

    fn read(&self, gradients: &GradientsParams) -> [Array; 3] {
        let vector = |id| -> Tensor<1> { gradients.get(id).unwrap() };
        [
            download(gradients.get::<2>(self.embed.weight.id).unwrap()),
            download(vector(self.affine.weight.id)),
            download(vector(self.affine.bias.as_ref().unwrap().id)),
        ]
    }
}

/// Every other device that is present. wgpu's default device and the same adapter named outright
/// are two devices to Burn, each with its own memory.
fn partners() -> Vec<Device> {
    let cubes = [
        cubecl::Device::cuda(1),
        cubecl::Device::wgpu(WgpuDeviceKind::DiscreteGpu(0)),
        cubecl::Device::wgpu(WgpuDeviceKind::Cpu),
    ];
    let cubes = cubes.into_iter().flatten().map(Device::new);
    cubes.chain([Device::flex()]).collect()
}

#[test]
fn a_split_batch_gives_the_gradients_of_the_whole() {
    let tested = device();
    let mut pairs = vec![[tested.clone(), tested.clone()]];
    for partner in partners().into_iter().filter(|other| *other != tested) {
        pairs.push([tested.clone(), partner.clone()]);
        pairs.push([partner, tested.clone()]);
    }
    for pair in pairs {
        let context = format!("{pair:?}");
        announce(&format!("splitting a batch over {context}"));
        let [main, other] = pair.map(Device::autodiff);
        let model = Model::new(&main);
        let whole = model.read(&model.gradients(0..LENGTHS.len(), &main));

        let mut sum = GradientsAccumulator::new();
        thread::scope(|scope| {
            let workers = [(0..4, &main), (4..LENGTHS.len(), &other)].map(|(part, device)| {
                let model = model.clone();
                scope.spawn(move || model.gradients(part, device))
            });
            for worker in workers {
                sum.accumulate(&model, worker.join().unwrap().to_device(&main, &model));
            }
        });
        for (split, whole) in model.read(&sum.grads()).iter().zip(&whole) {
            assert_close(split, whole, DType::F32, &context);
        }
    }
}
