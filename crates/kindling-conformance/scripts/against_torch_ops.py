"""Each op of the catalogue against its twin in PyTorch, on the cases that the catalogue lists."""

from typing import Any

import numpy as np
import torch
from arrays import Array, distinct, expect, tying
from checks import Checks
from program import Program
from torch_peer import agree, matmul_tolerance
from twins import Case, Op, Operand, as_tuple, twin_of


def run(checks: Checks, kindling: Program) -> None:
    print(f"pytorch: version {torch.__version__}", flush=True)
    for description in kindling.cases:
        case = Case.parse(description, "cpu")
        with checks.case(f"{case.op} in {description['dtype']}, {case.settings!s:.200}"):
            compare(kindling, case)
    with checks.case("several steps of FusedAdamW"):
        adamw(kindling)


def sample(operand: Operand, has_ties: bool) -> Array:
    low, high = operand.range
    spread = low + (high - low) * (distinct(*operand.shape) + 2) / 4
    values = tying(*operand.shape) if has_ties else spread
    return values.astype(np.dtype(str(operand.dtype).removeprefix("torch.")))


def compare(kindling: Program, case: Case) -> None:
    twin, names = twin_of(case), [output.name for output in case.outputs]
    ways: list[Op] = [*filter(None, [twin.reference]), *twin.versions.values()]
    inputs = {operand.name: sample(operand, case.has_ties) for operand in case.inputs}
    tolerance = matmul_tolerance(kindling) if case.multiplies else None
    seeded = [output.name for output in case.outputs if output.differentiable]
    # A version that is written for speed may share a tied maximum's gradient out differently.
    for way in ways[:1] if case.has_ties else ways:

        def named(*tensors: torch.Tensor, way: Op = way) -> dict[str, Any]:
            return dict(zip(names, as_tuple(way(*tensors)), strict=True))

        agree(kindling, case.op, inputs, named, tolerance, seeded, **case.settings)


def adamw(kindling: Program) -> None:
    x, gradients = distinct(5, 7), distinct(6, 5, 7)
    weight = torch.tensor(x).double().requires_grad_()
    optimizer = torch.optim.AdamW([weight], lr=0.1, betas=(0.8, 0.95), eps=1e-2, weight_decay=0.2)
    for gradient in gradients:
        weight.grad = torch.tensor(gradient).double()
        optimizer.step()
    config = {"beta_1": 0.8, "beta_2": 0.95, "epsilon": 1e-2, "weight_decay": 0.2}
    ours = kindling.run(
        "optim.FusedAdamW", {"x": x, "gradients": gradients}, config=config, rate=0.1
    )
    expect(ours["y"], weight.detach().numpy())
