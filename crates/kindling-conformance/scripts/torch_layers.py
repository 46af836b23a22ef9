"""Kindling's layers that have parameters, in PyTorch, named so that their weights import."""

import torch
import torch.nn.functional as F
from torch import nn
from twins.batch import by_segment
from twins.ragged import windows
from twins.recurrence import recur


class Maxout(nn.Module):
    def __init__(self, d_input: int, d_output: int, pieces: int) -> None:
        super().__init__()
        self.linear = nn.Linear(d_input, d_output * pieces)
        self.pieces = pieces

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.max_pool1d(self.linear(x), self.pieces)


class Mish(nn.Module):
    def __init__(self, d_input: int, d_output: int) -> None:
        super().__init__()
        self.linear = nn.Linear(d_input, d_output)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.mish(self.linear(x))


class ScaleBias(nn.Module):
    """Along dim 1 of three."""

    def __init__(self, channels: int, bias: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels)) if bias else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        scaled = x * self.weight[:, None]
        return scaled if self.bias is None else scaled + self.bias[:, None]


class SegmentPool(nn.Module):
    """The mean, the maximum, then attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.Linear(width, 1, bias=False)

    def forward(self, x: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        def pool(part: torch.Tensor) -> torch.Tensor:
            attended = (self.attention(part).softmax(0) * part).sum(0)
            return torch.cat([part.mean(0), part.amax(0), attended])[None]

        return by_segment(pool, lengths, x)


class WindowBlock(nn.Module):
    def __init__(self, width: int, window: int, pieces: int) -> None:
        super().__init__()
        self.linear = nn.Linear((2 * window + 1) * width, pieces * width)
        self.norm = nn.LayerNorm(width)


class WindowEncoder(nn.Module):
    """With maxout, or with mish if there are no `pieces`."""

    def __init__(self, width: int, depth: int, window: int, pieces: int | None) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(WindowBlock(width, window, pieces or 1) for _ in range(depth))
        self.activation = nn.MaxPool1d(pieces) if pieces else nn.Mish()
        self.window = window

    def forward(self, x: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        for block in self.blocks:
            x = x + block.norm(self.activation(block.linear(windows(self.window, lengths, x))))
        return x


class MinGru(nn.Module):
    def __init__(self, d_input: int, d_hidden: int) -> None:
        super().__init__()
        self.update = nn.Linear(d_input, d_hidden)
        self.candidate = nn.Linear(d_input, d_hidden)

    def forward(self, x: torch.Tensor, initial: torch.Tensor) -> torch.Tensor:
        z = self.update(x).sigmoid()
        return recur(1 - z, z * self.candidate(x), initial)


class MixtureOfExperts(nn.Module):
    def __init__(
        self, d_model: int, d_hidden: int, experts: int, chosen: int, renormalize: bool
    ) -> None:
        super().__init__()
        self.router = nn.Linear(d_model, experts, bias=False)
        self.gate_up = nn.Parameter(torch.empty(experts, d_model, 2 * d_hidden))
        self.down = nn.Parameter(torch.empty(experts, d_hidden, d_model))
        self.chosen, self.renormalize = chosen, renormalize

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        weights, choices = self.router(x).softmax(1).topk(self.chosen)
        if self.renormalize:
            weights = weights / weights.sum(1, keepdim=True)
        gate, up = torch.einsum("rw,rcwh->rch", x, self.gate_up[choices]).chunk(2, dim=2)
        return torch.einsum("rc,rch,rchw->rw", weights, F.silu(gate) * up, self.down[choices])


class HashEmbed(nn.Embedding):
    def __init__(self, rows: int, width: int, hashes: int, seed: int) -> None:
        super().__init__(rows, width)
        self.hashes, self.seed = hashes, seed

    def rows(self, keys: torch.Tensor) -> torch.Tensor:
        """From `[tokens, features]` to `[tokens, features, hashes]`."""
        functions = torch.arange(keys.shape[1] * self.hashes).view(-1, self.hashes)
        salts = _mix(_mix(torch.tensor(self.seed)) + functions + 1)
        return (_mix(keys.long()[..., None] + salts) & 0x7FFF_FFFF) % self.num_embeddings

    def forward(self, keys: torch.Tensor) -> torch.Tensor:
        return super().forward(self.rows(keys)).sum(2).flatten(1)


def _mix(value: torch.Tensor) -> torch.Tensor:
    """Kindling's hash, on the low 32 bits of 64-bit integers."""
    first = (value * 0x85EB_CA6B) & 0xFFFF_FFFF
    second = ((first ^ (first >> 16)) * 0xC2B2_AE35) & 0xFFFF_FFFF
    return second ^ (second >> 16)
