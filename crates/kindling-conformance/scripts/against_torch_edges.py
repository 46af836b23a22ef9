"""Special values and ties: where Kindling agrees with PyTorch, and where it means not to."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from arrays import Array, expect, floats
from checks import Checks, raises
from program import Program
from torch_peer import Reference, agree, in_torch

INF, NAN = np.inf, np.nan


def run(checks: Checks, kindling: Program) -> None:
    agreements(checks, kindling)
    differences(checks, kindling)


def agreements(checks: Checks, kindling: Program) -> None:
    with checks.case("NaN wins a maximum"):
        x = {"x": floats([[1], [NAN], [2]])}
        agree(kindling, "segment_max", x, lambda x: x.max(0, keepdim=True)[0], lengths=[3])
        agree(kindling, "cummax", x, lambda x: x.cummax(0)[0], dims=[0])
        agree(kindling, "maxout", {"x": x["x"].T}, lambda x: x.max(1, keepdim=True)[0], pieces=3)

    with checks.case("softmax with some rows masked"):
        x = {"x": floats([[1], [-INF], [2]])}
        agree(kindling, "segment_softmax", x, partial(torch.softmax, dim=0), lengths=[3])

    edges: list[tuple[str, list[float], list[float], Reference]] = [
        ("Pow", [0, 0, 0, 2], [0, 1, 2, 0], torch.pow),
        ("Atan2", [0, 0, 1], [0, -1, 0], torch.atan2),
        ("FloorMod", [4, -4, 3, -3], [2, 2, -2, 2], torch.remainder),
        ("Clip", [2, -2, 3, -3], [2, 2, 2, 2], lambda a, b: a.clamp(-b, b)),
    ]
    for op, a, b, reference in edges:
        with checks.case(f"pairwise {op} of {a} and {b}"):
            agree(kindling, "pairwise", {"x": floats(a), "other": floats(b)}, reference, op=op)


def differences(checks: Checks, kindling: Program) -> None:
    def pin(
        op: str,
        values: Mapping[str, object],
        reference: Reference,
        result: str,
        /,
        ours: object,
        theirs: object,
        **settings: object,
    ) -> None:
        """One result on each side, under an incoming gradient of ones."""
        inputs = {name: floats(each) for name, each in values.items()}
        ones: Array = np.ones_like(in_torch(reference, inputs)[1][0])
        expect(in_torch(reference, inputs, ones)[0][result], theirs, f"PyTorch's {result}")
        expect(kindling.run(op, inputs, ones, **settings)[result], ours, f"Kindling's {result}")

    def reduce(name: str, lengths: list[int]) -> Reference:
        return partial(torch.segment_reduce, reduce=name, lengths=torch.tensor(lengths))

    with checks.difference("empty-segment"):
        for name, empty in [("max", -INF), ("min", INF), ("mean", NAN)]:
            op, reference = f"segment_{name}", reduce(name, [0, 1])
            pin(op, {"x": [[3]]}, reference, "y", [[0], [3]], [[empty], [3]], lengths=[0, 1])

    with checks.difference("segment-ties"):
        for name in ["max", "min"]:
            op, reference = f"segment_{name}", reduce(name, [2])
            pin(op, {"x": [[3], [3]]}, reference, "d_x", [[1], [0]], [[0.5], [0.5]], lengths=[2])

    with checks.difference("scan-ties"):
        pair = {"x": [3, 3]}
        pin("cummax", pair, lambda x: x.cummax(0)[0], "d_x", [2, 0], [1, 1], dims=[0])
        pin("cummin", pair, lambda x: x.cummin(0)[0], "d_x", [2, 0], [1, 1], dims=[0])

    with checks.difference("pairwise-ties"):
        for op, reference in [("Max", torch.maximum), ("Min", torch.minimum)]:
            pin("pairwise", {"x": [3], "other": [3]}, reference, "d_x", [1], [0.5], op=op)

    with checks.difference("prelu-at-zero"):
        pin("pairwise", {"x": [0], "other": [0.25]}, F.prelu, "d_x", [1], [0.25], op="LeakyRelu")

    with checks.difference("softmax-all-masked"):
        masked, reference = {"x": [[-INF], [-INF]]}, partial(torch.softmax, dim=0)
        pin("segment_softmax", masked, reference, "y", [[0], [0]], [[NAN], [NAN]], lengths=[2])

    with checks.difference("logcumsumexp-masked"):
        reference = partial(torch.logcumsumexp, dim=0)
        start = {"x": [-INF, 0]}
        pin("logcumsumexp", start, reference, "d_x", [0, 1], [NAN, 1], dims=[0])

    with checks.difference("mish-at-minus-infinity"):
        pin("mish", {"x": [-INF]}, F.mish, "y", [0], [NAN])

    with checks.difference("integer-scan"):
        x = np.array([2**31 - 1, 1], np.int32)
        expect(torch.tensor(x).cumsum(0).numpy(), [2**31 - 1, 2**31])
        expect(kindling.run("cumsum", {"x": x}, dims=[0])["y"], [2**31 - 1, -(2**31)])

    with checks.difference("weighted-bags"):
        table, weights = floats([[1], [3]]), floats([4, 1])
        for mode, pooled in [("Mean", 3.5), ("Max", 4)]:
            with raises(NotImplementedError, "per_sample_weights"):
                F.embedding_bag(
                    torch.tensor([[0, 1]]),
                    torch.tensor(table),
                    mode=mode.lower(),
                    per_sample_weights=torch.tensor(weights)[None],
                )
            inputs = {"x": table, "weights": weights}
            ours = kindling.run("embedding_bag", inputs, ids=[0, 1], lengths=[2], mode=mode)
            expect(ours["y"], [[pooled]])

    with checks.difference("zero-times-infinity"):
        inputs, zero = {"x": floats([1]), "other": floats([INF])}, floats([0])
        expect(in_torch(torch.mul, inputs, zero)[0]["d_x"], [NAN])
        slope = kindling.run("pairwise", inputs, zero, op="Mul")["d_x"]
        expect(slope, [0 if kindling.accelerated else NAN])

    with checks.difference("adamw-defaults"):
        # Without a gradient the first weight only decays. The second's is as small as epsilon.
        x, gradient = floats([[1, 0]]), floats([[0, 1e-5]])
        weight = torch.tensor(x).requires_grad_()
        weight.grad = torch.tensor(gradient)
        torch.optim.AdamW([weight], lr=1).step()
        expect(weight.detach().numpy(), [[1 - 1e-2, -1e-5 / (1e-5 + 1e-8)]])
        ours = kindling.run("optim.FusedAdamW", {"x": x, "gradients": gradient[None]}, rate=1)
        expect(ours["y"], [[1 - 1e-4, -1e-5 / (1e-5 + 1e-5)]])
