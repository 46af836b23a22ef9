"""The running sum, product, maximum, minimum and log-sum-exp."""

from functools import partial

import torch

from .batch import Batch, by_segment
from .twin import Case, Op, Twin, widened

_SCANS: dict[str, Op] = {
    "Sum": torch.cumsum,
    "Prod": torch.cumprod,
    "Max": lambda x, dim: x.cummax(dim).values,
    "Min": lambda x, dim: x.cummin(dim).values,
    "LogSumExp": torch.logcumsumexp,
}


def unfolded(case: Case) -> tuple[list[int], int]:
    """The shape without the dims of size 1 that a benchmark's has, and the scanned dim's place.

    PyTorch picks a far slower kernel for any dim but the last, even if those after it have size 1.
    """
    shape, [dim] = case.settings["shape"], case.settings["dims"]
    before, after = (
        [size for size in part if size > 1] for part in (shape[:dim], shape[dim + 1 :])
    )
    return [*before, shape[dim], *after], len(before)


def viewed(shape: list[int], op: Op) -> Op:
    return lambda *inputs: op(*(x.view(shape) for x in inputs)).view(inputs[0].shape)


def _scan(case: Case) -> Twin:
    kind, dims, lengths = (case.settings[name] for name in ("op", "dims", "lengths"))
    scan = _SCANS[kind]
    assert not case.settings["exclusive"], "PyTorch has no exclusive scan"
    if len(dims) > 1:
        return Twin(reference=lambda x: scan(x.flatten(), 0).view(x.shape))
    if case.settings["reverse"]:
        return Twin(reference=lambda x: scan(x.flip(dims), dims[0]).flip(dims))

    shape, dim = unfolded(case)
    if lengths is not None:
        reference = viewed(shape, partial(by_segment, lambda part: scan(part, 0), lengths))
        if kind != "Sum" or len(shape) > 1:
            return Twin(reference=reference)
        batch = Batch(case)
        starts = batch.starts[batch.ids]

        def restarting(x: torch.Tensor) -> torch.Tensor:
            sums = widened(x).cumsum(0)
            return (sums - (sums - x).gather(0, starts)).to(x.dtype)

        return Twin({"less each start": viewed(shape, restarting)}, ["less each start"], reference)

    versions: dict[str, Op] = {"obvious": lambda x: scan(x, dim)}
    if case.dtype.itemsize < 4:
        versions["in f32"] = lambda x: scan(widened(x), dim).to(x.dtype)
    if dim == len(shape) - 2:
        versions["transposed"] = lambda x: scan(widened(x.mT).contiguous(), -1).mT.to(x.dtype)
    versions = {name: viewed(shape, version) for name, version in versions.items()}
    if kind == "Prod":
        # Under the compiler its gradient is a loop over the dim, which takes many minutes to trace.
        return Twin(versions, compiled_forward={"obvious": versions["obvious"]})
    return Twin(versions, ["obvious"])


cumsum = cumprod = cummax = cummin = logcumsumexp = _scan
