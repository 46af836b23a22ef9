//! A layer refuses under its own name, and never under that of an op inside it.

use burn::module::{Module, ModuleMapper, Param};
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use burn_kindling::nn::*;
use burn_kindling::*;

use super::sizes::assert_too_large;
use super::types::lacking;
use super::{Batch, view};
use crate::harness::*;

const WIDTH: usize = Batch::WIDTH;

/// Replaces each parameter by ones of this type.
struct Retype(DType);

impl ModuleMapper for Retype {
    fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
        parameter.map(|old| view(old.dims(), self.0, &old.device()))
    }
}

type Layer = (&'static str, Box<dyn Fn(&Batch)>);

fn layer<M: Module + 'static, T>(
    name: &'static str,
    module: M,
    dtype: DType,
    forward: impl Fn(&M, &Batch) -> T + 'static,
) -> Layer {
    let module = module.map(&mut Retype(dtype));
    (name, Box::new(move |batch| drop(forward(&module, batch))))
}

/// The layers that apply parameters of `dtype` to the batch.
fn with_parameters(dtype: DType, device: &Device) -> Vec<Layer> {
    let gru = || MinGruConfig::new(WIDTH, WIDTH).init(device);
    let attention = SegmentPoolConfig::new(vec![]).with_attention_width(Some(WIDTH));
    vec![
        layer(
            "Maxout",
            MaxoutConfig::new(WIDTH, WIDTH).init(device),
            dtype,
            |m, b| m.forward(b.x()),
        ),
        layer(
            "Mish",
            MishConfig::new(WIDTH, WIDTH).init(device),
            dtype,
            |m, b| m.forward(b.x()),
        ),
        layer("MinGru", gru(), dtype, |m, b| {
            m.forward(b.like([1, b.rows(), WIDTH]), None)
        }),
        layer("MinGru", gru(), dtype, |m, b| {
            m.forward_packed(b.x(), &b.segments, None)
        }),
        layer("MinGru", gru(), dtype, |m, b| m.step(b.x(), None)),
        layer(
            "ScaleBias",
            ScaleBiasConfig::new(WIDTH).init(device),
            dtype,
            |m, b| m.forward(b.x()),
        ),
        layer("SegmentPool", attention.init(device), dtype, |m, b| {
            m.forward(b.x(), &b.segments)
        }),
        layer(
            "WindowEncoder",
            WindowEncoderConfig::new(WIDTH).init(device),
            dtype,
            |m, b| m.forward(b.x(), &b.segments),
        ),
    ]
}

fn without_parameters() -> Vec<Layer> {
    let (pixel, dtype) = (|| PatchOptions::new([1, 1]), DType::F32);
    vec![
        layer(
            "ExpandWindow",
            ExpandWindowConfig::new(1).init(),
            dtype,
            |m, b| m.forward(b.x(), &b.segments),
        ),
        layer(
            "PairwiseMerge",
            PairwiseMergeConfig::new(BinaryOp::Add).init(),
            dtype,
            |m, b| m.forward(b.x(), b.x()),
        ),
        layer(
            "Unfold",
            UnfoldConfig::new(pixel()).init(),
            dtype,
            |m, b| m.forward(b.like([b.rows(), WIDTH, 1, 1])),
        ),
        layer(
            "Fold",
            FoldConfig::new([1, 1], pixel()).init(),
            dtype,
            |m, b| m.forward(b.like([b.rows(), WIDTH, 1])),
        ),
    ]
}

#[test]
fn an_input_of_another_type_than_the_parameters() {
    let device = Device::flex();
    let batch = Batch::new(2, DType::F64, &device);
    for (name, forward) in with_parameters(DType::F32, &device) {
        let message = format!("{name}: `x` has type F64, but the layer's parameters have type F32");
        assert_refused(|| forward(&batch), &[&message]);
    }
}

#[test]
fn a_type_that_the_device_lacks() {
    let device = device();
    for dtype in lacking(&FLOATS) {
        let table = EmbeddingBagConfig::new(1, 2).init(&device);
        let hashed = HashEmbedConfig::new(5, 2).init(&device);
        let mut layers = vec![
            layer("EmbeddingBag", table, dtype, |m, b| {
                m.forward(&b.lookup().1, 1)
            }),
            layer("HashEmbed", hashed, dtype, |m, b| {
                m.forward(Tensor::<2, Int>::from_data(
                    TensorData::from([[1]]),
                    &b.x.device(),
                ))
            }),
        ];
        layers.extend(without_parameters());
        layers.extend(with_parameters(dtype, &device));
        layers.extend(with_parameters(DType::F32, &device));
        let batch = Batch::new(2, dtype, &device);
        for (name, forward) in layers {
            let message =
                format!("{name}: tensors of type {dtype:?} are not supported on {device:?}");
            assert_refused(|| forward(&batch), &[&message]);
        }
    }
}

#[test]
fn a_huge_input() {
    let device = Device::flex();
    let (x, segments) = (
        || Tensor::<2>::ones([1, 1], &device),
        Segments::single(1, &device),
    );
    let tall = || x().expand([1usize << 40, 1]);
    assert_too_large("Maxout", || {
        MaxoutConfig::new(1, 1).init(&device).forward(tall())
    });
    assert_too_large("Mish", || {
        MishConfig::new(1, 1).init(&device).forward(tall())
    });
    assert_too_large("MinGru", || {
        MinGruConfig::new(1, 1).init(&device).step(tall(), None)
    });
    assert_too_large("ScaleBias", || {
        ScaleBiasConfig::new(1).init(&device).forward(tall())
    });
    assert_too_large("ExpandWindow", || {
        ExpandWindowConfig::new(1 << 40)
            .init()
            .forward(x(), &segments)
    });
    let padded = UnfoldConfig::new(PatchOptions::new([1, 1]).with_padding([1 << 20; 2])).init();
    assert_too_large("Unfold", || padded.forward(Tensor::ones([1; 4], &device)));
    let hashed = HashEmbedConfig::new(5, 2)
        .with_hashes(1 << 30)
        .init(&device);
    assert_too_large("HashEmbed", || {
        hashed.forward(Tensor::ones([2, 2], &device))
    });
}

#[test]
fn arguments_that_do_not_fit_each_other() {
    let device = Device::flex();
    let mut batch = Batch::new(2, DType::F32, &device);
    batch.segments = Segments::single(3, &device);
    let (x, segments) = (|| batch.x(), &batch.segments);
    let gru = MinGruConfig::new(WIDTH, 2).init(&device);
    assert_refused(
        || gru.forward_packed(x(), segments, None),
        &["MinGru: ", "3 rows"],
    );
    let encoder = WindowEncoderConfig::new(WIDTH).init(&device);
    assert_refused(
        || encoder.forward(x(), segments),
        &["WindowEncoder: ", "3 rows"],
    );
    let pool = SegmentPoolConfig::new(vec![Pooling::Max]).init(&device);
    assert_refused(|| pool.forward(x(), segments), &["SegmentPool: ", "3 rows"]);
    let table = EmbeddingBagConfig::new(4, 2).init(&device);
    let ids = Ids::from_slice(&[0], 5, &device).unwrap();
    assert_refused(|| table.forward(&ids, 1), &["EmbeddingBag: ", "limit of 5"]);
    assert_refused(
        || table.forward_weighted(&ids, batch.row(), 1),
        &["EmbeddingBag: `weights`"],
    );
    let scale = ScaleBiasConfig::new(WIDTH).with_dim(2).init(&device);
    assert_refused(|| scale.forward(x()), &["ScaleBias: ", "dim 2"]);
    let dropping = WindowEncoderConfig::new(2).with_dropout(1.0);
    assert_refused(|| dropping.init(&device), &["WindowEncoder: `dropout`"]);
}

#[test]
fn a_huge_size_in_a_config() {
    for device in &devices() {
        for size in [1 << 45, usize::MAX / 2 + 1, usize::MAX] {
            let refused = |name: &str, init: &dyn Fn()| {
                assert_refused(init, &[&format!("{name}: ")]);
            };
            for (rows, width) in [(size, 2), (2, size)] {
                refused("EmbeddingBag", &|| {
                    drop(EmbeddingBagConfig::new(rows, width).init(device))
                });
                refused("HashEmbed", &|| {
                    drop(HashEmbedConfig::new(rows, width).init(device))
                });
                assert_too_large("Maxout", || MaxoutConfig::new(rows, width).init(device));
                assert_too_large("Mish", || MishConfig::new(rows, width).init(device));
                assert_too_large("MinGru", || MinGruConfig::new(rows, width).init(device));
                let pixel = PatchOptions::new([1, 1]);
                assert_too_large("Fold", || FoldConfig::new([rows, width], pixel).init());
                refused("Unfold", &|| {
                    UnfoldConfig::new(PatchOptions::new([rows, width])).init();
                });
            }
            refused("HashEmbed", &|| {
                drop(HashEmbedConfig::new(2, 2).with_hashes(size).init(device))
            });
            assert_too_large("Maxout", || {
                MaxoutConfig::new(2, 2).with_pieces(size).init(device)
            });
            assert_too_large("Mish", || MishConfig::new(0, size).init(device));
            assert_too_large("ScaleBias", || ScaleBiasConfig::new(size).init(device));
            let pool = SegmentPoolConfig::new(vec![]).with_attention_width(Some(size));
            assert_too_large("SegmentPool", || pool.init(device));
            let encoder = || WindowEncoderConfig::new(2);
            refused("WindowEncoder", &|| {
                drop(WindowEncoderConfig::new(size).init(device))
            });
            assert_too_large("WindowEncoder", || encoder().with_window(size).init(device));
            assert_too_large("WindowEncoder", || encoder().with_depth(size).init(device));
        }
    }
    assert_too_large("ExpandWindow", || {
        ExpandWindowConfig::new(usize::MAX).init()
    });
}
