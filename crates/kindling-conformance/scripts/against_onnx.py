"""ONNX's own node tests, as the installed package defines them. They have no gradients."""

import importlib
from typing import Any

import numpy as np
import onnx
import onnx_attention
import onnx_causal_conv
import onnx_linear_attention
import onnx_rows
import onnx_scatter
from arrays import TOLERANCES, Array, expect
from checks import Checks
from onnx.backend.test.case import node as node_tests
from program import Program

SCANS = {"CumSum": "cumsum", "CumProd": "cumprod"}
# The module that translates each operator with a state.
RECURRENCES = {each.OPERATOR: each for each in (onnx_causal_conv, onnx_linear_attention)}
OPERATORS = [
    *SCANS,
    "Attention",
    "Mish",
    "Col2Im",
    "TopK",
    "ScatterElements",
    *RECURRENCES,
    *onnx_rows.OPERATORS,
]


def run(checks: Checks, kindling: Program) -> None:
    # Importing a module registers its tests. `collect_testcases` would build every operator's.
    for operator in OPERATORS:
        module = RECURRENCES[operator].TESTS if operator in RECURRENCES else operator
        importlib.import_module(f"{node_tests.__name__}.{module.lower()}")

    seen, in_halves, recurrent_in_halves = set(), [], {}
    for test in node_tests._NodeTestCases:
        node, *others = test.model.graph.node
        [(inputs, outputs)] = test.data_sets
        if others or node.op_type not in OPERATORS:
            checks.leave_out(test.name, "it is a graph of other operators")
        elif reason := onnx_scatter.obstacle(node, inputs):
            checks.leave_out(test.name, reason)
        else:
            seen.add(node.op_type)
            with checks.case(test.name):
                results = evaluate(kindling, node, inputs)
                y, dtype = results[0], outputs[0].dtype
                assert y.dtype == dtype, f"the result is {y.dtype}, not {dtype}"
                # Kindling does not return a norm's statistics or each row's state, which come last.
                for result, expected in zip(results, outputs[: len(results)], strict=True):
                    # An f32 state beside f16 rows is a sum of products of halves.
                    is_state = node.op_type == "LinearAttention" and result is not y
                    expect(result, expected, tolerance=TOLERANCES[dtype.name] if is_state else None)
                    if node.op_type == "Attention" and dtype == np.float16:
                        in_halves.append((node, inputs, result, expected))
                    elif node.op_type == "LinearAttention" and dtype == np.float16:
                        recurrent_in_halves[test.name] = test, node, inputs, outputs
                    else:
                        np.testing.assert_allclose(result, expected, test.rtol, test.atol)
    with checks.difference("attention-in-f16"):
        for node, inputs, *both in in_halves:
            [precise] = evaluate(kindling, node, widened(inputs))
            ours, theirs = (np.abs(y - precise).max() for y in both)
            assert ours <= theirs, f"the error is {ours}, and that of ONNX only {theirs}"
    with checks.difference("linear-attention-in-f16"):
        for test, node, inputs, outputs in recurrent_in_halves.values():
            for result, expected in zip(
                evaluate(kindling, node, widened(inputs)), outputs[:2], strict=True
            ):
                rounded = result.astype(expected.dtype)
                np.testing.assert_allclose(
                    rounded, expected, test.rtol, test.atol, err_msg=test.name
                )
    if absent := set(OPERATORS) - seen:
        raise SystemExit(f"onnx {onnx.__version__} has no tests of {sorted(absent)}")


def widened(inputs: list[Array]) -> list[Array]:
    return [x.astype(np.float32) if x.dtype == np.float16 else x for x in inputs]


def evaluate(kindling: Program, node: Any, inputs: list[Array]) -> list[Array]:
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    x = {"x": inputs[0]}
    if node.op_type in SCANS:
        flags = {name: bool(attributes.pop(name, 0)) for name in ["exclusive", "reverse"]}
        dim = inputs[1].item() % inputs[0].ndim
        results = kindling.run(SCANS[node.op_type], x, dims=[dim], **flags)
    elif node.op_type in onnx_rows.OPERATORS:
        results = {"y": onnx_rows.OPERATORS[node.op_type](kindling, attributes, *inputs)}
    elif node.op_type == "Attention":
        named = dict(zip(filter(None, node.input), inputs, strict=True))
        results = {"y": onnx_attention.attention(kindling, named, attributes)}
    elif node.op_type in RECURRENCES:
        named = dict(zip(filter(None, node.input), inputs, strict=True))
        results = RECURRENCES[node.op_type].evaluate(kindling, named, attributes)
    elif node.op_type == "Col2Im":
        dims = len(inputs[1])
        pads = attributes.pop("pads", [0] * 2 * dims)
        batch, taps, _ = inputs[0].shape
        results = kindling.run(
            "col2im",
            x,
            images=[batch, taps // inputs[2].prod().item(), *inputs[1].tolist()],
            kernel=inputs[2].tolist(),
            stride=attributes.pop("strides", [1] * dims),
            dilation=attributes.pop("dilations", [1] * dims),
            padding=[pads[axis::dims] for axis in range(dims)],
        )
    elif node.op_type == "ScatterElements":
        results = {"y": onnx_scatter.scatter_elements(kindling, attributes, *inputs)}
    elif node.op_type == "TopK":
        k, dim = inputs[1].item(), attributes.pop("axis", -1) % inputs[0].ndim
        # Unsorted results may come in any order, and so in sorted order.
        attributes.pop("sorted", None)
        if attributes.pop("largest", 1):
            results = kindling.run("top_k", x, dim=dim, descending=True, k=k)
        else:
            whole = kindling.run("sort", x, dim=dim, descending=False)
            results = {name: array.take(range(k), dim) for name, array in whole.items()}
    else:
        results = kindling.run("mish", x)
    assert not attributes, f"attributes that were not translated: {attributes}"
    return [results[name] for name in ("y", "indices", "finals") if name in results]
