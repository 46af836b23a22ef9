"""Each benchmark case as a skilled PyTorch user would write it, in one or more versions."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
import torch_ragged as ragged
from torch._higher_order_ops import associative_scan
from torch_contest import Case, Contest, Op, uniform
from torch_embedding import embedding_bag

Pair = tuple[torch.Tensor, torch.Tensor]


def maxout(case: Case, dtype: torch.dtype) -> Contest:
    pieces = case["pieces"]
    versions: dict[str, Op] = {
        "max": lambda x: x.unflatten(1, (-1, pieces)).max(2).values,
        "amax": lambda x: x.unflatten(1, (-1, pieces)).amax(2),
    }
    return Contest([uniform(case["shape"], dtype)], versions, ["max"])


def mish(case: Case, dtype: torch.dtype) -> Contest:
    return Contest([uniform(case["shape"], dtype)], {"mish": F.mish}, ["mish"])


def scan(case: Case, dtype: torch.dtype) -> Contest:
    dim, name = case["dim"], case["op"]
    x = uniform(case["shape"], dtype, *((0.97, 1.03) if name == "cumprod" else (-2, 2)))
    op: Callable[[torch.Tensor, int], torch.Tensor] = getattr(torch, name)

    def widened(x: torch.Tensor) -> torch.Tensor:
        return x.to(torch.promote_types(x.dtype, torch.float32))

    if "lengths" in case:
        lengths = ragged.segment_lengths(case["lengths"], len(x))
        starts = torch.repeat_interleave(lengths.cumsum(0) - lengths, lengths)

        def restarting(x: torch.Tensor) -> torch.Tensor:
            sums = widened(x).cumsum(0)
            return (sums - (sums - x).gather(0, starts)).to(x.dtype)

        return Contest([x], {"less each start": restarting}, ["less each start"])

    versions: dict[str, Op] = {"obvious": lambda x: op(x, dim)}
    if dtype != torch.float32:
        versions["in f32"] = lambda x: op(widened(x), dim).to(x.dtype)
    if dim < x.dim() - 1:
        versions["transposed"] = lambda x: op(widened(x.mT).contiguous(), -1).mT.to(x.dtype)
    if name == "cumprod":
        # Under the compiler its gradient is a loop over the dim, which takes many minutes to trace.
        return Contest([x], versions, [], {"obvious": versions["obvious"]})
    return Contest([x], versions, [] if case["class"] == "chart" else ["obvious"])


def recurrence(case: Case, dtype: torch.dtype) -> Contest:
    def odd_even(gates: torch.Tensor, inputs: torch.Tensor, dim: int) -> torch.Tensor:
        """As `stock::recurrence` in the Rust benchmark."""
        half = inputs.shape[dim] // 2
        if half == 0:
            return inputs
        even_gates, odd_gates = gates.unflatten(dim, (half, 2)).unbind(dim + 1)
        even_inputs, odd_inputs = inputs.unflatten(dim, (half, 2)).unbind(dim + 1)
        odd = odd_even(odd_gates * even_gates, odd_gates * even_inputs + odd_inputs, dim)
        before = torch.cat(
            [torch.zeros_like(odd.narrow(dim, 0, 1)), odd.narrow(dim, 0, half - 1)], dim
        )
        return torch.stack([even_gates * before + even_inputs, odd], dim + 1).flatten(dim, dim + 1)

    def join(earlier: Pair, later: Pair) -> Pair:
        return later[0] * earlier[0], later[0] * earlier[1] + later[1]

    versions: dict[str, Op] = {
        "odd-even recursion": lambda gates, inputs: odd_even(gates, inputs, case["dim"]),
    }
    # The compiler turns this into one kernel, but only for inference.
    forward_only: dict[str, Op] = {
        "associative_scan": lambda gates, inputs: associative_scan(
            join, (gates, inputs), case["dim"]
        )[1],
    }
    inputs = [uniform(case["shape"], dtype, 0, 1), uniform(case["shape"], dtype)]
    return Contest(inputs, versions, [], forward_only)


def gated_recurrence(case: Case, dtype: torch.dtype) -> Contest:
    def gated(versions: dict[str, Op]) -> dict[str, Op]:
        def from_logits(recur: Op) -> Op:
            def op(logits: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
                replaced = logits.sigmoid()
                return recur(1 - replaced, replaced * inputs)

            return op

        return {name: from_logits(recur) for name, recur in versions.items()}

    linear = recurrence(case, dtype)
    inputs = [uniform(case["shape"], dtype), uniform(case["shape"], dtype)]
    return Contest(inputs, gated(linear.versions), [], gated(linear.forward_only))


def laid_out(shape: list[int], dtype: torch.dtype, case: Case) -> torch.Tensor:
    x = uniform(shape, dtype)
    return (
        x.movedim(1, -1).contiguous().movedim(-1, 1) if case.get("layout") == "channels_last" else x
    )


def patches(case: Case, dtype: torch.dtype) -> Contest:
    options = {name: case["patches"][name] for name in ["stride", "dilation", "padding"]}
    kernel, size = case["patches"]["kernel"], case["shape"][2:]
    if case["op"] == "im2col":
        versions: dict[str, Op] = {"unfold": lambda x: F.unfold(x, kernel, **options)}
        return Contest([laid_out(case["shape"], dtype, case)], versions, ["unfold"])
    shape = F.unfold(torch.empty(case["shape"], device="meta"), kernel, **options).shape
    versions = {"fold": lambda columns: F.fold(columns, size, kernel, **options)}
    return Contest([laid_out(list(shape), dtype, case)], versions, ["fold"])


def scale_bias(case: Case, dtype: torch.dtype) -> Contest:
    parameters = [uniform([case["shape"][1], 1, 1], dtype) for _ in range(2)]
    versions: dict[str, Op] = {
        "obvious": lambda x, scale, bias: x * scale + bias,
        "addcmul": lambda x, scale, bias: torch.addcmul(bias, x, scale),
    }
    return Contest([laid_out(case["shape"], dtype, case), *parameters], versions, ["obvious"])


def pairwise_scalar(case: Case, dtype: torch.dtype) -> Contest:
    rows, columns = case["shape"]
    match case.get("layout"):
        case "transposed":
            y = uniform([columns, rows], dtype).T
        case "row":
            y = uniform([1, columns], dtype)
        case _:
            y = uniform([rows, columns], dtype)
    versions: dict[str, Op] = {"obvious": lambda x, y: (x + y) * 1.5}
    return Contest([uniform(case["shape"], dtype), y], versions, ["obvious"])


BUILDERS: dict[str, Callable[[Case, torch.dtype], Contest]] = {
    "seq2col": ragged.seq2col,
    "segment_sum": ragged.pool,
    "segment_mean": ragged.pool,
    "segment_max": ragged.pool,
    "segment_min": ragged.pool,
    "segment_softmax": ragged.softmax,
    "segment_broadcast": ragged.broadcast,
    "segment_first": ragged.end_rows,
    "segment_last": ragged.end_rows,
    "pad": ragged.pad,
    "unpad": ragged.unpad,
    "maxout": maxout,
    "mish": mish,
    "cumsum": scan,
    "cumprod": scan,
    "logcumsumexp": scan,
    "linear_recurrence": recurrence,
    "gated_recurrence": gated_recurrence,
    "im2col": patches,
    "col2im": patches,
    "scale_bias": scale_bias,
    "pairwise_scalar": pairwise_scalar,
    "embedding_bag": embedding_bag,
}


def contest_for(case: Case, dtype: torch.dtype) -> Contest:
    return BUILDERS[case["op"]](case, dtype)
