"""The recurrent mixers against those of `transformers`, whose random weights they load."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import torch
from against_torch_layers import coarse, export
from checks import Checks
from program import Program
from torch_peer import agree_with_parameters
from transformers import Mamba2Config, MambaConfig, Qwen3NextConfig
from transformers.models.mamba.modeling_mamba import MambaMixer
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextGatedDeltaNet
from twins.batch import by_segment

WIDTH = 8
# The last is longer than a chunk of either library.
LENGTHS = [4, 1, 70]

# Our layer's name and config, and their module.
Pair = tuple[str, Mapping[str, object], torch.nn.Module]


def run(checks: Checks, kindling: Program) -> None:
    pairs = [
        mamba(states=16, taps=4, bias=False),
        mamba(states=3, taps=2, bias=True),
        mamba2(head_dim=8, groups=1, states=16, taps=4, bias=False),
        mamba2(head_dim=4, groups=2, states=5, taps=2, bias=True),
        gated_delta_net(heads=2, key_heads=2, key_dim=4, value_dim=4, taps=4),
        gated_delta_net(heads=6, key_heads=2, key_dim=5, value_dim=7, taps=2),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for pair in pairs:
            compare(checks, kindling, pair, Path(folder) / "mixer.safetensors")


def compare(checks: Checks, kindling: Program, pair: Pair, path: Path) -> None:
    name, config, mixer = pair
    with checks.case(f"importing {name} {config}"):
        agree_with_parameters(
            kindling,
            f"nn.{name}",
            {"x": coarse(sum(LENGTHS), WIDTH)},
            lambda x: by_segment(lambda part: mixer(part[None])[0], LENGTHS, x),
            mixer,
            config={"d_model": WIDTH, **config},
            weights=export(mixer.eval(), path),
            lengths=LENGTHS,
        )


def mamba(states: int, taps: int, bias: bool) -> Pair:
    theirs = MambaConfig(
        hidden_size=WIDTH,
        state_size=states,
        conv_kernel=taps,
        expand=2,
        time_step_rank=2,
        use_bias=bias,
        use_conv_bias=not bias,
    )
    sizes = {"d_state": states, "d_conv": taps, "expand": 2, "dt_rank": 2}
    return "Mamba", {**sizes, "bias": bias, "conv_bias": not bias}, MambaMixer(theirs, 0)


def mamba2(head_dim: int, groups: int, states: int, taps: int, bias: bool) -> Pair:
    theirs = Mamba2Config(
        hidden_size=WIDTH,
        expand=3,
        num_heads=3 * WIDTH // head_dim,
        head_dim=head_dim,
        n_groups=groups,
        state_size=states,
        conv_kernel=taps,
        use_bias=bias,
        use_conv_bias=not bias,
        layer_norm_epsilon=1e-3,
        chunk_size=16,
    )
    sizes = {"expand": 3, "head_dim": head_dim, "groups": groups, "d_state": states, "d_conv": taps}
    ours = {**sizes, "bias": bias, "conv_bias": not bias, "epsilon": 1e-3}
    return "Mamba2", ours, Mamba2Mixer(theirs, 0)


def gated_delta_net(heads: int, key_heads: int, key_dim: int, value_dim: int, taps: int) -> Pair:
    theirs = Qwen3NextConfig(
        hidden_size=WIDTH,
        linear_num_value_heads=heads,
        linear_num_key_heads=key_heads,
        linear_key_head_dim=key_dim,
        linear_value_head_dim=value_dim,
        linear_conv_kernel_dim=taps,
        rms_norm_eps=1e-3,
    )
    sizes = {"heads": heads, "key_heads": key_heads, "key_dim": key_dim, "value_dim": value_dim}
    ours = {**sizes, "d_conv": taps, "epsilon": 1e-3}
    return "GatedDeltaNet", ours, Qwen3NextGatedDeltaNet(theirs, 0)
