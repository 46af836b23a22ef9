"""ONNX's `Attention` as a call of `cross_attention`."""

from typing import Any

import numpy as np
from arrays import Array
from checks import Inexpressible
from program import Program

# A side of a window that no sequence here reaches.
OPEN = 1 << 30


def attention(kindling: Program, inputs: dict[str, Array], attributes: dict[str, Any]) -> Array:
    """Gives the output `Y`. Each attribute that it translates is taken out of `attributes`."""
    mask = inputs.get("attn_mask")
    if mask is not None and not (mask.dtype == np.bool_ and mask.all()):
        raise Inexpressible("it has a mask or a bias of its own")
    heads = attributes.pop("q_num_heads", None), attributes.pop("kv_num_heads", None)
    q = by_rows(inputs["Q"], heads[0])
    k, v = (by_rows(inputs[name], heads[1]) for name in "KV")
    past = 0
    if "past_key" in inputs:
        past = inputs["past_key"].shape[2]
        k = np.concatenate([by_rows(inputs["past_key"]), k], 1)
        v = np.concatenate([by_rows(inputs["past_value"]), v], 1)
    (batch, queries), capacity = q.shape[:2], k.shape[1]

    causal = bool(attributes.pop("is_causal", 0))
    sides = [attributes.pop(f"{side}_window_size", -1) for side in ("left", "right")]
    before, after = (OPEN if side < 0 else side for side in sides)
    if "nonpad_kv_seqlen" in inputs:
        used: list[int] = inputs["nonpad_kv_seqlen"].tolist()
    else:
        # ONNX's first query follows the past keys, where our last query meets the last key. Keys
        # past a causal mask are spare, and any shift that remains moves the window.
        used = [min(capacity, past + queries) if causal else capacity] * batch
        shift = past + queries - used[0]
        if shift:
            before, after, causal = before - shift, (0 if causal else after) + shift, False
        if min(before, after) < 0:
            raise Inexpressible("its window leaves out the query's own position")

    y = kindling.run(
        "cross_attention",
        {name: x.reshape(-1, *x.shape[2:]) for name, x in zip("qkv", (q, k, v), strict=True)},
        # Spare keys are segments that have no queries.
        lengths=[queries, 0] * batch,
        key_lengths=[length for each in used for length in (each, capacity - each)],
        heads=q.shape[2],
        key_heads=k.shape[2],
        dim=q.shape[3],
        value_dim=v.shape[3],
        causal=causal,
        window=[before, after],
        scale=attributes.pop("scale", None),
        softcap=attributes.pop("softcap", None),
    )["y"].reshape(batch, queries, q.shape[2], -1)
    return y.reshape(batch, queries, -1) if inputs["Q"].ndim == 3 else y.swapaxes(1, 2)


def by_rows(x: Array, heads: int | None = None) -> Array:
    """Either of ONNX's layouts as `[batch, length, heads, dim]`."""
    return x.swapaxes(1, 2) if heads is None else x.reshape(*x.shape[:2], heads, -1)
