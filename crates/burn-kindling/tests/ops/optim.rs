use burn::optim::{AdamWConfig, AdamWState, Optimizer};
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::optim::FusedAdamWConfig;

use crate::harness::*;

const SHAPE: [usize; 2] = [9, 7];
type Training = (Tensor<2>, Option<AdamWState<2>>);

fn step<O>(optimizer: &O, (parameter, state): Training, seed: u64) -> Training
where
    O: Optimizer<State<2> = AdamWState<2>>,
{
    let grad = upload(
        &random(&SHAPE, seed),
        parameter.dtype(),
        &parameter.device(),
    );
    optimizer.step(0.125, parameter, transposed_in_memory(grad), state)
}

#[test]
fn fused_adamw_steps_as_burns_does_and_shares_its_state() {
    let stock = AdamWConfig::new()
        .with_beta_2(0.75)
        .with_weight_decay(0.5)
        .build();
    let fused = FusedAdamWConfig::new()
        .with_beta_2(0.75)
        .with_weight_decay(0.5)
        .build();
    let first = random(&SHAPE, 0);
    let start = (upload(&first, DType::F64, &Device::flex()), None);
    let (expected, _) = (1..5).fold(start, |training, seed| step(&stock, training, seed));
    for setting in in_f32() {
        let kept: Tensor<2> = setting.tensor(&first);
        let training = (1..3).fold((kept.clone(), None), |training, seed| {
            step(&fused, training, seed)
        });
        let (found, state) = step(&fused, step(&stock, training, 3), 4);
        assert_close(
            &download(found),
            &download(expected.clone()),
            DType::F32,
            "parameter",
        );
        assert_eq!(state.unwrap().momentum.time, 4);
        assert_exact(&download(kept), &first, "a parameter that is shared");
    }
}

#[test]
fn a_first_step_in_any_type_moves_by_the_rate() {
    let fused = FusedAdamWConfig::new()
        .with_epsilon(0.0)
        .with_weight_decay(0.0)
        .build();
    let (first, grad) = (
        random(&SHAPE, 0),
        random(&SHAPE, 1).map(|value| value + 1.0 / 64.0),
    );
    let expected = Array::from_fn(&SHAPE, |i| first.data[i] - grad.data[i].signum() / 8.0);
    // Elsewhere the optimizer is Burn's own.
    let settings = in_all_floats().into_iter();
    for setting in settings.filter(|setting| burn_kindling::is_accelerated(&setting.device)) {
        let (found, _) =
            fused.step::<2>(0.125, setting.tensor(&first), setting.tensor(&grad), None);
        assert_close(&download(found), &expected, setting.dtype, "parameter");
    }
}

#[test]
fn a_beta_of_one_is_refused() {
    assert_refused(
        || FusedAdamWConfig::new().with_beta_1(1.0).init(),
        &["`beta_1`", "not 1"],
    );
}
