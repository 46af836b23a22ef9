"""Scale, bias and the pairwise ops."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from .twin import Case, Op, Twin

# Each takes the two operands, and then the op's own settings.
_BINARY: dict[str, Op] = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
    "Pow": torch.pow,
    "Atan2": torch.atan2,
    "ReverseSub": torch.rsub,
    "ReverseDiv": lambda a, b: b / a,
    "ReversePow": lambda a, b: b**a,
    "ReverseMod": lambda a, b: b % a,
    "Max": lambda a, b: torch.maximum(a, torch.as_tensor(b)),
    "Min": lambda a, b: torch.minimum(a, torch.as_tensor(b)),
    "Copy": lambda a, b: b.expand_as(a),
    "SquaredDiff": lambda a, b: F.mse_loss(a, b.expand_as(a), reduction="none"),
    "FloorDiv": partial(torch.div, rounding_mode="floor"),
    "TruncDiv": partial(torch.div, rounding_mode="trunc"),
    "FloorMod": torch.remainder,
    "FMod": torch.fmod,
    "Axpy": lambda a, b, alpha: torch.add(b, a, alpha=alpha),
    "LeakyRelu": lambda a, b: F.prelu(a, b[0]),
    "Elu": lambda a, b: torch.where(a < 0, b, 1) * F.elu(a),
    "Clip": lambda a, b: a.clamp(-b, b),
    "LogPoisson": lambda a, b, full: F.poisson_nll_loss(b, a, full=full, reduction="none"),
    "SetIf": lambda a, b, Gt: torch.where(b > Gt, b, a),
    "ReplaceIf": lambda a, b, AbsLt: torch.where(a.abs() < AbsLt, b, a),
    "Eq": torch.eq,
    "Ne": torch.ne,
    "Lt": torch.lt,
    "Le": torch.le,
    "Gt": torch.gt,
    "Ge": torch.ge,
    "And": torch.logical_and,
    "Or": torch.logical_or,
    "Xor": torch.logical_xor,
    "Close": lambda a, b, epsilon: torch.isclose(a, b, rtol=0, atol=epsilon),
}


def _binary(op: str | dict[str, Any]) -> Op:
    """From a `BinaryOp` as JSON."""
    if isinstance(op, str):
        return _BINARY[op]
    [(name, settings)] = op.items()
    return partial(_BINARY[name], **settings)


def pairwise(case: Case) -> Twin:
    return Twin({"obvious": _binary(case.settings["op"])}, ["obvious"])


def pairwise_scalar(case: Case) -> Twin:
    second, scalar = case.settings["then"]
    first, then = _binary(case.settings["op"]), _binary(second)
    return Twin({"obvious": lambda x, y: then(first(x, y), scalar)}, ["obvious"])


def affine(case: Case) -> Twin:
    alpha, beta = case.settings["alpha"], case.settings["beta"]
    return Twin({"obvious": lambda x: x * alpha + beta}, ["obvious"])


def scale_bias(case: Case) -> Twin:
    rank = len(case.settings["shape"])
    later_dims = rank - case.settings["dim"] % rank - case.settings["span"]
    shape = case.inputs[1].shape + [1] * later_dims
    versions: dict[str, dict[str, Op]] = {
        "scale": {"obvious": lambda x, scale: x * scale.view(shape)},
        "bias": {"obvious": lambda x, bias: x + bias.view(shape)},
        "both": {
            "obvious": lambda x, scale, bias: x * scale.view(shape) + bias.view(shape),
            "addcmul": lambda x, scale, bias: torch.addcmul(bias.view(shape), x, scale.view(shape)),
        },
    }
    return Twin(versions[case.settings["parameters"]], ["obvious"])
