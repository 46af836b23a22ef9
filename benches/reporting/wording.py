"""Figures as the words of a sentence."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

NAMES = {
    "kindling": "Kindling",
    "burn": "stock Burn",
    "torch_eager": "PyTorch eager",
    "torch_compile": "torch.compile",
    "torch_graphs": "torch.compile with CUDA graphs",
    "liger_kernel": "Liger",
    "fla": "flash-linear-attention",
    "mamba_ssm": "mamba_ssm",
}


def name_of(contestant: str) -> str:
    return NAMES.get(contestant, contestant)


def peers_among(contestants: Iterable[str]) -> list[str]:
    """All but Kindling, once each, in the order of `NAMES` and then of their own names."""
    others = set(contestants) - {"kindling"}
    return [name for name in NAMES if name in others] + sorted(others - NAMES.keys())


def listed(parts: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def rounded_down(ratio: float) -> float:
    """For a figure that should be high, so that a miss never looks as if it met its target."""
    return math.floor(round(ratio * 100, 6)) / 100


def rounded_up(ratio: float) -> float:
    """For a figure that should be low."""
    return math.ceil(round(ratio * 100, 6)) / 100


def times(factor: float) -> str:
    return "twice" if factor == 2 else f"{factor:g} times"


def fraction_of(ratio: float, whole: str) -> str:
    return f"{'half' if ratio == 0.5 else f'{rounded_up(ratio):.0%}'} of {whole}"


def runtime_of(fields: dict[str, Any]) -> str:
    """A result file names the compiler on CUDA, and elsewhere the runtime. Flex has neither."""
    compiler: str = fields.get("compiler", "Flex")
    # wgpu adds its shader language, as in "wgpu<wgsl>".
    return "CUDA" if compiler.startswith(("llvm", "nvrtc")) else compiler.partition("<")[0]


def provenance(fields: dict[str, Any]) -> str:
    """What some figures were measured on."""
    runtime = runtime_of(fields)
    parts = {"gpu": "the {}", "commit": "commit `{}`", "torch": "PyTorch {}"}
    if runtime == "CUDA":
        parts["compiler"] = "kernels compiled by {}"
    used = [text.format(fields[key]) for key, text in parts.items() if fields.get(key)]
    said = f"These figures were measured on {runtime}{', with ' if used else ''}{listed(used)}."
    if commit := fields.get("peers_commit"):
        said += f" Some peers were timed in an earlier run on such a GPU, at commit `{commit}`."
    return said
