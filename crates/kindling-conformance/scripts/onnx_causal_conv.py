"""ONNX's `CausalConvWithState` as a call of `causal_conv1d`."""

from typing import Any

import numpy as np
from arrays import Array
from program import Program

OPERATOR = "CausalConvWithState"
# The module that registers its tests.
TESTS = "causal_conv_with_state"


def evaluate(
    kindling: Program, inputs: dict[str, Array], attributes: dict[str, Any]
) -> dict[str, Array]:
    """Gives the output and the state. Each attribute that it translates leaves `attributes`."""
    batch, width, length = inputs["input"].shape
    # A dilated filter is a longer one with zeros between its taps.
    weight, dilation = inputs["weight"][:, 0], attributes.pop("dilation", 1)
    spread = np.zeros((width, (weight.shape[1] - 1) * dilation + 1), weight.dtype)
    spread[:, ::dilation] = weight

    tensors = {"x": inputs["input"].swapaxes(1, 2).reshape(-1, width), "weight": spread}
    if "bias" in inputs:
        tensors["bias"] = inputs["bias"]
    if "past_state" in inputs:
        tensors["initial"] = inputs["past_state"].swapaxes(1, 2)
    results = kindling.run(
        "causal_conv1d",
        tensors,
        lengths=[length] * batch,
        width=width,
        taps=spread.shape[1],
        bias="bias" in tensors,
        initial="initial" in tensors,
        silu=attributes.pop("activation", b"none") in (b"silu", b"swish"),
    )
    y = results["y"].reshape(batch, length, width)
    # Kindling's states are f32 beside halves.
    return {"y": y.swapaxes(1, 2), "finals": results["finals"].swapaxes(1, 2).astype(y.dtype)}
