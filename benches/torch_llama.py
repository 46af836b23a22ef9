"""The Llama of `benches/models/llama.rs`, as a skilled PyTorch user would write it.

Its documents are packed too, through FlashAttention's `varlen_attn`. Each block has one matrix for
its queries, keys and values, and one for both halves of its gate.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch.nn.attention.varlen import varlen_attn

HEAD_DIM, ROTARY_BASE, EPSILON = 64, 100_000, 1e-5
# `cross_entropy` does not count it.
NO_TARGET = -100
# Older releases have no such argument, and hand the key heads to the kernel as they are.
GROUPED = {"enable_gqa": True} if "enable_gqa" in inspect.signature(varlen_attn).parameters else {}
# Each of a block's weights here, from Kindling's.
BLOCK = {
    "attention_norm": ["attention_norm.gamma"],
    "qkv": ["attention.query.weight", "attention.key.weight", "attention.value.weight"],
    "output": ["attention.output.weight"],
    "mlp_norm": ["mlp_norm.gamma"],
    "gate_up": ["mlp.gate.weight", "mlp.up.weight"],
    "down": ["mlp.down.weight"],
}

Tensors = dict[str, torch.Tensor]


class Batch(NamedTuple):
    """The positions and the rotary table are made ahead."""

    tokens: torch.Tensor
    targets: torch.Tensor
    positions: torch.Tensor
    # [documents + 1]: the row at which each starts.
    offsets: torch.Tensor
    # [2, the longest document, HEAD_DIM / 2]: the cosines and the sines of each position.
    turns: torch.Tensor


def as_torch_stores(weights: Tensors) -> Tensors:
    """Burn stores a linear layer's matrix the other way round."""
    stored = {"embed": weights["embed.weight"], "norm": weights["decoder.norm.gamma"]}
    for block in range(sum(name.endswith("mlp_norm.gamma") for name in weights)):
        for name, parts in BLOCK.items():
            joined = [weights[f"decoder.blocks.{block}.{part}"].t() for part in parts]
            stored[f"{block}.{name}"] = torch.cat(joined).contiguous()
    return stored


def batches(
    saved: Tensors, count: int, _version: str, _dtype: torch.dtype, *, one_shape: bool
) -> list[Batch]:
    """The first batch has the most rows, and the longest document."""
    device, most_rows = saved["0.tokens"].device, len(saved["0.tokens"])
    frequencies = ROTARY_BASE ** (-torch.arange(0, HEAD_DIM, 2, device=device) / HEAD_DIM)
    angles = torch.arange(int(saved["0.lengths"].max()), device=device).outer(frequencies)
    turns, made = torch.stack([angles.cos(), angles.sin()]), []
    for index in range(count):
        tokens, targets = saved[f"{index}.tokens"].long(), saved[f"{index}.targets"].long()
        lengths = saved[f"{index}.lengths"].tolist()
        if one_shape:
            # The spare rows are one more document.
            lengths.append(most_rows - len(tokens))
            tokens = F.pad(tokens, (0, lengths[-1]))
            targets = F.pad(targets, (0, lengths[-1]), value=NO_TARGET)
        positions = torch.cat([torch.arange(length, device=device) for length in lengths])
        offsets = torch.tensor([0, *lengths], device=device).cumsum(0, dtype=torch.int32)
        made.append(Batch(tokens, targets, positions, offsets, turns))
        if not one_shape:
            for tensor in (tokens, targets, positions):
                torch._dynamo.mark_dynamic(tensor, 0)
    return made


def norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    # The fused kernel needs one type, and autocast would choose f32, which doubles every later read.
    with torch.autocast(x.device.type, enabled=False):
        return F.rms_norm(x, x.shape[1:], weight.to(x.dtype), EPSILON)


def turned(heads: torch.Tensor, batch: Batch) -> torch.Tensor:
    cos, sin = batch.turns[:, batch.positions, None].to(heads.dtype)
    first, second = heads.chunk(2, 2)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], 2)


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, batch: Batch) -> torch.Tensor:
    if q.is_cuda and q.dtype != torch.float32:
        offsets, longest = batch.offsets, batch.turns.shape[1]
        return varlen_attn(
            q, k, v, offsets, offsets, longest, longest, window_size=(-1, 0), **GROUPED
        )
    # FlashAttention has neither a CPU kernel nor f32. This serves only to check the benchmark.
    rows = torch.arange(len(q), device=q.device)
    seen = (rows <= rows[:, None]) & (rows >= (rows - batch.positions)[:, None])
    q, k, v = (heads.transpose(0, 1) for heads in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True).transpose(0, 1)


def block(x: torch.Tensor, weights: Tensors, batch: Batch) -> torch.Tensor:
    heads = F.linear(norm(x, weights["attention_norm"]), weights["qkv"]).unflatten(
        1, (-1, HEAD_DIM)
    )
    queries = weights["output"].shape[1] // HEAD_DIM
    keys = (heads.shape[1] - queries) // 2
    qk, v = heads.split([queries + keys, keys], 1)
    q, k = turned(qk, batch).split([queries, keys], 1)
    x = x + F.linear(attend(q, k, v, batch).flatten(1), weights["output"])
    gate, up = F.linear(norm(x, weights["mlp_norm"]), weights["gate_up"]).chunk(2, 1)
    return x + F.linear(F.silu(gate) * up, weights["down"])


def head(x: torch.Tensor, weight: torch.Tensor, table: torch.Tensor, batch: Batch) -> torch.Tensor:
    return F.cross_entropy(F.linear(norm(x, weight), table), batch.targets)


def loss_function(
    _version: str, compiled: bool, _recipe: dict[str, Any]
) -> Callable[[Tensors, Batch, float], torch.Tensor]:
    # The blocks share one compiled function, as PyTorch advises for a deep stack.
    prepare = torch.compile(fullgraph=True) if compiled else lambda function: function
    run_block, run_head = prepare(block), prepare(head)

    def loss(weights: Tensors, batch: Batch, _dropout: float) -> torch.Tensor:
        x = F.embedding(batch.tokens, weights["embed"])
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        for index in range(sum(name.endswith(".down") for name in weights)):
            torch._dynamo.maybe_mark_dynamic(x, 0)
            x = run_block(x, {name: weights[f"{index}.{name}"] for name in BLOCK}, batch)
        torch._dynamo.maybe_mark_dynamic(x, 0)
        return run_head(x, weights["norm"], weights["embed"], batch)

    return loss
