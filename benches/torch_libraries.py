"""The libraries of Triton kernels that a skilled PyTorch user would call for some ops.

Each is optional, and is timed in bf16 only. Its version gives just the op's first output.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from twins import Case, Op
from twins.batch import Batch

# Mamba-2's default.
SSD_CHUNK = 256


@dataclass(frozen=True)
class Library:
    """One library's version of one op."""

    package: str
    build: Callable[[Case], Op]
    has_backward: bool = True


def rms_norm(case: Case) -> Op:
    from liger_kernel.transformers.functional import liger_fused_add_rms_norm, liger_rms_norm

    norm = liger_fused_add_rms_norm if case.settings["residual"] else liger_rms_norm
    return lambda *inputs: norm(*inputs, case.settings["epsilon"], in_place=False)


def layer_norm(case: Case) -> Op:
    from liger_kernel.transformers.functional import liger_layer_norm

    epsilon = case.settings["epsilon"]

    def of_sum(
        x: torch.Tensor, residual: torch.Tensor, *parameters: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        total = x + residual
        return liger_layer_norm(total, *parameters, epsilon), total

    return of_sum if case.settings["residual"] else lambda *each: liger_layer_norm(*each, epsilon)


def linear_cross_entropy(case: Case) -> Op:
    from liger_kernel.transformers.functional import liger_fused_linear_cross_entropy

    targets = case.integers("targets")
    return lambda x, weight: liger_fused_linear_cross_entropy(x, weight.T, targets).reshape(-1)


def causal_conv1d(case: Case) -> Op:
    from fla.modules.causal_conv1d import causal_conv1d as convolve

    offsets, activation = Batch(case).offsets.int(), "silu" if case.settings["silu"] else None

    def op(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        y, _ = convolve(x[None], weight, bias, activation=activation, cu_seqlens=offsets)
        return y.squeeze(0)

    return op


def ssd(case: Case) -> Op:
    from mamba_ssm.ops.triton.ssd_combined import mamba_chunk_scan_combined

    names, ids = [operand.name for operand in case.inputs], Batch(case).ids.int()[None]

    def op(*inputs: torch.Tensor) -> torch.Tensor:
        given = dict(zip(names, inputs, strict=True))
        x, delta, b, c = (given[name][None] for name in ("x", "delta", "b", "c"))
        options = {
            "D": given.get("skip"),
            "dt_bias": given.get("delta_bias"),
            "dt_softplus": case.settings["softplus"],
            "seq_idx": ids,
        }
        y = mamba_chunk_scan_combined(x, delta, given["a"], b, c, SSD_CHUNK, **options)
        return y.squeeze(0)

    return op


def gated_delta_rule(case: Case) -> Op:
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    names, offsets = [operand.name for operand in case.inputs], Batch(case).offsets

    def op(*inputs: torch.Tensor) -> torch.Tensor:
        given = dict(zip(names, inputs, strict=True))
        y, _ = chunk_gated_delta_rule(
            *(given[name][None] for name in ("q", "k", "v", "log_decay", "beta")),
            scale=case.settings["scale"],
            output_final_state=True,
            use_qk_l2norm_in_kernel=case.settings["l2_norm"],
            cu_seqlens=offsets,
        )
        return y.squeeze(0)

    return op


LIBRARIES = {
    "rms_norm": Library("liger_kernel", rms_norm),
    "layer_norm": Library("liger_kernel", layer_norm),
    "linear_cross_entropy": Library("liger_kernel", linear_cross_entropy),
    "causal_conv1d": Library("fla", causal_conv1d),
    "ssd": Library("mamba_ssm", ssd),
    # Its backward pass refuses Hopper under Triton 3.4 to 3.7.0.
    "gated_delta_rule": Library("fla", gated_delta_rule, has_backward=False),
}


def library_for(case: Case) -> Library | None:
    is_timed = case.device == "cuda" and case.dtype == torch.bfloat16
    # These versions of the recurrences start from zeros.
    return LIBRARIES.get(case.op) if is_timed and not case.settings.get("initial") else None
