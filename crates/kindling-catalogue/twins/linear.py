"""Matrix products."""

from dataclasses import replace

import torch
import torch.nn.functional as F

from .batch import Batch, by_segment
from .ragged import seq2col
from .twin import Case, Op, Twin


def product(x: torch.Tensor, weight: torch.Tensor, *bias: torch.Tensor) -> torch.Tensor:
    return torch.addmm(bias[0], x, weight) if bias else x @ weight


def linear(_: Case) -> Twin:
    return Twin({"matmul": product}, ["matmul"])


tall_linear = linear


def segment_linear(case: Case) -> Twin:
    batch = Batch(case)
    ends = batch.offsets[1:].int()

    def in_turn(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        pairs = zip(x.split(batch.sizes), weights.unbind(), strict=True)
        return torch.cat([part @ weight for part, weight in pairs])

    versions: dict[str, Op] = {"a matmul for each": in_turn}
    if case.device == "cuda" and case.dtype == torch.bfloat16:
        versions["grouped"] = lambda x, weights: torch._grouped_mm(x, weights, offs=ends)
    return Twin(versions, ["a matmul for each"])


def window_maxout(case: Case) -> Twin:
    window, lengths, pieces = (case.settings[name] for name in ("window", "lengths", "pieces"))
    windows = seq2col(case)

    def pooled(mixed: torch.Tensor) -> torch.Tensor:
        return mixed.unflatten(1, (-1, pieces)).max(2).values if pieces > 1 else mixed

    def convolved(x: torch.Tensor, weight: torch.Tensor, *bias: torch.Tensor) -> torch.Tensor:
        filters = weight.unflatten(0, (2 * window + 1, -1)).permute(2, 1, 0)
        return pooled(
            by_segment(lambda part: F.conv1d(part.T, filters, *bias, padding=window).T, lengths, x)
        )

    def multiplied(unfold: Op) -> Op:
        return lambda x, *parameters: pooled(product(unfold(x), *parameters))

    versions = {name: multiplied(unfold) for name, unfold in windows.versions.items()}
    return Twin(versions, windows.compiled, convolved)


window_linear = window_maxout


def window_encoder(case: Case) -> Twin:
    inner = window_maxout(replace(case, settings=case.settings | {"window": 1, "pieces": 3}))

    def after(mix: Op) -> Op:
        def block(x: torch.Tensor, *parameters: torch.Tensor) -> torch.Tensor:
            weight, bias, gamma, beta = parameters
            return x + F.layer_norm(mix(x, weight, bias), gamma.shape, gamma, beta)

        return block

    return Twin({name: after(mix) for name, mix in inner.versions.items()}, inner.compiled)


def convolution(case: Case) -> Twin:
    def convolved(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        filters = weight.T.unflatten(1, (case.settings["channels"], 3, 3))
        return F.conv2d(x, filters, padding=1)[0].flatten(1).T

    return Twin({"conv2d": convolved}, ["conv2d"])
