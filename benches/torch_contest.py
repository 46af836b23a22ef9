"""What the PyTorch side of one benchmark case is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

Case = dict[str, Any]
Op = Callable[..., torch.Tensor]


@dataclass
class Contest:
    inputs: list[torch.Tensor]
    # The first version, run in f64, is the reference for them all.
    versions: dict[str, Op]
    # The versions that torch.compile is tried on.
    compiled: list[str]
    # Versions that run only compiled, and only forward.
    forward_only: dict[str, Op] = field(default_factory=dict)


def uniform(shape: list[int], dtype: torch.dtype, low: float = -2, high: float = 2) -> torch.Tensor:
    return torch.empty(shape, device="cuda").uniform_(low, high).to(dtype)
