"""The indices that a user would build once for a packed batch."""

from functools import cached_property

import torch
import torch.nn.functional as F

from .twin import Case, Op


def by_segment(function: Op, lengths: list[int], x: torch.Tensor) -> torch.Tensor:
    return torch.cat([function(part) for part in x.split(lengths)])


class Batch:
    def __init__(self, case: Case) -> None:
        self.sizes: list[int] = case.settings["lengths"]
        self.lengths = case.integers("lengths")
        self.offsets = F.pad(self.lengths.cumsum(0), (1, 0))
        self.starts = self.offsets[:-1]
        # Each row's segment.
        self.ids = torch.repeat_interleave(self.lengths)

    @cached_property
    def runs(self) -> list[tuple[int, int]]:
        """The count and the length of each run of segments of one length, if there are one or two.

        Reshaping serves only these very lengths, so it shows what knowing them in advance is worth.
        """
        lengths, counts = self.lengths.unique_consecutive(return_counts=True)
        return list(zip(counts.tolist(), lengths.tolist(), strict=True)) if len(counts) <= 2 else []

    @property
    def common_length(self) -> int | None:
        return self.runs[0][1] if len(self.runs) == 1 else None

    def by_runs(self, function: Op) -> Op:
        """Applies `function` to each run, as `[segments, length, width]`."""
        runs, rows = self.runs, [count * length for count, length in self.runs]
        if len(runs) == 1:
            return lambda x: function(x.unflatten(0, runs[0]))
        return lambda x: torch.cat(
            [function(part.unflatten(0, runs[number])) for number, part in enumerate(x.split(rows))]
        )


class Padding:
    """Between packed rows and a batch that is padded to `length`, or else to its longest."""

    def __init__(self, batch: Batch, length: int | None = None) -> None:
        self.length = length or max(batch.sizes)
        places, lengths = torch.arange(self.length, device=batch.ids.device), batch.lengths[:, None]
        self.inside = places < lengths
        self.sources = (batch.starts[:, None] + places.minimum(lengths - 1)).flatten()
        self.slots = self.inside.flatten().nonzero().squeeze(1)

    def gathered(self, x: torch.Tensor, value: float) -> torch.Tensor:
        rows = x.index_select(0, self.sources).view(*self.inside.shape, -1)
        return torch.where(self.inside[:, :, None], rows, value)

    def copied(self, x: torch.Tensor, value: float) -> torch.Tensor:
        filled = x.new_full((self.inside.numel(), x.shape[1]), value)
        return filled.index_copy_(0, self.slots, x).view(*self.inside.shape, -1)

    def unpadded(self, padded: torch.Tensor) -> torch.Tensor:
        return padded.flatten(0, 1).index_select(0, self.slots)
