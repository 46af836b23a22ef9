//! The layers that carry a state.

use std::fs;
use std::path::Path;

use burn::config::Config;
use burn::module::Module;
use burn::store::BurnpackStore;
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::Segments;
use burn_kindling::nn::*;
use kindling_catalogue::Tier;

use super::saving::{load_whole, scrambled};
use super::{LENGTHS, assert_portable, assert_same_output, batch};
use crate::harness::*;

fn small_mamba() -> MambaConfig {
    MambaConfig::new(8).with_d_state(3).with_dt_rank(Some(8))
}

fn mamba_output(layer: &Mamba, device: &Device) -> Array {
    let (x, segments) = batch(8, device);
    download(layer.forward(x / 4, &segments, None).0)
}

/// A few roundings of a bf16, beside the largest value.
#[track_caller]
fn assert_near_in_halves(actual: &Array, expected: &Array, context: &str) {
    assert!(expected.largest_magnitude() > 0.0);
    assert_within(
        actual,
        expected,
        0.0,
        0.03 * expected.largest_magnitude(),
        context,
    );
}

#[test]
fn min_gru_keeps_f32_weights_beside_halves() {
    for Setting { device, dtype } in settings(&[DType::F16, DType::BF16]) {
        let device = device.autodiff();
        let layer = scrambled(MinGruConfig::new(8, 8).init(&device));
        let [full, half] = [DType::F32, dtype].map(|dtype| {
            let (x, segments) = batch(8, &device);
            let states = layer.forward_packed(x.cast(dtype), &segments, None);
            assert_eq!(states.dtype(), dtype);
            let of_weight = layer.update.weight.grad(&states.backward()).unwrap();
            assert_eq!(of_weight.dtype(), DType::F32);
            [states, of_weight].map(download)
        });
        assert_near_in_halves(&half[0], &full[0], "the states");
        assert_near_in_halves(&half[1], &full[1], "the gradient");
    }
}

#[test]
fn mamba_keeps_f32_weights_and_states_beside_halves() {
    for Setting { device, dtype } in in_tier(Tier::Gpu, settings(&[DType::F16, DType::BF16])) {
        let device = device.autodiff();
        let layer = scrambled(small_mamba().init(&device));
        let [full, half] = [DType::F32, dtype].map(|dtype| {
            let (x, segments) = batch(8, &device);
            let (y, state) = layer.forward((x / 4).cast(dtype), &segments, None);
            let of_rates = layer.A_log.grad(&y.backward()).unwrap();
            let types = [
                y.dtype(),
                state.conv.dtype(),
                state.scan.dtype(),
                of_rates.dtype(),
            ];
            assert_eq!(types, [dtype, DType::F32, DType::F32, DType::F32]);
            [y, of_rates].map(download)
        });
        assert_near_in_halves(&half[0], &full[0], "the output");
        assert_near_in_halves(&half[1], &full[1], "the gradient");
    }
}

#[test]
fn mamba_steps_as_it_runs_whole() {
    let device = device();
    let layer = scrambled(small_mamba().init(&device));
    let whole = mamba_output(&layer, &device);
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
        let (y, next) = layer.forward(upload(&of_step(&x), DType::F32, &device), &segments, state);
        assert_same_output(&download(y), &of_step(&whole), &format!("step {t}"));
        state = Some(next);
    }
}

#[test]
fn a_new_mamba_has_the_papers_rates_and_time_steps() {
    let layer = MambaConfig::new(17).with_d_state(2).init(&Device::flex());
    let rates = download(layer.A_log.val().exp());
    assert_close(
        &rates,
        &Array::from_fn(&[34, 2], |i| (i % 2 + 1) as f64),
        DType::F32,
        "rates",
    );
    let steps = download(layer.dt_proj.bias.as_ref().unwrap().val()).map(|bias| bias.exp().ln_1p());
    assert!(
        steps
            .data
            .iter()
            .all(|step| (0.000_999..0.100_1).contains(step))
    );
    assert_eq!(layer.dt_proj.weight.dims(), [2, 34]);
    assert_eq!(
        layer.to_string(),
        "Mamba {d_model: 17, channels: 34, d_state: 2, d_conv: 4, params: 2312}"
    );
}

#[test]
fn mamba_refuses_under_its_own_name() {
    let device = Device::flex();
    assert_refused(
        || small_mamba().with_d_conv(17).init(&device),
        &["Mamba", "`d_conv` is 17", "1 to 16"],
    );
    assert_refused(
        || small_mamba().with_d_state(0).init(&device),
        &["Mamba", "`d_state` is 0"],
    );
    assert_refused(
        || small_mamba().with_expand(0).init(&device),
        &["Mamba", "`expand`"],
    );
    assert_refused(
        || MambaConfig::new(1 << 40).init(&device),
        &["Mamba", "too large"],
    );
    let (layer, (x, three)) = (small_mamba().init(&device), batch(8, &device));
    assert_refused(
        || layer.forward(Tensor::ones([11, 7], &device), &three, None),
        &["Mamba", "width 7"],
    );
    let (_, state) = layer.forward(x.clone(), &three, None);
    let one = Segments::single(11, &device);
    assert_refused(
        || layer.forward(x, &one, Some(state)),
        &["Mamba", "[3, 3, 16]", "[1, 3, 16]"],
    );
}

#[test]
fn mamba_saves_and_loads() {
    assert_portable(&small_mamba(), MambaConfig::init, mamba_output);
}

/// If this fails, users' saved models have broken too: mend the library, and leave the files be.
#[test]
fn a_saved_mamba_loads_whole_and_gives_its_output() {
    let config =
        MambaConfig::load_binary(include_bytes!("../../fixtures/mamba/config.json")).unwrap();
    let output: Vec<f64> =
        serde_json::from_slice(include_bytes!("../../fixtures/mamba/output.json")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let weights = folder.path().join("model.bpk");
    fs::write(&weights, include_bytes!("../../fixtures/mamba/model.bpk")).unwrap();
    for device in devices() {
        let layer = load_whole(config.init(&device), BurnpackStore::from_file(&weights));
        assert_same_output(
            &mamba_output(&layer, &device),
            &Array::new(&[11, 8], &*output),
            "Mamba",
        );
    }
}

#[test]
#[ignore = "makes the fixture anew, in target/tmp/mamba"]
fn write_the_mamba_fixture() {
    let (device, config) = (Device::flex(), small_mamba().with_bias(true));
    let (layer, folder) = (
        scrambled(config.init(&device)),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("mamba"),
    );
    fs::create_dir_all(&folder).unwrap();
    config.save(folder.join("config.json")).unwrap();
    let output = Vec::from_iter(
        mamba_output(&layer, &device)
            .data
            .iter()
            .map(|&value| value as f32),
    );
    fs::write(
        folder.join("output.json"),
        serde_json::to_string(&output).unwrap() + "\n",
    )
    .unwrap();
    layer.save_file(folder.join("model.bpk")).unwrap();
}
