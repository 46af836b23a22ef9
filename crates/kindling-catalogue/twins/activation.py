"""Maxout, mish, and the norm that follows one of them."""

import torch
import torch.nn.functional as F

from .twin import Case, Op, Twin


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
    pieces = case.settings["pieces"]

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

    if pieces is None:
        return Twin({"mish": after(F.mish)}, ["mish"])
    versions = {
        "max": after(lambda x: x.unflatten(1, (-1, pieces)).max(2).values),
        "amax": after(lambda x: x.unflatten(1, (-1, pieces)).amax(2)),
    }
    return Twin(versions, list(versions), after(torch.nn.MaxPool1d(pieces)))
