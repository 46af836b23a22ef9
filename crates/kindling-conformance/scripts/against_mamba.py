"""The `Mamba` layer against `MambaMixer` of `transformers`, on small random weights."""

import tempfile
from pathlib import Path

import torch
from against_torch_layers import LENGTHS, coarse, export
from checks import Checks
from program import Program
from torch_peer import agree, matmul_tolerance
from transformers.models.mamba import modeling_mamba  # type: ignore[import-not-found]
from twins.batch import by_segment

WIDTH = 8
# The parameters whose gradients are compared, in the order that the driver takes them.
PARAMETERS = [
    "in_proj.weight",
    "conv1d.weight",
    "x_proj.weight",
    "dt_proj.weight",
    "dt_proj.bias",
    "A_log",
    "D",
    "out_proj.weight",
]


def run(checks: Checks, kindling: Program) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for states, taps, bias in [(16, 4, False), (3, 2, True)]:
            with checks.case(f"Mamba with {states} states and {taps} taps"):
                compare(kindling, Path(folder) / "mamba.safetensors", states, taps, bias)


def compare(kindling: Program, path: Path, states: int, taps: int, bias: bool) -> None:
    """First with the weights that it saved, and then with them as inputs, for their gradients."""
    theirs = modeling_mamba.MambaConfig(
        hidden_size=WIDTH,
        state_size=states,
        conv_kernel=taps,
        time_step_rank=2,
        use_bias=bias,
        use_conv_bias=not bias,
    )
    config = {"d_model": WIDTH, "d_state": states, "d_conv": taps, "expand": 2, "dt_rank": 2}
    mixer = modeling_mamba.MambaMixer(theirs, layer_idx=0).eval()
    settings = {
        "config": config | {"bias": bias, "conv_bias": not bias},
        "weights": export(mixer, path),
        "lengths": LENGTHS,
    }

    def packed(x: torch.Tensor, *parameters: torch.Tensor) -> torch.Tensor:
        given = dict(zip(PARAMETERS, parameters, strict=False))
        return by_segment(
            lambda part: torch.func.functional_call(mixer, given, (part[None],))[0], LENGTHS, x
        )

    x = {"x": coarse(sum(LENGTHS), WIDTH)}
    parameters = {name: mixer.get_parameter(name).detach().float().numpy() for name in PARAMETERS}
    for inputs in [x, x | parameters]:
        agree(kindling, "nn.Mamba", inputs, packed, matmul_tolerance(kindling), **settings)
