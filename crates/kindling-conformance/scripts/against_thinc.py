"""Thinc's NumPy ops and their backprops."""

from itertools import product

import numpy as np
from arrays import Array, distinct, expect, expect_all, floats, tying
from checks import Checks, raises
from program import Program, Refused
from thinc.api import NumpyOps

OPS = NumpyOps()
# Short and long segments, and narrow and wide rows, take different kernels.
BATCHES = [([4, 1, 6, 2], 5), ([1], 1), ([3, 700, 1, 40], 3), ([9, 130, 2], 96)]
WITH_EMPTY = ([0, 3, 0, 0, 2, 0], 4)
# Each activation's name in Thinc, its `Activation` as JSON, and its settings in Thinc.
CURVES: list[tuple[str, object, dict[str, float]]] = [
    ("gelu", "Gelu", {}),
    ("swish", "Swish", {}),
    ("dish", "Dish", {}),
    ("hard_swish", "HardSwish", {}),
    ("hard_swish_mobilenet", "HardSwishMobilenet", {}),
    (
        "clipped_linear",
        {"ClippedLinear": {"slope": 0.75, "offset": 0.25, "min": -0.5, "max": 1.0}},
        {"slope": 0.75, "offset": 0.25, "min_val": -0.5, "max_val": 1.0},
    ),
]


def run(checks: Checks, kindling: Program) -> None:
    windows(checks, kindling)
    pools(checks, kindling)
    activations(checks, kindling)
    differences(checks, kindling)


def windows(checks: Checks, kindling: Program) -> None:
    for (lengths, width), window in product([*BATCHES, WITH_EMPTY], [1, 2, 5]):
        with checks.case(f"seq2col of {lengths} x {width}, window {window}"):
            x, dy = distinct(sum(lengths), width), distinct(sum(lengths), (2 * window + 1) * width)
            sizes = np.array(lengths, np.int32)
            theirs = {
                "y": OPS.seq2col(x, window, lengths=sizes),
                "d_x": OPS.backprop_seq2col(dy, window, lengths=sizes),
            }
            ours = kindling.run("seq2col", {"x": x}, dy, lengths=lengths, window=window)
            expect_all(ours, theirs)


def reduce(op: str, x: Array, dy: Array, lengths: list[int]) -> dict[str, Array]:
    sizes = np.array(lengths, np.int32)
    if op == "max":
        y, which = OPS.reduce_max(x, sizes)
        return {"y": y, "indices": which, "d_x": OPS.backprop_reduce_max(dy, which, sizes)}
    forward, backward = getattr(OPS, f"reduce_{op}"), getattr(OPS, f"backprop_reduce_{op}")
    if op in ("first", "last"):
        y, rows = forward(x, sizes)
        return {"y": y, "d_x": backward(dy, rows)}
    return {"y": forward(x, sizes), "d_x": backward(dy, sizes)}


def pools(checks: Checks, kindling: Program) -> None:
    cases = [
        *product(["sum", "mean", "max", "first", "last"], BATCHES, [distinct]),
        *product(["sum", "mean"], [WITH_EMPTY], [distinct]),
        *product(["max"], BATCHES, [tying]),
    ]
    for op, (lengths, width), values in cases:
        with checks.case(f"{op} of {lengths} x {width}, {values.__name__} values"):
            x, dy = values(sum(lengths), width), distinct(len(lengths), width)
            ours = kindling.run(f"segment_{op}", {"x": x}, dy, lengths=lengths, indices=op == "max")
            expect_all(ours, reduce(op, x, dy, lengths))


def activations(checks: Checks, kindling: Program) -> None:
    for pieces, values in product([1, 2, 3, 7], [distinct, tying]):
        with checks.case(f"maxout of {pieces} pieces, {values.__name__} values"):
            x, dy = values(9, 6, pieces), distinct(9, 6)
            y, which = OPS.maxout(x)
            dx = OPS.backprop_maxout(dy, which, pieces).reshape(9, -1)
            ours = kindling.run("maxout", {"x": x.reshape(9, -1)}, dy, pieces=pieces, indices=True)
            expect_all(ours, {"y": y, "indices": which, "d_x": dx})

    for threshold, spread in product([20.0, 1.5], [1, 15]):
        with checks.case(f"mish to {2 * spread}, threshold {threshold}"):
            x, dy = distinct(20, 13) * spread, distinct(20, 13)
            x[0, 0] = threshold
            theirs = {"y": OPS.mish(x, threshold), "d_x": OPS.backprop_mish(dy, x, threshold)}
            expect_all(kindling.run("mish", {"x": x}, dy, threshold=threshold), theirs)

    for (name, activation, settings), spread in product(CURVES, [1, 5]):
        with checks.case(f"{name} to {2 * spread}"):
            x, dy = distinct(20, 13) * spread, distinct(20, 13)
            # The corners of the hard swishes and of the clipped line.
            x[0, :6] = [-3, -2.5, -1, 1, 2.5, 3]
            y = getattr(OPS, name)(x, **settings)
            kept = [x, y] if name == "swish" else [x]
            theirs = {"y": y, "d_x": getattr(OPS, f"backprop_{name}")(dy, *kept, **settings)}
            expect_all(kindling.run("pointwise", {"x": x}, dy, activation=activation), theirs)


def differences(checks: Checks, kindling: Program) -> None:
    with checks.difference("empty-segment"):
        x, dy = floats([[-3]]), floats([[1], [2]])
        for op in ["max", "first", "last"]:
            with raises(ValueError, "must be > 0"):
                reduce(op, x, dy, [0, 1])
            indices = {"indices": [[-1], [0]]} if op == "max" else {}
            ours = kindling.run(f"segment_{op}", {"x": x}, dy, lengths=[0, 1], indices=op == "max")
            expect_all(ours, {"y": [[0], [-3]], "d_x": [[2]], **indices})

    with checks.difference("nan-in-max"):
        x = floats([[1], [np.nan], [2]])
        expect(OPS.reduce_max(x, np.array([3], np.int32))[0], [[2]])
        expect(kindling.run("segment_max", {"x": x}, lengths=[3])["y"], [[np.nan]])
        expect(OPS.maxout(x.reshape(1, 1, 3))[0], [[1]])
        expect(kindling.run("maxout", {"x": x.reshape(1, 3)}, pieces=3)["y"], [[np.nan]])

    with checks.difference("mish-far-below-zero"):
        x = floats([-40, -np.inf])
        expect(OPS.mish(x), [0, np.nan])
        expect(kindling.run("mish", {"x": x})["y"], [-40 * np.exp(-40.0), 0])

    with checks.difference("spare-rows"):
        x = floats([[1], [2], [4]])
        expect(OPS.reduce_sum(x, np.array([2], np.int32)), [[3]])
        with raises(Refused, "the 2 rows of `segments`"):
            kindling.run("segment_sum", {"x": x}, lengths=[2])
