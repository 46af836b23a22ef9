//! Each mixer refuses a wrong setting or input under its own name.

use burn::tensor::{DType, Device, Tensor};
use burn_kindling::Segments;
use burn_kindling::nn::*;

use super::mixer::Mixer;
use crate::harness::*;
use crate::layers::batch;

/// Checks each config against a part of its message, and then the inputs.
fn check<const D: usize, M: Mixer<D>>(name: &str, configs: &[(M::Config, &str)]) {
    let (device, name) = (Device::flex(), &*format!("{name}: "));
    for (config, cause) in configs {
        assert_refused(|| M::init(config, &device), &[name, cause]);
    }
    let (layer, (x, three)) = (M::scrambled(&device), batch(8, &device));
    let refuses = |x, segments: &Segments, state, cause| {
        assert_refused(|| layer.run(x, segments, state), &[name, cause]);
    };
    refuses(Tensor::ones([11, 7], &device), &three, None, "width 7");
    refuses(Tensor::ones([10, 8], &device), &three, None, "10");
    refuses(x.clone().cast(DType::F64), &three, None, "F64");

    let (_, state) = layer.run(x.clone(), &three, None);
    let one = Segments::single(11, &device);
    refuses(
        x.clone(),
        &one,
        Some(state.clone()),
        "`initial` has shape [3, 3, ",
    );
    let state = MixerState::new(state.conv, state.scan.narrow(0, 0, 2));
    refuses(x, &three, Some(state), "`initial` has shape [2, ");
}

#[test]
fn mamba_refuses_under_its_own_name() {
    let small = Mamba::small;
    let configs = [
        (
            small().with_d_conv(17),
            "`d_conv` is 17, but must be from 1 to 16",
        ),
        (small().with_d_state(0), "`d_state` is 0"),
        (small().with_expand(0), "`expand`"),
        (MambaConfig::new(1 << 40), "too large"),
    ];
    check::<3, Mamba>("Mamba", &configs);
}

#[test]
fn mamba2_refuses_under_its_own_name() {
    let small = Mamba2::small;
    let configs = [
        (Mamba2Config::new(0), "`d_model` must be at least 1"),
        (small().with_expand(0), "`expand` must be at least 1"),
        (small().with_groups(0), "`groups` must be at least 1"),
        (small().with_d_conv(17), "`d_conv` is 17"),
        (small().with_d_state(257), "`d_state` is 257"),
        (small().with_head_dim(0), "`head_dim` must be at least 1"),
        (
            small().with_head_dim(5),
            "`head_dim` (5) must divide `expand * d_model` (24)",
        ),
        (
            small().with_groups(4),
            "`groups` (4) must divide the number of heads (6)",
        ),
        (small().with_epsilon(NAN), "`epsilon`"),
        (small().with_expand(usize::MAX), "too large"),
        (Mamba2Config::new(1 << 24), "too large"),
    ];
    check::<4, Mamba2>("Mamba2", &configs);
}

#[test]
fn gated_delta_net_refuses_under_its_own_name() {
    let small = GatedDeltaNet::small;
    let configs = [
        (
            GatedDeltaNetConfig::new(0, 2),
            "`d_model` must be at least 1",
        ),
        (GatedDeltaNetConfig::new(8, 0), "`heads` must be at least 1"),
        (
            small().with_key_heads(Some(0)),
            "`key_heads` (0) must divide `heads` (6)",
        ),
        (
            small().with_key_heads(Some(4)),
            "`key_heads` (4) must divide",
        ),
        (small().with_key_dim(257), "`key_dim` is 257"),
        (small().with_value_dim(0), "`value_dim` must be at least 1"),
        (small().with_d_conv(0), "`d_conv` is 0"),
        (small().with_epsilon(0.0), "`epsilon`"),
        (GatedDeltaNetConfig::new(8, usize::MAX), "too large"),
        (GatedDeltaNetConfig::new(1 << 40, 2), "too large"),
    ];
    check::<4, GatedDeltaNet>("GatedDeltaNet", &configs);
}
