"""ONNX's `ScatterElements`, as a pooling of the data and the updates by their places."""

from typing import Any

import numpy as np
from arrays import Array
from program import Program

POOLINGS = {b"add": "Sum", b"mean": "Mean", b"max": "Max", b"min": "Min"}


def obstacle(node: Any, inputs: list[Array]) -> str | None:
    """Why this is a test of `ScatterElements` that `scatter_pool` cannot express, if it is."""
    if node.op_type != "ScatterElements":
        return None
    if not any(each.name == "reduction" and each.s in POOLINGS for each in node.attribute):
        return "`scatter_pool` does not overwrite or multiply"
    return None if inputs[0].dtype.kind == "f" else "`scatter_pool` takes only floats"


def scatter_elements(
    kindling: Program, attributes: dict[str, Any], data: Array, indices: Array, updates: Array
) -> Array:
    coordinates = list(np.indices(indices.shape))
    coordinates[attributes.pop("axis", 0)] = indices
    places = np.ravel_multi_index(coordinates, data.shape, mode="wrap")
    ids = [*range(data.size), *places.ravel().tolist()]
    results = kindling.run(
        "scatter_pool",
        {"x": np.concatenate([data.ravel(), updates.ravel()])[:, None]},
        sources=len(ids),
        targets=data.size,
        edges=len(ids),
        listed_targets=ids,
        heads=1,
        dim=1,
        pooling=POOLINGS[attributes.pop("reduction")],
    )
    return results["y"].reshape(data.shape)
