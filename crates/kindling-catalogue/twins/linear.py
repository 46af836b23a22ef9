"""Matrix products."""

import torch
import torch.nn.functional as F

from .batch import by_segment
from .ragged import seq2col
from .twin import Case, Op, Twin


def tall_linear(_: Case) -> Twin:
    return Twin({"matmul": lambda x, weight: x @ weight}, ["matmul"])


def window_linear(case: Case) -> Twin:
    window, lengths, windows = case.settings["window"], case.settings["lengths"], seq2col(case)

    def convolved(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        filters = weight.unflatten(0, (2 * window + 1, -1)).permute(2, 1, 0)
        return by_segment(lambda part: F.conv1d(part.T, filters, padding=window).T, lengths, x)

    def multiplied(unfold: Op) -> Op:
        return lambda x, weight: unfold(x) @ weight

    versions = {name: multiplied(unfold) for name, unfold in windows.versions.items()}
    return Twin(versions, windows.compiled, convolved)
