"""ONNX's norms, activations and rotary embedding, as calls of Kindling's.

Each function takes the attributes that it translates out of the node's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from arrays import Array
from program import Program

Attributes = dict[str, Any]


def norm(op: str, kindling: Program, attributes: Attributes, x: Array, *parameters: Array) -> Array:
    """ONNX normalizes over all the dims from `axis` on, which become one here."""
    width = int(np.prod(x.shape[attributes.pop("axis", -1) :]))
    flat = dict(zip(["weight", "bias"], (each.ravel() for each in parameters), strict=False))
    inputs, epsilon = {"x": x.reshape(-1, width)} | flat, attributes.pop("epsilon", 1e-5)
    return kindling.run(op, inputs, bias="bias" in flat, epsilon=epsilon)["y"].reshape(x.shape)


def activate(kindling: Program, x: Array, activation: object) -> Array:
    return kindling.run("pointwise", {"x": x}, activation=activation)["y"]


def gelu(kindling: Program, attributes: Attributes, x: Array) -> Array:
    names = {b"none": "Gelu", b"tanh": "GeluTanh"}
    return activate(kindling, x, names[attributes.pop("approximate", b"none")])


def swish(kindling: Program, attributes: Attributes, x: Array) -> Array:
    alpha = attributes.pop("alpha", 1.0)
    assert alpha == 1, f"swish has no alpha of {alpha}"
    return activate(kindling, x, "Swish")


def hard_swish(kindling: Program, _: Attributes, x: Array) -> Array:
    return activate(kindling, x, "HardSwishMobilenet")


def hard_sigmoid(kindling: Program, attributes: Attributes, x: Array) -> Array:
    line = {"slope": attributes.pop("alpha", 0.2), "offset": attributes.pop("beta", 0.5)}
    return activate(kindling, x, {"ClippedLinear": line | {"min": 0.0, "max": 1.0}})


def rotary(
    kindling: Program,
    attributes: Attributes,
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array | None = None,
) -> Array:
    """The tests' tables are random, so each entry is an angle and a scale.

    Each token is turned by its own angles, given as frequencies at position 1, and then scaled.
    """
    if positions is not None:
        cos, sin = cos[positions], sin[positions]
    # ONNX takes `[batch, heads, tokens, dim]`, or `[batch, tokens, heads * dim]`.
    heads = attributes.pop("num_heads", 0)
    tokens = x.swapaxes(1, 2) if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1)
    heads, dim = tokens.shape[2:]
    dims = attributes.pop("rotary_embedding_dim", 0) or dim
    interleaved = bool(attributes.pop("interleaved", 0))
    settings = {"heads": heads, "dim": dim, "dims": dims, "interleaved": interleaved}

    y = np.empty_like(tokens)
    for at in np.ndindex(tokens.shape[:2]):
        table, scales = np.arctan2(sin[at], cos[at]).tolist(), np.hypot(sin[at], cos[at])
        row = {"x": tokens[at][None]}
        y[at] = kindling.run("rotary_at", row, positions=[1], table=table, **settings)["y"][0]
        y[at][:, :dims] *= np.repeat(scales, 2) if interleaved else np.tile(scales, 2)
    return y.swapaxes(1, 2) if x.ndim == 4 else y.reshape(x.shape)


OPERATORS: dict[str, Callable[..., Array]] = {
    "Gelu": gelu,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": hard_swish,
    "LayerNormalization": partial(norm, "layer_norm"),
    "RMSNormalization": partial(norm, "rms_norm"),
    "RotaryEmbedding": rotary,
    "Swish": swish,
}
