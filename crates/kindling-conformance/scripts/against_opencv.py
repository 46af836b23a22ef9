"""The Scale layer of OpenCV's dnn module.

It has no backward pass. But it is linear in each argument, so its forward pass on suitable
arguments gives the gradients too.
"""

from itertools import product

import cv2
import numpy as np
from arrays import Array, distinct, expect, expect_all, floats
from checks import Checks, raises
from program import Program, Refused

# The input's shape, the first dim that the parameters span, and how many they span.
CASES = [
    ((2, 3, 4, 5), 1, 1),
    ((2, 3, 4, 5), 0, 1),
    ((2, 3, 4, 5), 3, 1),
    ((2, 3, 4, 5), 1, 2),
    ((2, 3, 4, 5), 2, 2),
    ((2, 3, 4, 5), 1, 3),
    ((3, 8, 7), 1, 1),
    ((6, 16), 1, 1),
]


def scale_layer(x: Array, axis: int, scale: Array | None, bias: Array | None) -> Array:
    net = cv2.dnn.Net()
    settings = {"axis": axis, "bias_term": int(bias is not None)}
    layer = net.getLayer(net.addLayerToPrev("scale", "Scale", cv2.CV_32F, settings))
    layer.blobs = [blob for blob in (scale, bias) if blob is not None]
    # Otherwise OpenCV takes the last of three dims for an image's channels.
    net.setInput(cv2.Mat(x, wrap_channels=False))
    return net.forward()


def gradients(x: Array, dy: Array, axis: int, parameters: dict[str, Array]) -> dict[str, Array]:
    scale = parameters.get("scale")
    results = {"d_x": dy if scale is None else scale_layer(dy, axis, scale, None)}
    for name, parameter in parameters.items():
        moved = x if name == "scale" else np.ones_like(x)
        units = np.eye(parameter.size, dtype=np.float32).reshape(-1, *parameter.shape)
        # In f64, or the reference's own rounding would show wherever the terms cancel.
        wide = dy.astype(np.float64)
        slopes = [(scale_layer(moved, axis, unit, None) * wide).sum() for unit in units]
        results[f"d_{name}"] = np.reshape(slopes, parameter.shape)
    return results


def run(checks: Checks, kindling: Program) -> None:
    for (shape, axis, span), names in product(CASES, [["scale", "bias"], ["scale"], ["bias"]]):
        with checks.case(f"{' and '.join(names)} of {shape}, {span} dims from {axis}"):
            # Draws add up to 0, so without the shift a bias's gradient would be mostly rounding.
            x, dy = distinct(*shape), distinct(*shape) + 1
            parameters = {name: distinct(*shape[axis : axis + span]) for name in names}
            y = scale_layer(x, axis, parameters.get("scale"), parameters.get("bias"))
            settings = {
                "parameters": "both" if len(names) > 1 else names[0],
                "dim": axis,
                "span": span,
            }
            ours = kindling.run("scale_bias", {"x": x, **parameters}, dy, **settings)
            expect_all(ours, {"y": y, **gradients(x, dy, axis, parameters)})

    with checks.difference("flat-parameters"):
        x, scale = np.ones((1, 2, 2, 1), np.float32), floats([1, 2, 3, 4])
        expect(scale_layer(x, 1, scale, None), scale.reshape(x.shape))
        with raises(Refused, "[4]"):
            kindling.run("scale_bias", {"x": x, "scale": scale}, parameters="scale", dim=1, span=1)
