"""The `embedding_bag` cases, as a skilled PyTorch user would write them."""

import torch
import torch.nn.functional as F
from torch_contest import Case, Contest, Op, uniform


def lookup_ids(count: int, rows: int, skewed: bool) -> torch.Tensor:
    """The ids that `embedding::id` gives in the Rust benchmark."""
    word = 0xFFFFFFFF
    hashes = torch.arange(count, device="cuda") * 0x9E3779B1 & word
    hashes = (hashes ^ (hashes >> 15)) * 0x85EBCA6B & word
    row, coin, octave = (hashes >> 8) % rows, hashes >> 31, hashes % 256 % (rows.bit_length() - 1)
    return ((row >> octave) * coin if skewed else row).int()


def embedding_bag(case: Case, dtype: torch.dtype) -> Contest:
    bags, size, rows, width = case["shape"]
    ids = lookup_ids(bags * size, rows, case.get("skewed", False)).view(bags, size)
    versions: dict[str, Op] = {
        "embedding_bag": lambda table: F.embedding_bag(ids, table, mode="sum"),
        "embedding and sum": lambda table: F.embedding(ids, table).sum(1),
    }
    return Contest([uniform([rows, width], dtype)], versions, ["embedding and sum"])
