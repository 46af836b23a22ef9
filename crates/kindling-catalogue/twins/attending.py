"""Attention on packed `[rows, heads, dim]` tensors."""

import inspect
import itertools
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from .twin import Case, Op, Twin

_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class _Call:
    def __init__(self, case: Case) -> None:
        settings = case.settings
        self.queries: list[int] = settings["lengths"]
        self.keys: list[int] = settings["key_lengths"] or self.queries
        self.causal: bool = settings["causal"]
        self.window: list[int] | None = settings["window"]
        self.softcap: float | None = settings["softcap"]
        scale = settings["scale"]
        self.scale: float = settings["dim"] ** -0.5 if scale is None else scale
        self.group: int = settings["heads"] // settings["key_heads"]
        self.device = case.device

    def seen(self, queries: int, keys: int) -> torch.Tensor:
        """Which keys each query of one sequence sees."""
        positions = torch.arange(keys - queries, keys, device=self.device)
        ahead = torch.arange(keys, device=self.device) - positions[:, None]
        before, after = self.window or (keys, queries)
        return (ahead >= -before) & (ahead <= (0 if self.causal else after))

    def each_sequence(self, attend: Op) -> Op:
        """Applies `attend` to each sequence, as `[heads, rows, dim]`."""

        def op(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
            parts = zip(q.split(self.queries), k.split(self.keys), v.split(self.keys), strict=True)
            each = [attend(*(x.transpose(0, 1) for x in part)) for part in parts]
            return torch.cat([y.transpose(0, 1) for y in each])

        return op

    def plain(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        k, v = (x.repeat_interleave(self.group, 0) for x in (k, v))
        scores = self.scale * q @ k.mT
        if self.softcap is not None:
            scores = self.softcap * torch.tanh(scores / self.softcap)
        seen = self.seen(q.shape[1], k.shape[1])
        blind = ~seen.any(1, keepdim=True)
        return (scores.masked_fill(~(seen | blind), -torch.inf).softmax(-1) * seen) @ v

    def fused(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        """PyTorch's own attention, on `[batch, heads, rows, dim]`."""
        queries, keys = q.shape[2], k.shape[2]
        # Its causal mask aligns the queries with the start of the keys.
        is_causal = self.causal and queries == keys and not self.window
        is_masked = self.window or (self.causal and not is_causal and queries > 1)
        mask = self.seen(queries, keys) if is_masked else None
        return F.scaled_dot_product_attention(
            q, k, v, mask, is_causal=is_causal, scale=self.scale, enable_gqa=self.group > 1
        )

    def single(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        """Without cuDNN, which builds a plan for each new length."""
        with sdpa_kernel(_WITHOUT_CUDNN):
            return self.fused(q[None], k[None], v[None])[0]

    def batched(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        batches = (x.unflatten(0, (len(self.queries), -1)).transpose(1, 2) for x in (q, k, v))
        return self.fused(*batches).transpose(1, 2).flatten(0, 1)

    def offsets(self, lengths: list[int]) -> torch.Tensor:
        starts = list(itertools.accumulate(lengths, initial=0))
        return torch.tensor(starts, dtype=torch.int32, device=self.device)

    def packed(self) -> Op:
        """PyTorch's packed FlashAttention."""
        from torch.nn.attention.varlen import varlen_attn

        bounds = self.offsets(self.queries), self.offsets(self.keys)
        longest = max(self.queries), max(self.keys)
        before, after = self.window or (-1, -1)
        window = (before, 0 if self.causal else after)
        # Older releases have no such argument, and hand the key heads to the kernel as they are.
        asks = "enable_gqa" in inspect.signature(varlen_attn).parameters
        grouped: dict[str, Any] = {"enable_gqa": self.group > 1} if asks else {}
        return lambda q, k, v: varlen_attn(
            q, k, v, *bounds, *longest, scale=self.scale, window_size=window, **grouped
        )


def attention(case: Case) -> Twin:
    call = _Call(case)
    twin = Twin(reference=call.each_sequence(call.plain))
    if call.softcap is None and 0 not in call.queries + call.keys:
        twin.versions["each sequence"] = call.each_sequence(call.single)
        if case.device != "cpu" and case.dtype.itemsize == 2:
            twin.versions["varlen_attn"] = call.packed()
        # cuDNN takes this call, but cannot pack sequences of different lengths.
        if len(set(call.queries)) == len(set(call.keys)) == 1:
            twin.versions["reshaped"] = call.batched
            twin.unranked.append("reshaped")
    return twin


def cross_attention(case: Case) -> Twin:
    return attention(case)
