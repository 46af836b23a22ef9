"""Windows, pooling, softmax and padding over packed sequences."""

from functools import partial

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence, unpad_sequence

from .batch import Batch, Padding, by_segment
from .twin import Case, Op, Twin, widened


def windows(
    window: int, lengths: list[int], x: torch.Tensor, after: int | None = None
) -> torch.Tensor:
    """`seq2col`, a segment at a time."""
    reach = (window, window if after is None else after)
    return by_segment(lambda part: _neighbours(part, *reach).flatten(1), lengths, x)


def _neighbours(x: torch.Tensor, before: int, after: int) -> torch.Tensor:
    return F.pad(x, (0, 0, before, after)).unfold(0, before + 1 + after, 1).transpose(1, 2)


def seq2col(case: Case) -> Twin:
    batch, before, after = Batch(case), case.settings["window"], case.settings.get("after")
    after = before if after is None else after
    ids = F.pad(batch.ids, (before, after), value=-1).unfold(0, before + 1 + after, 1)
    inside = (ids == batch.ids[:, None])[:, :, None].contiguous()

    def shifted(x: torch.Tensor) -> torch.Tensor:
        padded = F.pad(x, (0, 0, before, after))
        slots = [padded[slot : slot + len(x)] for slot in range(before + 1 + after)]
        return torch.where(inside, torch.stack(slots, 1), 0).flatten(1)

    def unfolded(x: torch.Tensor) -> torch.Tensor:
        return torch.where(inside, _neighbours(x, before, after), 0).flatten(1)

    versions: dict[str, Op] = {"shift and mask": shifted, "unfold and mask": unfolded}
    return Twin(versions, ["shift and mask"], partial(windows, before, batch.sizes, after=after))


def _pool(case: Case) -> Twin:
    batch, kind = Batch(case), case.settings["pooling"].lower()
    lengths, ids, has_winner = batch.lengths, batch.ids, kind in ("max", "min")

    def with_indices(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = [getattr(part, kind)(0) for part in x.split(batch.sizes)]
        return tuple(torch.stack(each) for each in zip(*found, strict=True))

    def scattered(x: torch.Tensor) -> torch.Tensor:
        shape = (len(lengths), x.shape[1])
        if has_winner:
            index = ids[:, None].expand_as(x)
            return x.new_empty(shape).scatter_reduce(0, index, x, f"a{kind}", include_self=False)
        wide = widened(x)
        sums = wide.new_zeros(shape).index_add_(0, ids, wide)
        return (sums / lengths[:, None] if kind == "mean" else sums).to(x.dtype)

    if case.settings["indices"]:
        return Twin(reference=with_indices)
    versions: dict[str, Op] = {
        "scatter": scattered,
        "segment_reduce": partial(
            torch.segment_reduce, reduce=kind, offsets=batch.offsets, unsafe=True
        ),
    }
    if batch.runs:
        method = f"a{kind}" if has_winner else kind
        versions["reshape"] = batch.by_runs(lambda groups: getattr(groups, method)(1))
    return Twin(versions, ["reshape" if batch.runs else "scatter"])


segment_sum = segment_mean = segment_max = segment_min = _pool


def _softmax(case: Case) -> Twin:
    batch, form = Batch(case), case.settings["form"]
    count, ids = len(batch.sizes), batch.ids

    def along(dim: int, x: torch.Tensor) -> torch.Tensor:
        if form == "LogSum":
            return x.logsumexp(dim, keepdim=True)
        return x.log_softmax(dim) if form == "Logs" else x.softmax(dim)

    def scattered(x: torch.Tensor) -> torch.Tensor:
        wide = widened(x)
        zeros, index = wide.new_zeros(count, x.shape[1]), ids[:, None].expand_as(x)
        largest = zeros.scatter_reduce(0, index, wide.detach(), "amax", include_self=False)
        exponents = wide - largest.index_select(0, ids)
        powers = exponents.exp()
        sums = zeros.index_add(0, ids, powers)
        if form == "LogSum":
            return (largest + sums.log()).to(x.dtype)
        if form == "Logs":
            return (exponents - sums.log().index_select(0, ids)).to(x.dtype)
        return (powers / sums.index_select(0, ids)).to(x.dtype)

    versions: dict[str, Op] = {"scatter": scattered}
    if batch.runs:
        versions["reshape"] = batch.by_runs(lambda groups: along(1, groups).flatten(0, 1))
    else:
        padding = Padding(batch)

        def padded(x: torch.Tensor) -> torch.Tensor:
            results = along(1, padding.gathered(x, -torch.inf))
            return results.flatten(0, 1) if form == "LogSum" else padding.unpadded(results)

        versions["pad"] = padded
    return Twin(versions, list(versions), partial(by_segment, partial(along, 0), batch.sizes))


segment_softmax = segment_log_softmax = segment_logsumexp = _softmax


def segment_broadcast(case: Case) -> Twin:
    batch = Batch(case)
    versions: dict[str, Op] = {"index_select": lambda x: x.index_select(0, batch.ids)}
    if size := batch.common_length:
        versions["expand"] = lambda x: x[:, None].expand(-1, size, -1).flatten(0, 1)
    return Twin(versions, list(versions), lambda x: x.repeat_interleave(batch.lengths, 0))


def selection_gather(case: Case) -> Twin:
    batch, ids = Batch(case), case.settings["ids"]

    def joined(x: torch.Tensor) -> torch.Tensor:
        parts = x.split(batch.sizes)
        return torch.cat([parts[id] for id in ids])

    sources = joined(torch.arange(len(batch.ids), device=case.device))
    return Twin({"index_select": lambda x: x.index_select(0, sources)}, ["index_select"], joined)


def _end_rows(case: Case) -> Twin:
    batch, last = Batch(case), case.settings["last"]
    sources = batch.offsets[1:] - 1 if last else batch.starts
    versions: dict[str, Op] = {"index_select": lambda x: x.index_select(0, sources)}
    if size := batch.common_length:
        versions["slice"] = lambda x: x[size - 1 if last else 0 :: size].contiguous()
    reference = partial(by_segment, lambda part: part[-1:] if last else part[:1], batch.sizes)
    return Twin(versions, list(versions), reference)


segment_first = segment_last = _end_rows


def pad(case: Case) -> Twin:
    batch, value = Batch(case), case.settings["value"]
    padding = Padding(batch, case.settings["length"])

    def with_mask(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        mask = pad_sequence(x.new_zeros(len(x)).split(batch.sizes), True, 1)
        padded = pad_sequence(x.split(batch.sizes), True, value)
        return padded[:, : padding.length], mask[:, : padding.length]

    if case.settings["mask"]:
        return Twin(reference=with_mask)
    versions: dict[str, Op] = {
        "gather and mask": lambda x: padding.gathered(x, value),
        "index_copy": lambda x: padding.copied(x, value),
    }
    if size := batch.common_length:
        sides = (0, 0, 0, padding.length - size)
        versions["reshape"] = lambda x: F.pad(x.unflatten(0, (-1, size)), sides, value=value)
    return Twin(versions, list(versions))


def unpad(case: Case) -> Twin:
    batch = Batch(case)
    padding = Padding(batch, case.settings["length"])
    cut = max(max(batch.sizes) - padding.length, 0)

    def by_sequence(padded: torch.Tensor) -> torch.Tensor:
        whole = F.pad(padded, (0, 0, 0, cut)).clone()
        return torch.cat(unpad_sequence(whole, batch.lengths, True))

    if cut:
        return Twin(reference=by_sequence)
    versions: dict[str, Op] = {"index_select": padding.unpadded}
    if size := batch.common_length:
        versions["slice"] = lambda padded: padded[:, :size].flatten(0, 1)
    return Twin(versions, list(versions), by_sequence)
