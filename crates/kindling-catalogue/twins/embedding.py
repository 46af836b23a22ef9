"""Bags of embeddings."""

import torch
import torch.nn.functional as F

from .batch import Batch
from .twin import Case, Op, Twin


def embedding_bag(case: Case) -> Twin:
    batch, ids, mode = Batch(case), case.integers("ids").int(), case.settings["mode"].lower()
    padding_id = case.settings.get("padding_id")

    def from_offsets(table: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
        return F.embedding_bag(
            ids,
            table,
            batch.starts.int(),
            mode=mode,
            per_sample_weights=weights,
            padding_idx=padding_id,
        )

    is_plain = mode == "sum" and not case.settings["weighted"] and padding_id is None
    if not is_plain or not batch.common_length:
        return Twin(reference=from_offsets)
    bags = ids.view(-1, batch.common_length)
    versions: dict[str, Op] = {
        "embedding_bag": lambda table: F.embedding_bag(bags, table, mode="sum"),
        "embedding and sum": lambda table: F.embedding(bags, table).sum(1),
    }
    return Twin(versions, ["embedding and sum"], from_offsets)
