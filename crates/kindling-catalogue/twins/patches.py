"""Unfolding and folding images."""

from typing import Any

import torch.nn.functional as F

from .twin import Case, Twin


def _options(case: Case) -> dict[str, Any]:
    settings = case.settings
    assert all(before == after for before, after in settings["padding"]), "PyTorch pads evenly"
    return {
        "kernel_size": settings["kernel"],
        "stride": settings["stride"],
        "dilation": settings["dilation"],
        "padding": [before for before, _ in settings["padding"]],
    }


def im2col(case: Case) -> Twin:
    options = _options(case)
    return Twin({"unfold": lambda x: F.unfold(x, **options)}, ["unfold"])


def col2im(case: Case) -> Twin:
    options, size = _options(case), case.settings["images"][2:]
    return Twin({"fold": lambda columns: F.fold(columns, size, **options)}, ["fold"])
