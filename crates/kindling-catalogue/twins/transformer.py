"""The norms, the rotary embedding and the cross-entropy loss."""

import torch
import torch.nn.functional as F

from .twin import Case, Op, Twin, widened

_BASE = 10_000.0


def _with_residual(case: Case, norm: Op) -> Twin:
    def of_sum(
        x: torch.Tensor, residual: torch.Tensor, *parameters: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        total = x + residual
        return norm(total, *parameters), total

    return Twin({"functional": of_sum if case.settings["residual"] else norm}, ["functional"])


def rms_norm(case: Case) -> Twin:
    epsilon = case.settings["epsilon"]
    return _with_residual(case, lambda x, weight: F.rms_norm(x, weight.shape, weight, epsilon))


def layer_norm(case: Case) -> Twin:
    epsilon = case.settings["epsilon"]
    return _with_residual(
        case, lambda x, weight, bias=None: F.layer_norm(x, weight.shape, weight, bias, epsilon)
    )


def rotary(case: Case) -> Twin:
    """It is given each row's sines and cosines, which a model works out once for all layers."""
    dims, table, lengths = (case.settings[name] for name in ["dims", "table", "lengths"])
    places = case.settings["positions"] or [place for each in lengths for place in range(each)]
    frequencies = table or [_BASE ** (-2 * pair / dims) for pair in range(dims // 2)]
    angles = torch.outer(
        *(torch.tensor(each, dtype=torch.float64) for each in (places, frequencies))
    ).to(case.device)[:, None]
    # Each pair runs along one dim of this view.
    paired, along = ((-1, 2), -1) if case.settings["interleaved"] else ((2, -1), -2)

    def turning(dtype: torch.dtype) -> Op:
        sin, cos = angles.sin().to(dtype), angles.cos().to(dtype)

        def op(x: torch.Tensor) -> torch.Tensor:
            a, b = x[..., :dims].unflatten(-1, paired).unbind(along)
            turned = torch.stack([a * cos - b * sin, a * sin + b * cos], along).flatten(-2)
            return turned if dims == x.shape[-1] else torch.cat([turned, x[..., dims:]], -1)

        return op

    return Twin({"stack": turning(case.dtype)}, ["stack"], turning(torch.float64))


rotary_at = rotary


def cross_entropy(case: Case) -> Twin:
    targets, options = case.integers("targets").clamp(min=-1), case.settings["options"]

    def loss(logits: torch.Tensor) -> torch.Tensor:
        losses = F.cross_entropy(
            logits,
            targets,
            ignore_index=-1,
            reduction=options["reduction"].lower(),
            label_smoothing=options["smoothing"],
        )
        return widened(losses).reshape(-1)

    return Twin({"functional": loss}, ["functional"])


def linear_cross_entropy(case: Case) -> Twin:
    loss = cross_entropy(case).versions["functional"]
    return Twin({"matmul": lambda x, weight: loss(x @ weight)}, ["matmul"])
