//! The three mixers behind one trait, and the checks that each must pass.

use burn::config::Config;
use burn::module::Module;
use burn::tensor::{DType, Device, Gradients, Tensor};
use burn_kindling::Segments;
use burn_kindling::nn::*;
use kindling_catalogue::Tier;

use super::assert_near_in_halves;
use crate::harness::*;
use crate::layers::saving::scrambled;
use crate::layers::{LENGTHS, assert_portable, batch};

/// A layer of width 8 whose recurrence has states of `D` dims.
pub trait Mixer<const D: usize>: Module {
    type Config: Config;
    /// A software device takes many seconds to compile the chunked kernels.
    const TIER: Tier;

    /// With groups of heads, where it has them, and sizes that all differ.
    fn small() -> Self::Config;
    fn init(config: &Self::Config, device: &Device) -> Self;
    fn run(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        initial: Option<MixerState<D>>,
    ) -> (Tensor<2>, MixerState<D>);
    fn grad_of_rates(&self, grads: &Gradients) -> Tensor<1>;

    fn scrambled(device: &Device) -> Self {
        scrambled(Self::init(&Self::small(), device))
    }

    fn output(&self, device: &Device) -> Array {
        let (x, segments) = batch(8, device);
        download(self.run(x / 4, &segments, None).0)
    }
}

macro_rules! mixer {
    ($module:ident, $layer:ty, $config:ty, $dims:literal, $tier:expr, $small:expr) => {
        impl Mixer<$dims> for $layer {
            type Config = $config;
            const TIER: Tier = $tier;

            fn small() -> $config {
                $small
            }

            fn init(config: &$config, device: &Device) -> Self {
                config.init(device)
            }

            fn run(
                &self,
                x: Tensor<2>,
                segments: &Segments,
                initial: Option<MixerState<$dims>>,
            ) -> (Tensor<2>, MixerState<$dims>) {
                self.forward(x, segments, initial)
            }

            fn grad_of_rates(&self, grads: &Gradients) -> Tensor<1> {
                self.A_log.grad(grads).unwrap().reshape([-1])
            }
        }

        mod $module {
            use super::*;

            #[test]
            fn keeps_f32_weights_and_states_beside_halves() {
                check_halves::<$dims, $layer>();
            }

            #[test]
            fn steps_as_it_runs_whole() {
                if runs(<$layer>::TIER, &device()) {
                    check_steps::<$dims, $layer>();
                }
            }

            #[test]
            fn passes_gradients_and_empty_pieces_through_its_state() {
                if runs(Tier::Gpu, &device()) {
                    check_pieces::<$dims, $layer>();
                }
            }

            #[test]
            fn saves_and_loads() {
                if runs(<$layer>::TIER, &device()) {
                    assert_portable(&<$layer>::small(), <$layer>::init, <$layer>::output);
                }
            }
        }
    };
}

mixer!(
    mamba,
    Mamba,
    MambaConfig,
    3,
    Tier::Quick,
    MambaConfig::new(8).with_d_state(3).with_dt_rank(Some(8))
);
mixer!(
    mamba2,
    Mamba2,
    Mamba2Config,
    4,
    Tier::Gpu,
    Mamba2Config::new(8)
        .with_expand(3)
        .with_head_dim(4)
        .with_groups(2)
        .with_d_state(5)
        .with_bias(true)
);
mixer!(
    gated_delta_net,
    GatedDeltaNet,
    GatedDeltaNetConfig,
    4,
    Tier::Gpu,
    GatedDeltaNetConfig::new(8, 6)
        .with_key_heads(Some(2))
        .with_key_dim(5)
        .with_value_dim(4)
);

fn check_halves<const D: usize, M: Mixer<D>>() {
    for Setting { device, dtype } in in_tier(Tier::Gpu, settings(&[DType::F16, DType::BF16])) {
        let device = device.autodiff();
        let layer = M::scrambled(&device);
        let [full, half] = [DType::F32, dtype].map(|dtype| {
            let (x, segments) = batch(8, &device);
            let (y, state) = layer.run((x / 4).cast(dtype), &segments, None);
            let of_rates = layer.grad_of_rates(&y.backward());
            let types = [
                y.dtype(),
                state.conv.dtype(),
                state.scan.dtype(),
                of_rates.dtype(),
            ];
            assert_eq!(types, [dtype, DType::F32, DType::F32, DType::F32]);
            [download(y), download(of_rates)]
        });
        assert_near_in_halves(&half[0], &full[0], "the output");
        assert_near_in_halves(&half[1], &full[1], "the gradient");
    }
}

fn check_steps<const D: usize, M: Mixer<D>>() {
    let device = device();
    let layer = M::scrambled(&device);
    let whole = layer.output(&device);
    let (x, mut state) = (random(&[11, 8], 1).map(|x| x / 4.0), None);
    for t in 0..6 {
        let lengths = LENGTHS.map(|len| usize::from(t < len));
        let rows = [0, 4, 5]
            .into_iter()
            .zip(lengths)
            .filter(|&(_, len)| len > 0);
        let rows = Vec::from_iter(rows.map(|(start, _)| start + t));
        let of_step =
            |all: &Array| Array::from_fn(&[rows.len(), 8], |i| all.data[rows[i / 8] * 8 + i % 8]);
        let segments = Segments::from_lengths(&lengths, &device).unwrap();
        let (y, next) = layer.run(upload(&of_step(&x), DType::F32, &device), &segments, state);
        assert_same(&download(y), &of_step(&whole), &format!("step {t}"));
        state = Some(next);
    }
}

fn check_pieces<const D: usize, M: Mixer<D>>() {
    let device = device().autodiff();
    let layer = M::scrambled(&device);
    let [whole, in_pieces] = [&[11][..], &[4, 0, 7]].map(|pieces| {
        let x = (batch(8, &device).0 / 4).require_grad();
        let (mut state, mut start, mut total) = (None, 0, Tensor::<1>::zeros([1], &device));
        for &rows in pieces {
            let piece = match rows {
                0 => Tensor::zeros([0, 8], &device),
                _ => x.clone().narrow(0, start, rows),
            };
            let (y, next) = layer.run(piece, &Segments::single(rows, &device), state);
            assert_eq!(y.dims(), [rows, 8]);
            if rows > 0 {
                total = total + y.square().sum();
            }
            (state, start) = (Some(next), start + rows);
        }
        let grads = total.backward();
        [
            download(x.grad(&grads).unwrap()),
            download(layer.grad_of_rates(&grads)),
        ]
    });
    assert_same(&in_pieces[0], &whole[0], "the gradient of x");
    assert_same(&in_pieces[1], &whole[1], "the gradient of the rates");
}

/// Beside the largest value, and loosely only where a matmul may round through TF32.
#[track_caller]
pub fn assert_same(actual: &Array, expected: &Array, context: &str) {
    let (share, largest) = (
        if is_gpu() { 1e-2 } else { 1e-4 },
        expected.largest_magnitude(),
    );
    assert!(largest > 0.0, "{context} is all zeros");
    assert_within(actual, expected, 0.0, share * largest, context);
}
