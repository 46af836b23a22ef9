"""The pairwise ops that PyTorch has too."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from arrays import distinct, tying
from checks import Checks
from program import Program
from torch_peer import Reference, agree

SMOOTH: list[tuple[object, Reference]] = [
    ("Add", torch.add),
    ("Sub", torch.sub),
    ("Mul", torch.mul),
    ("Div", torch.div),
    ("Atan2", torch.atan2),
    ("ReverseSub", torch.rsub),
    ("ReverseDiv", lambda a, b: b / a),
    ("ReverseMod", lambda a, b: b % a),
    ("Max", torch.maximum),
    ("Min", torch.minimum),
    ("Copy", lambda a, b: b.expand_as(a)),
    ("SquaredDiff", lambda a, b: F.mse_loss(a, b.expand_as(a), reduction="none")),
    ("FloorDiv", partial(torch.div, rounding_mode="floor")),
    ("TruncDiv", partial(torch.div, rounding_mode="trunc")),
    ("FloorMod", torch.remainder),
    ("FMod", torch.fmod),
    ({"Axpy": {"alpha": 0.75}}, lambda a, b: torch.add(b, a, alpha=0.75)),
    ("LeakyRelu", lambda a, b: F.prelu(a, b[0])),
    ("Elu", lambda a, b: torch.where(a < 0, b, 1) * F.elu(a)),
    ({"LogPoisson": {"full": False}}, lambda a, b: F.poisson_nll_loss(b, a, reduction="none")),
    ({"SetIf": {"Gt": 0.5}}, lambda a, b: torch.where(b > 0.5, b, a)),
    ({"ReplaceIf": {"AbsLt": 1.0}}, lambda a, b: torch.where(a.abs() < 1, b, a)),
]
OF_POSITIVES: list[tuple[object, Reference]] = [
    ("Pow", torch.pow),
    ("ReversePow", lambda a, b: b**a),
    ("Clip", lambda a, b: a.clamp(-b, b)),
    (
        {"LogPoisson": {"full": True}},
        lambda a, b: F.poisson_nll_loss(b, a, full=True, reduction="none"),
    ),
]
PREDICATES: list[tuple[object, Reference]] = [
    ("Eq", torch.eq),
    ("Ne", torch.ne),
    ("Lt", torch.lt),
    ("Le", torch.le),
    ("Gt", torch.gt),
    ("Ge", torch.ge),
    ("And", torch.logical_and),
    ("Or", torch.logical_or),
    ("Xor", torch.logical_xor),
    ({"Close": {"epsilon": 1.0}}, partial(torch.isclose, rtol=0, atol=1.0)),
]


def run(checks: Checks, kindling: Program) -> None:
    x, other = distinct(9, 8), distinct(1, 8)
    for table, inputs in [
        (SMOOTH, {"x": x, "other": other}),
        (OF_POSITIVES, {"x": np.abs(x), "other": np.abs(other)}),
        (PREDICATES, {"x": tying(9, 8), "other": tying(1, 8)}),
    ]:
        for op, reference in table:
            with checks.case(f"pairwise {op}"):
                agree(kindling, "pairwise", inputs, reference, op=op)

    with checks.case("pairwise_scalar"):
        inputs = {"x": x, "other": other}
        agree(
            kindling, "pairwise", inputs, lambda a, b: F.relu(a - b), op="Sub", then="Max", scalar=0
        )
