"""The ragged cases as a skilled PyTorch user would write them."""

import torch
import torch.nn.functional as F
from torch_contest import Case, Contest, Op, uniform


def segment_lengths(rule: dict[str, int], rows: int) -> torch.Tensor:
    """The lengths that `Lengths::covering` gives in the Rust benchmark."""
    [(kind, size)] = rule.items()
    if kind == "up_to":
        word = 0xFFFFFFFF
        hashes = torch.arange(rows * 4 // size, device="cuda") * 0x9E3779B1 & word
        wanted = 1 + (((hashes ^ (hashes >> 15)) * 0x85EBCA6B & word) >> 8) % size
    else:
        wanted = torch.full([rows // size + 1], size, device="cuda")
        if kind == "half_then":
            wanted[0] = rows // 2
    lengths = F.pad(wanted.cumsum(0).clamp(max=rows), (1, 0)).diff()
    return lengths[lengths > 0]


def seq2col(case: Case, dtype: torch.dtype) -> Contest:
    rows, window = case["shape"][0], case["window"]
    ids = torch.repeat_interleave(segment_lengths(case["lengths"], rows))
    neighbours = F.pad(ids, (window, window), value=-1).unfold(0, 2 * window + 1, 1)
    inside = (neighbours == ids[:, None])[:, :, None].contiguous()

    def shifted(x: torch.Tensor) -> torch.Tensor:
        padded = F.pad(x, (0, 0, window, window))
        slots = [padded[slot : slot + rows] for slot in range(2 * window + 1)]
        return torch.where(inside, torch.stack(slots, 1), 0).flatten(1)

    def unfolded(x: torch.Tensor) -> torch.Tensor:
        slots = F.pad(x, (0, 0, window, window)).unfold(0, 2 * window + 1, 1).transpose(1, 2)
        return torch.where(inside, slots, 0).flatten(1)

    versions: dict[str, Op] = {"shift and mask": shifted, "unfold and mask": unfolded}
    return Contest([uniform(case["shape"], dtype)], versions, ["shift and mask"])


def pool(case: Case, dtype: torch.dtype) -> Contest:
    rows, width = case["shape"]
    kind = case["op"].removeprefix("segment_")
    lengths = segment_lengths(case["lengths"], rows)
    offsets, ids = F.pad(lengths.cumsum(0), (1, 0)), torch.repeat_interleave(lengths)

    def scattered(x: torch.Tensor) -> torch.Tensor:
        if kind in ("max", "min"):
            index = ids[:, None].expand(rows, width)
            return x.new_empty(len(lengths), width).scatter_reduce(
                0, index, x, f"a{kind}", include_self=False
            )
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        sums = wide.new_zeros(len(lengths), width).index_add_(0, ids, wide)
        return (sums / lengths[:, None] if kind == "mean" else sums).to(x.dtype)

    def reduce(groups: torch.Tensor) -> torch.Tensor:
        reduced: torch.Tensor = getattr(groups, f"a{kind}" if kind in ("max", "min") else kind)(1)
        return reduced

    versions: dict[str, Op] = {
        "scatter": scattered,
        "segment_reduce": lambda x: torch.segment_reduce(x, kind, offsets=offsets, unsafe=True),
    }
    # Reshaping serves only these very lengths, so it shows what knowing them in advance is worth.
    [(rule, size)] = case["lengths"].items()
    if rule == "equal":
        versions["reshape"] = lambda x: reduce(x.view(-1, size, width))
    elif rule == "half_then":
        versions["reshape"] = lambda x: torch.cat(
            [
                reduce(half.view(-1, n, width))
                for half, n in zip(x.chunk(2), [rows // 2, size], strict=True)
            ]
        )
    return Contest(
        [uniform(case["shape"], dtype)],
        versions,
        ["reshape" if "reshape" in versions else "scatter"],
    )


class Padding:
    """Prebuilt indices between packed rows and a batch padded to `length`."""

    def __init__(self, lengths: torch.Tensor, length: int) -> None:
        places = torch.arange(length, device="cuda")
        self.inside = places < lengths[:, None]
        starts = lengths.cumsum(0) - lengths
        self.sources = (starts[:, None] + places.minimum(lengths[:, None] - 1)).flatten()
        self.slots = self.inside.flatten().nonzero().squeeze(1)

    def gathered(self, x: torch.Tensor, value: float = 0) -> torch.Tensor:
        rows = x.index_select(0, self.sources).view(*self.inside.shape, -1)
        return torch.where(self.inside[:, :, None], rows, value)

    def copied(self, x: torch.Tensor) -> torch.Tensor:
        zeros = x.new_zeros(self.inside.numel(), x.shape[1])
        return zeros.index_copy_(0, self.slots, x).view(*self.inside.shape, -1)

    def unpadded(self, batch: torch.Tensor) -> torch.Tensor:
        return batch.flatten(0, 1).index_select(0, self.slots)


def softmax(case: Case, dtype: torch.dtype) -> Contest:
    rows, width = case["shape"]
    lengths = segment_lengths(case["lengths"], rows)
    ids = torch.repeat_interleave(lengths)

    def scattered(x: torch.Tensor) -> torch.Tensor:
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        zeros, index = wide.new_zeros(len(lengths), width), ids[:, None].expand(rows, width)
        largest = zeros.scatter_reduce(0, index, wide.detach(), "amax", include_self=False)
        powers = (wide - largest.index_select(0, ids)).exp()
        return (powers / zeros.index_add(0, ids, powers).index_select(0, ids)).to(x.dtype)

    def in_groups(x: torch.Tensor, size: int) -> torch.Tensor:
        return x.view(-1, size, width).softmax(1).flatten(0, 1)

    versions: dict[str, Op] = {"scatter": scattered}
    [(rule, size)] = case["lengths"].items()
    if rule == "equal":
        versions["reshape"] = lambda x: in_groups(x, size)
    elif rule == "half_then":
        versions["reshape"] = lambda x: torch.cat(
            [in_groups(half, n) for half, n in zip(x.chunk(2), [rows // 2, size], strict=True)]
        )
    else:
        padding = Padding(lengths, size)
        versions["pad"] = lambda x: padding.unpadded(padding.gathered(x, -torch.inf).softmax(1))
    return Contest([uniform(case["shape"], dtype)], versions, list(versions))


def broadcast(case: Case, dtype: torch.dtype) -> Contest:
    rows, width = case["shape"]
    lengths = segment_lengths(case["lengths"], rows)
    ids = torch.repeat_interleave(lengths)
    versions: dict[str, Op] = {"index_select": lambda x: x.index_select(0, ids)}
    if size := case["lengths"].get("equal"):
        versions["expand"] = lambda x: x[:, None].expand(-1, size, -1).flatten(0, 1)
    return Contest([uniform([len(lengths), width], dtype)], versions, list(versions))


def end_rows(case: Case, dtype: torch.dtype) -> Contest:
    lengths = segment_lengths(case["lengths"], case["shape"][0])
    first = case["op"] == "segment_first"
    sources = lengths.cumsum(0) - (lengths if first else 1)
    versions: dict[str, Op] = {"index_select": lambda x: x.index_select(0, sources)}
    if size := case["lengths"].get("equal"):
        versions["slice"] = lambda x: x[0 if first else size - 1 :: size].contiguous()
    return Contest([uniform(case["shape"], dtype)], versions, list(versions))


def pad(case: Case, dtype: torch.dtype) -> Contest:
    (rows, width), length = case["shape"], case["length"]
    padding = Padding(segment_lengths(case["lengths"], rows), length)
    versions: dict[str, Op] = {"gather and mask": padding.gathered, "index_copy": padding.copied}
    if size := case["lengths"].get("equal"):
        versions["reshape"] = lambda x: F.pad(x.view(-1, size, width), (0, 0, 0, length - size))
    return Contest([uniform(case["shape"], dtype)], versions, list(versions))


def unpad(case: Case, dtype: torch.dtype) -> Contest:
    (rows, width), length = case["shape"], case["length"]
    lengths = segment_lengths(case["lengths"], rows)
    versions: dict[str, Op] = {"index_select": Padding(lengths, length).unpadded}
    if size := case["lengths"].get("equal"):
        versions["slice"] = lambda batch: batch[:, :size].flatten(0, 1)
    return Contest([uniform([len(lengths), length, width], dtype)], versions, list(versions))
