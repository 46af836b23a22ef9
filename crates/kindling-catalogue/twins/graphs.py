"""Message passing on graphs, and pooling of unsorted groups."""

import functools

import torch

from .twin import Case, Op, Twin

SHUFFLE = 7919
REDUCTIONS = {"Sum": "sum", "Mean": "mean", "Max": "amax", "Min": "amin"}


class Edges:
    """The graph that `Edges` in the catalogue draws."""

    def __init__(self, case: Case) -> None:
        self.nodes: int = case.settings["targets"]
        self.sources = _drawn(case, case.settings["sources"], 0)
        self.targets = _drawn(case, self.nodes, 1)

    def pool(self, rows: torch.Tensor, reduction: str = "sum") -> torch.Tensor:
        """Pools a row for each edge."""
        zeros = rows.new_zeros(self.nodes, *rows.shape[1:])
        if reduction == "sum":
            return zeros.index_add(0, self.targets, rows)
        index = self.targets[:, None].expand_as(rows)
        return zeros.scatter_reduce(0, index, rows, reduction, include_self=False)

    def softmax(self, scores: torch.Tensor) -> torch.Tensor:
        exps = (scores - self.pool(scores.detach(), "amax")[self.targets]).exp()
        return exps / self.pool(exps)[self.targets]

    def weighted_sum(self, x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return self.pool(x[self.sources] * weights[..., None])


def _drawn(case: Case, nodes: int, end: int) -> torch.Tensor:
    index = 2 * torch.arange(case.settings["edges"], device=case.device) + end + 1
    mixed = index * 0x9E3779B1 & 0xFFFFFFFF
    u = ((mixed ^ mixed >> 15) * 0x85EBCA6B & 0xFFFFFFFF).double() / 2**32
    return ((nodes * u * u * u).long() + 1) * SHUFFLE % nodes


def _also_compiled(version: Op) -> Twin:
    return Twin({"gather and scatter": version}, ["gather and scatter"])


def aggregate(case: Case) -> Twin:
    edges, reduction = Edges(case), REDUCTIONS[case.settings["pooling"]]
    twin = _also_compiled(lambda x: edges.pool(x[edges.sources], reduction))
    if reduction == "sum":
        ends = torch.stack([edges.targets, edges.sources])
        ones = torch.ones(ends.shape[1], device=case.device)
        shape = (edges.nodes, case.settings["sources"])

        def matrix(dtype: torch.dtype) -> torch.Tensor:
            entries = torch.sparse_coo_tensor(ends, ones, shape, check_invariants=False)
            return entries.coalesce().to_sparse_csr().to(dtype)

        # Conformance runs every version in f64.
        matrix_in = matrix if case.settings["builds_graph"] else functools.cache(matrix)
        twin.versions["sparse matmul"] = lambda x: matrix_in(x.dtype) @ x
    return twin


def scatter_pool(case: Case) -> Twin:
    edges, reduction = Edges(case), REDUCTIONS[case.settings["pooling"]]
    return _also_compiled(lambda x: edges.pool(x, reduction))


def weighted_aggregate(case: Case) -> Twin:
    return _also_compiled(Edges(case).weighted_sum)


def edge_softmax(case: Case) -> Twin:
    return _also_compiled(Edges(case).softmax)


def edge_dot(case: Case) -> Twin:
    edges = Edges(case)
    return _also_compiled(lambda x, target: (x[edges.sources] * target[edges.targets]).sum(2))


def graph_attention(case: Case) -> Twin:
    edges = Edges(case)
    return _also_compiled(lambda x, scores: edges.weighted_sum(x, edges.softmax(scores)))
