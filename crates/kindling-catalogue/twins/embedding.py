"""Bags of embeddings."""

import torch
import torch.nn.functional as F

from .batch import Batch
from .twin import Case, Op, Twin


def embedding_bag(case: Case) -> Twin:
    batch, ids, mode = Batch(case), case.integers("ids").int(), case.settings["mode"].lower()

    def from_offsets(table: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
        starts = batch.starts.int()
        return F.embedding_bag(ids, table, starts, mode=mode, per_sample_weights=weights)

    if mode != "sum" or case.settings["weighted"] or not batch.common_length:
        return Twin(reference=from_offsets)
    bags = ids.view(-1, batch.common_length)
    versions: dict[str, Op] = {
        "embedding_bag": lambda table: F.embedding_bag(bags, table, mode="sum"),
        "embedding and sum": lambda table: F.embedding(bags, table).sum(1),
    }
    return Twin(versions, ["embedding and sum"], from_offsets)
