"""Sorting, and picking the largest values."""

import torch

from .twin import Case, Op, Twin


def _results(case: Case, both: Op) -> Op:
    if case.settings["drops_indices"]:
        return lambda x: both(x)[0]
    return lambda x: tuple(both(x))


def sort(case: Case) -> Twin:
    dim, descending, lengths = (case.settings[name] for name in ("dim", "descending", "lengths"))

    def whole(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(x.sort(dim=dim, descending=descending, stable=True))

    def by_segment(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = zip(*map(whole, x.split(lengths, dim)), strict=True)
        return tuple(torch.cat(parts, dim) for parts in results)

    return Twin({"sort": _results(case, whole if lengths is None else by_segment)})


def top_k(case: Case) -> Twin:
    k, dim = case.settings["k"], case.settings["dim"]
    return Twin({"topk": _results(case, lambda x: x.topk(k, dim))}, ["topk"])
