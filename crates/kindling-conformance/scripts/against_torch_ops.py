"""Each op against its counterpart in PyTorch, or against the few calls that stand for one."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, product

import numpy as np
import torch
import torch.nn.functional as F
from arrays import Array, distinct, expect, tying
from checks import Checks
from program import Program, patch_options
from torch.nn.utils.rnn import pad_sequence, unpad_sequence
from torch_peer import Reference, agree, by_segment, matmul_tolerance, recur, windows

LENGTHS = [4, 1, 150, 2]
ROWS = sum(LENGTHS)
SCANS: dict[str, Callable[..., torch.Tensor]] = {
    "Sum": torch.cumsum,
    "Prod": torch.cumprod,
    "Max": lambda x, dim: x.cummax(dim).values,
    "Min": lambda x, dim: x.cummin(dim).values,
    "LogSumExp": torch.logcumsumexp,
}


def run(checks: Checks, kindling: Program) -> None:
    print(f"pytorch: version {torch.__version__}", flush=True)
    for family in [ragged, activations, scans, recurrences, patches, scales, bags, layer_parts]:
        family(checks, kindling)
    with checks.case("FusedAdamW"):
        adamw(kindling)


def extrema(name: str, x: torch.Tensor) -> dict[str, torch.Tensor]:
    found = [getattr(part, name)(0) for part in x.split(LENGTHS)]
    values, indices = zip(*found, strict=True)
    return {"y": torch.stack(values), "indices": torch.stack(indices)}


def padded(x: torch.Tensor) -> dict[str, torch.Tensor]:
    mask = pad_sequence(torch.zeros(ROWS).split(LENGTHS), True, 1)
    return {"y": pad_sequence(x.split(LENGTHS), True, -7), "mask": mask}


def ragged(checks: Checks, kindling: Program) -> None:
    sizes, x = torch.tensor(LENGTHS), distinct(ROWS, 6)
    cases: list[tuple[str, Array, Reference]] = [
        ("seq2col", x, partial(windows, 2, LENGTHS)),
        ("first", x, partial(by_segment, lambda part: part[:1], LENGTHS)),
        ("last", x, partial(by_segment, lambda part: part[-1:], LENGTHS)),
        ("softmax", x * 5, partial(by_segment, lambda part: part.softmax(0), LENGTHS)),
        ("broadcast", distinct(4, 6), lambda x: x.repeat_interleave(sizes, 0)),
        ("pad", x, padded),
        ("unpad", distinct(4, 153, 6), lambda x: torch.cat(unpad_sequence(x.clone(), sizes, True))),
    ]
    for op in ["sum", "mean", "max", "min"]:
        cases.append((op, x, partial(torch.segment_reduce, reduce=op, lengths=sizes)))
    for op in ["max", "min"]:
        cases.append((f"{op}_with_indices", tying(ROWS, 6), partial(extrema, op)))
    for op, x, reference in cases:
        with checks.case(f"ragged {op}"):
            agree(
                kindling, f"ragged.{op}", {"x": x}, reference, lengths=LENGTHS, window=2, value=-7
            )


def activations(checks: Checks, kindling: Program) -> None:
    for spread, dtype in product([1, 15], ["float16", "float32", "float64"]):
        with checks.case(f"mish to {2 * spread} in {dtype}"):
            agree(kindling, "mish", {"x": (distinct(3, 7, 11) * spread).astype(dtype)}, F.mish)

    def pool(pieces: int, x: torch.Tensor) -> torch.Tensor:
        return F.max_pool1d(x, pieces)

    for pieces, values in product([2, 3, 5], [distinct, tying]):
        with checks.case(f"maxout of {pieces} pieces, {values.__name__} values"):
            x = values(2, 5, 4 * pieces)
            agree(kindling, "maxout", {"x": x}, partial(pool, pieces), pieces=pieces)


def scans(checks: Checks, kindling: Program) -> None:
    def reversed_scan(op: str, x: torch.Tensor) -> torch.Tensor:
        return SCANS[op](x.flip(1), dim=1).flip(1)

    def flat_scan(op: str, x: torch.Tensor) -> torch.Tensor:
        return SCANS[op](x.flatten(), dim=0).view(x.shape)

    def values(op: str, *shape: int) -> dict[str, Array]:
        # Factors near 1 keep a long product in range.
        return {"x": 1 + distinct(*shape) / 16 if op == "Prod" else distinct(*shape)}

    for op, scan in SCANS.items():
        check = partial(agree, kindling, "scan")
        for shape, dim in [((3, 5, 4), 0), ((3, 37, 4), 1), ((2, 1500), -1)]:
            with checks.case(f"scan {op} of {shape} along {dim}"):
                check(values(op, *shape), partial(scan, dim=dim), op=op, options={"dims": [dim]})
        with checks.case(f"scan {op} in reverse"):
            options = {"dims": [1], "reverse": True}
            check(values(op, 3, 37, 4), partial(reversed_scan, op), op=op, options=options)
        with checks.case(f"scan {op} of all dims"):
            check(values(op, 3, 5, 4), partial(flat_scan, op), op=op, options={"dims": None})
        with checks.case(f"scan {op} in segments"):
            reference = partial(by_segment, partial(scan, dim=0), LENGTHS)
            check(values(op, ROWS, 3), reference, op=op, options={"dims": [0]}, lengths=LENGTHS)
        if op != "LogSumExp":
            with checks.case(f"scan {op} of integers"):
                x = (distinct(5, 9) * 2).astype(np.int32)
                ours = kindling.run("scan", {"x": x}, op=op, options={"dims": [1]})
                expect(ours["y"], scan(torch.tensor(x), dim=1).numpy())

    with checks.case("cumprod through zeros"):
        reference = partial(torch.cumprod, dim=1)
        agree(kindling, "scan", {"x": tying(20, 6)}, reference, op="Prod", options={"dims": [1]})


def recurrences(checks: Checks, kindling: Program) -> None:
    def linear(gates: torch.Tensor, x: torch.Tensor, initial: torch.Tensor) -> torch.Tensor:
        return recur(gates, x, initial[:, 0])

    def gated(logits: torch.Tensor, x: torch.Tensor, initial: torch.Tensor) -> torch.Tensor:
        return recur(1 - logits.sigmoid(), logits.sigmoid() * x, initial[:, 0])

    for kind, first, reference in [("linear", "gates", linear), ("gated", "logits", gated)]:
        with checks.case(f"{kind}_recurrence"):
            inputs = {first: distinct(2, 70, 5) / 2, "x": distinct(2, 70, 5)}
            inputs["initial"] = distinct(2, 1, 5)
            agree(kindling, f"{kind}_recurrence", inputs, reference, options={"dims": [1]})


def patches(checks: Checks, kindling: Program) -> None:
    for kernel, stride, dilation, padding in [
        ([3, 3], [1, 1], [1, 1], [1, 1]),
        ([2, 3], [2, 3], [1, 1], [0, 0]),
        ([3, 2], [2, 1], [2, 3], [2, 1]),
    ]:
        name = f"kernel {kernel}, stride {stride}, dilation {dilation}, padding {padding}"
        options = patch_options(kernel, stride, dilation, [[side, side] for side in padding])
        unfold = torch.nn.Unfold(kernel, dilation, padding, stride)
        fold = torch.nn.Fold([9, 12], kernel, dilation, padding, stride)
        images = distinct(2, 3, 9, 12)
        with checks.case(f"im2col, {name}"):
            agree(kindling, "im2col", {"x": images}, unfold, options=options)
        with checks.case(f"col2im, {name}"):
            columns = distinct(*unfold(torch.tensor(images)).shape)
            agree(kindling, "col2im", {"x": columns}, fold, size=[9, 12], options=options)


def scales(checks: Checks, kindling: Program) -> None:
    def per_channel(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return torch.addcmul(bias[:, None, None], x, scale[:, None, None])

    x = {"x": distinct(2, 3, 4, 5)}
    with checks.case("scale_bias"):
        inputs = {**x, "scale": distinct(3), "bias": distinct(3)}
        agree(kindling, "scale_bias", inputs, per_channel, dim=1)
    for name, reference in [("scale", torch.mul), ("bias", torch.add)]:
        with checks.case(name):
            agree(kindling, "scale_bias", {**x, name: distinct(4, 5)}, reference, dim=-2)
    with checks.case("affine"):
        agree(kindling, "affine", x, lambda x: x * 1.5 - 2, alpha=1.5, beta=-2)


def bags(checks: Checks, kindling: Program) -> None:
    def bag(
        mode: str,
        ids: list[int],
        lengths: list[int],
        table: torch.Tensor,
        weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        starts = torch.tensor([0, *accumulate(lengths[:-1])])
        return F.embedding_bag(
            torch.tensor(ids), table, starts, mode=mode.lower(), per_sample_weights=weights
        )

    kinds = [("Sum", False), ("Mean", False), ("Max", False), ("Sum", True)]
    for (mode, weighted), lengths in product(kinds, [[3, 0, 5, 1], LENGTHS]):
        with checks.case(f"embedding_bag {mode} of {lengths}, weighted: {weighted}"):
            ids = [position**2 % 23 for position in range(sum(lengths))]
            inputs = {"x": distinct(23, 6)} | ({"weights": distinct(len(ids))} if weighted else {})
            reference = partial(bag, mode, ids, lengths)
            agree(
                kindling,
                "ragged.embedding_bag",
                inputs,
                reference,
                ids=ids,
                lengths=lengths,
                mode=mode,
            )


def layer_parts(checks: Checks, kindling: Program) -> None:
    def convolve(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        filters = weight.view(3, 4, 8).permute(2, 1, 0)
        return by_segment(lambda part: F.conv1d(part.T, filters, padding=1).T, LENGTHS, x)

    def normalise(activate: Reference, *inputs: torch.Tensor) -> torch.Tensor:
        x, bias, gamma, beta, residual = inputs
        return F.layer_norm(activate(x + bias), [8], gamma, beta) + residual

    tolerance = matmul_tolerance(kindling)
    with checks.case("tall_linear"):
        # With few rows it is Burn's matmul alone.
        inputs = {"x": distinct(1030, 12), "weight": distinct(12, 8)}
        agree(kindling, "tall_linear", inputs, torch.matmul, tolerance)
    with checks.case("window_linear"):
        inputs = {"x": distinct(ROWS, 4), "weight": distinct(12, 8)}
        agree(
            kindling, "ragged.window_linear", inputs, convolve, tolerance, lengths=LENGTHS, window=1
        )
    for activation, wide, activate in [
        ("Mish", 8, torch.nn.Mish()),
        ({"Maxout": {"pieces": 3}}, 24, torch.nn.MaxPool1d(3)),
    ]:
        with checks.case(f"activation_norm with {activation}"):
            shapes = {"x": [9, wide], "bias": [wide], "gamma": [8], "beta": [8], "residual": [9, 8]}
            inputs = {name: distinct(*shape) for name, shape in shapes.items()}
            reference = partial(normalise, activate)
            agree(kindling, "activation_norm", inputs, reference, activation=activation)


def adamw(kindling: Program) -> None:
    x, gradients = distinct(5, 7), distinct(6, 5, 7)
    weight = torch.tensor(x).double().requires_grad_()
    optimizer = torch.optim.AdamW([weight], lr=0.1, betas=(0.8, 0.95), eps=1e-2, weight_decay=0.2)
    for gradient in gradients:
        weight.grad = torch.tensor(gradient).double()
        optimizer.step()
    config = {"beta_1": 0.8, "beta_2": 0.95, "epsilon": 1e-2, "weight_decay": 0.2}
    ours = kindling.run("adamw", {"x": x, "gradients": gradients}, config=config, rate=0.1)
    expect(ours["y"], weight.detach().numpy())
