"""The activations, alone, as gates, and before a norm."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from .twin import Case, Op, Twin

_CURVES: dict[str, Op] = {
    "Mish": F.mish,
    "Gelu": F.gelu,
    "GeluTanh": partial(F.gelu, approximate="tanh"),
    "Swish": F.silu,
    "Dish": lambda x: 0.5 * x * (1 + x * torch.rsqrt(1 + x * x)),
    "HardSwish": lambda x: x * (0.2 * x + 0.5).clamp(0, 1),
    "HardSwishMobilenet": F.hardswish,
}


def _curve(activation: str | dict[str, Any]) -> Op:
    """From an `Activation` other than maxout, as JSON."""
    if isinstance(activation, str):
        return _CURVES[activation]
    line = {name: float(number) for name, number in activation["ClippedLinear"].items()}
    return lambda x: (line["slope"] * x + line["offset"]).clamp(line["min"], line["max"])


def pointwise(case: Case) -> Twin:
    return Twin({"obvious": _curve(case.settings["activation"])}, ["obvious"])


def swiglu(case: Case) -> Twin:
    gate = _curve(case.settings["activation"])
    return Twin({"obvious": lambda x, up: gate(x) * up}, ["obvious"])


geglu = swiglu


def maxout(case: Case) -> Twin:
    pieces = case.settings["pieces"]
    if case.settings["indices"]:
        return Twin({"max": lambda x: tuple(x.unflatten(-1, (-1, pieces)).max(-1))})
    versions: dict[str, Op] = {
        "max": lambda x: x.unflatten(-1, (-1, pieces)).max(-1).values,
        "amax": lambda x: x.unflatten(-1, (-1, pieces)).amax(-1),
    }
    return Twin(versions, ["max"], lambda x: F.max_pool1d(x, pieces))


def mish(case: Case) -> Twin:
    if (threshold := case.settings["threshold"]) is not None:
        return Twin({"mish": lambda x: torch.where(x >= threshold, x, F.mish(x))})
    return Twin({"mish": F.mish}, ["mish"])


def activation_norm(case: Case) -> Twin:
    activation = case.settings["activation"]

    def after(activate: Op) -> Op:
        def op(
            x: torch.Tensor,
            bias: torch.Tensor,
            gamma: torch.Tensor,
            beta: torch.Tensor,
            residual: torch.Tensor | None = None,
        ) -> torch.Tensor:
            normed = F.layer_norm(activate(x + bias), gamma.shape, gamma, beta)
            return normed if residual is None else normed + residual

        return op

    if isinstance(activation, str) or "Maxout" not in activation:
        return Twin({"obvious": after(_curve(activation))}, ["obvious"])
    pieces = activation["Maxout"]["pieces"]
    versions = {
        "max": after(lambda x: x.unflatten(1, (-1, pieces)).max(2).values),
        "amax": after(lambda x: x.unflatten(1, (-1, pieces)).amax(2)),
    }
    return Twin(versions, list(versions), after(torch.nn.MaxPool1d(pieces)))
