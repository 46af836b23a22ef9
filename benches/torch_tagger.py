"""The tagger of `examples/tagger/model.rs`, as a skilled PyTorch user would write it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

PIECES, SLOTS = 3, 3
# `cross_entropy` does not count it.
NO_TARGET = -100

Tensors = dict[str, torch.Tensor]


class Batch(NamedTuple):
    """Every index and mask is made ahead, the hashing included. The first dim is the words."""

    # [words, features, hashes]: the table rows that each id sums.
    rows: torch.Tensor
    # [words, SLOTS]: the word in each slot of each window.
    sources: torch.Tensor
    # [words, SLOTS, 1]: 1 where that slot is inside the sentence.
    inside: torch.Tensor
    targets: torch.Tensor


def as_torch_stores(weights: Tensors) -> Tensors:
    """Burn stores a linear layer's matrix the other way round."""
    return {
        name: value.T.contiguous() if value.dim() == 2 and name != "embed.weight" else value
        for name, value in weights.items()
    }


def batch(saved: Tensors, index: int, dtype: torch.dtype) -> Batch:
    rows, sources, outside, targets = (
        saved[f"{index}.{name}"].long() for name in ("rows", "sources", "outside", "targets")
    )
    words = len(targets)
    return Batch(
        rows.view(words, -1, rows.shape[1]).clone(),
        sources.view(words, SLOTS).clone(),
        (outside.view(words, SLOTS, 1) == 0).to(dtype),
        targets,
    )


def padded(short: Batch, words: int) -> Batch:
    """Each spare word has no target and no neighbour. Their ids differ, or their adds would jam."""
    spare = torch.arange(len(short.targets), words, device=short.targets.device)
    return Batch(
        torch.cat([short.rows, short.rows[: len(spare)]]),
        torch.cat([short.sources, spare[:, None].expand(-1, SLOTS)]),
        F.pad(short.inside, (0, 0, 0, 0, 0, len(spare))),
        F.pad(short.targets, (0, len(spare)), value=NO_TARGET),
    )


def batches(
    saved: Tensors, count: int, _version: str, dtype: torch.dtype, *, one_shape: bool
) -> list[Batch]:
    made = [batch(saved, index, dtype) for index in range(count)]
    if one_shape:
        words = max(len(each.targets) for each in made)
        return [padded(each, words) for each in made]
    for tensor in (tensor for each in made for tensor in each):
        # Only the number of words varies, so torch.compile may fix every other size.
        torch._dynamo.mark_dynamic(tensor, 0)
    return made


def gathered(x: torch.Tensor, batch: Batch) -> torch.Tensor:
    # The gradient of index_select is an atomic add; that of x[sources] sorts first.
    return x.index_select(0, batch.sources.flatten()).unflatten(0, (-1, SLOTS)) * batch.inside


def shifted(x: torch.Tensor, batch: Batch) -> torch.Tensor:
    padded = F.pad(x, (0, 0, 1, 1))
    return torch.stack([padded[:-2], x, padded[2:]], 1) * batch.inside


WINDOWS = {"gather": gathered, "shifted": shifted}


def maxout_and_norm(x: torch.Tensor, weights: Tensors, linear: str, norm: str) -> torch.Tensor:
    x = F.linear(x, weights[f"{linear}.weight"], weights[f"{linear}.bias"])
    x = x.unflatten(1, (-1, PIECES)).max(2).values
    # On CUDA, autocast leaves the norm's result in f32, which would double every later read.
    gamma, beta = weights[f"{norm}.gamma"], weights[f"{norm}.beta"]
    return F.layer_norm(x, x.shape[1:], gamma, beta).to(x.dtype)


def loss_function(
    version: str, compiled: bool, recipe: dict[str, Any]
) -> Callable[[Tensors, Batch, float], torch.Tensor]:
    windows, smoothing = WINDOWS[version], recipe["label_smoothing"] or 0.0

    def embed(table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        if compiled:
            # The compiler fuses this with its neighbours; embedding_bag it can only call.
            return F.embedding(rows, table).sum(2).flatten(1)
        return F.embedding_bag(rows.flatten(0, 1), table, mode="sum").view(len(rows), -1)

    def loss(weights: Tensors, batch: Batch, dropout: float) -> torch.Tensor:
        x = F.dropout(embed(weights["embed.weight"], batch.rows).to(batch.inside.dtype), dropout)
        x = maxout_and_norm(x, weights, "mix.linear", "norm")
        depth = 0
        while f"encoder.blocks.{depth}.linear.weight" in weights:
            block, columns = f"encoder.blocks.{depth}", windows(x, batch).flatten(1)
            update = maxout_and_norm(columns, weights, f"{block}.linear", f"{block}.norm")
            x, depth = x + F.dropout(update, dropout), depth + 1
        logits = F.linear(F.dropout(x, dropout), weights["head.weight"], weights["head.bias"])
        return F.cross_entropy(logits, batch.targets, label_smoothing=smoothing)

    # Each dropout rate is a constant of its own graph.
    torch._dynamo.config.specialize_float = True
    return torch.compile(loss, fullgraph=True) if compiled else loss
