"""ONNX's `LinearAttention` as a call of `gated_delta_rule`, or of `ssd` if it has no delta rule."""

from typing import Any

import numpy as np
from arrays import Array
from checks import Inexpressible
from program import Program

OPERATOR = "LinearAttention"
# The module that registers its tests.
TESTS = "linear_attention"


def evaluate(
    kindling: Program, inputs: dict[str, Array], attributes: dict[str, Any]
) -> dict[str, Array]:
    """Gives the output and the state. Each attribute that it translates leaves `attributes`."""
    # The first is a hint for tuning, and the second follows from which inputs there are.
    attributes.pop("chunk_size", None)
    attributes.pop("update_rule", None)
    query_heads, key_heads = attributes.pop("q_num_heads"), attributes.pop("kv_num_heads")
    state_heads = attributes.pop("v_num_heads", 0) or key_heads
    heads, (batch, length, _) = max(query_heads, state_heads), inputs["query"].shape
    if "decay" in inputs and inputs["decay"].shape[2] != state_heads:
        raise Inexpressible("it has a decay for each element of a key")

    def by_head(name: str, own_heads: int) -> Array:
        x = inputs[name]
        x = x.reshape(batch * length, own_heads, x.shape[2] // own_heads)
        return x.repeat(heads // own_heads, 1)

    q, k, v = (
        by_head("query", query_heads),
        by_head("key", key_heads),
        by_head("value", state_heads),
    )
    gates = {
        name: by_head(name, inputs[name].shape[2])[..., 0]
        for name in ("decay", "beta")
        if name in inputs
    }
    past = inputs.get("past_state", np.zeros((batch, state_heads, k.shape[2], v.shape[2]), v.dtype))
    initial = past.repeat(heads // state_heads, 1)
    scale = attributes.pop("scale", 0) or k.shape[2] ** -0.5
    sizes = {"heads": heads, "groups": heads, "key_dim": k.shape[2], "value_dim": v.shape[2]}
    settings = {**sizes, "lengths": [length] * batch, "initial": True}

    if "beta" in gates:
        log_decay = gates.get("decay", np.zeros_like(gates["beta"]))
        tensors = {"v": v, "q": q, "k": k, "log_decay": log_decay, "beta": gates["beta"]}
        options = {"rule": "delta", "scale": scale, "l2_norm": False}
        results = kindling.run(
            "gated_delta_rule", tensors | {"initial": initial}, **options, **settings
        )
        y, finals = results["y"], results["finals"]
    else:
        y, finals = by_ssd(kindling, q, k, v, gates.get("decay"), initial, settings)
        y = (y * scale).astype(v.dtype)
    return {
        "y": y.reshape(batch, length, heads * v.shape[2]),
        "finals": finals[:, :: heads // state_heads].astype(past.dtype),
    }


def by_ssd(
    kindling: Program,
    q: Array,
    k: Array,
    v: Array,
    decay: Array | None,
    initial: Array,
    settings: dict[str, Any],
) -> tuple[Array, Array]:
    """In f32, since a time step multiplies its row too, and the row must be divided by it."""
    rate, steps = (0, np.ones(v.shape[:2])) if decay is None else (-1, -decay.astype(np.float32))
    tensors = {
        "x": v / steps[..., None],
        "c": q,
        "b": k,
        "delta": steps,
        "a": np.full(v.shape[1], rate),
        "initial": initial.swapaxes(2, 3),
    }
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    options = {"rule": "ssd", "skip": False, "delta_bias": False, "softplus": False}
    results = kindling.run("ssd", tensors, **options, **settings)
    return results["y"], results["finals"].swapaxes(2, 3)
