"""Unfolding and folding signals, images and volumes."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from .twin import Case, Twin, widened


def _options(case: Case) -> dict[str, Any]:
    """For `F.unfold` and `F.fold`, which take a signal as an image of one row."""
    settings = case.settings
    assert all(before == after for before, after in settings["padding"]), "PyTorch pads evenly"
    absent = 2 - len(settings["kernel"])
    return {
        "kernel_size": [1] * absent + settings["kernel"],
        "stride": [1] * absent + settings["stride"],
        "dilation": [1] * absent + settings["dilation"],
        "padding": [0] * absent + [before for before, _ in settings["padding"]],
    }


def _by_views(case: Case, x: torch.Tensor, pad_value: int = 0) -> torch.Tensor:
    """Unfolds any number of dims."""
    settings, dims = case.settings, x.dim() - 2
    x = F.pad(
        x, [side for sides in reversed(settings["padding"]) for side in sides], value=pad_value
    )
    windows = zip(settings["kernel"], settings["stride"], settings["dilation"], strict=True)
    for axis, (kernel, stride, dilation) in enumerate(windows):
        x = x.unfold(2 + axis, (kernel - 1) * dilation + 1, stride)[..., ::dilation]
    taps_first = x.permute(0, 1, *range(2 + dims, 2 + 2 * dims), *range(2, 2 + dims))
    return taps_first.flatten(2 + dims).flatten(1, 1 + dims)


def im2col(case: Case) -> Twin:
    options, dims = _options(case), len(case.settings["kernel"])
    if dims == 2:
        return Twin({"unfold": lambda x: F.unfold(x, **options)}, ["unfold"])
    twin = Twin({"views": lambda x: _by_views(case, x)}, ["views"])
    if dims == 1:
        twin.versions["unfold"] = lambda x: F.unfold(x.unsqueeze(2), **options)
    return twin


def col2im(case: Case) -> Twin:
    options, (batch, channels, *size) = _options(case), case.settings["images"]
    if len(size) == 2:
        return Twin({"fold": lambda columns: F.fold(columns, size, **options)}, ["fold"])
    if len(size) == 1:
        return Twin({"fold": lambda x: F.fold(x, [1, *size], **options).squeeze(2)}, ["fold"])

    # Each entry's pixel. One past the last stands for the padding.
    count = math.prod(size)
    numbered = torch.arange(count, device=case.device).view(1, 1, *size)
    pixels = _by_views(case, numbered, count).flatten()

    def added(columns: torch.Tensor) -> torch.Tensor:
        entries = widened(columns).reshape(batch, channels, -1)
        sums = entries.new_zeros(batch, channels, count + 1).index_add(2, pixels, entries)
        return sums[..., :count].to(columns.dtype).reshape(batch, channels, *size)

    return Twin({"index_add": added}, ["index_add"])
