"""Running one case in both PyTorch and Kindling."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from arrays import Array, distinct, expect_all
from program import Program

# Takes the inputs in order. Gives the result or, with others that have no gradient, a dict.
Reference = Callable[..., torch.Tensor | dict[str, torch.Tensor]]


def in_torch(
    reference: Reference, inputs: Mapping[str, Array], incoming: Array | None = None
) -> tuple[dict[str, Array], Array]:
    """The results in f64, and the incoming gradient, which is random unless given."""
    leaves = {name: torch.tensor(x).double().requires_grad_() for name, x in inputs.items()}
    outputs = reference(*leaves.values())
    results = outputs if isinstance(outputs, dict) else {"y": outputs}
    y = results["y"]
    if incoming is None:
        incoming = distinct(*y.shape).astype(next(iter(inputs.values())).dtype)
    if y.requires_grad:
        y.backward(torch.tensor(incoming).double())
    for name, leaf in leaves.items():
        results[f"d_{name}"] = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
    return {name: each.detach().numpy() for name, each in results.items()}, incoming


def agree(
    kindling: Program,
    op: str,
    inputs: Mapping[str, Array],
    reference: Reference,
    /,
    tolerance: float | None = None,
    **settings: object,
) -> None:
    """Compares the value and every input's gradient."""
    theirs, incoming = in_torch(reference, inputs)
    ours = kindling.run(op, inputs, incoming, **settings)
    # To Burn, no gradient and a gradient of zeros are the same.
    zeros = {f"d_{name}": np.zeros_like(x) for name, x in inputs.items()}
    expect_all(zeros | ours, theirs, tolerance)


def matmul_tolerance(kindling: Program) -> float | None:
    """Burn's matmul may round through TF32 on CUDA."""
    return 1e-2 if kindling.runtime == "cuda" else None


def by_segment(
    function: Callable[[torch.Tensor], torch.Tensor], lengths: list[int], x: torch.Tensor
) -> torch.Tensor:
    return torch.cat([function(part) for part in x.split(lengths)])


def windows(window: int, lengths: list[int], x: torch.Tensor) -> torch.Tensor:
    """`seq2col`, from `unfold`."""

    def of_one(part: torch.Tensor) -> torch.Tensor:
        padded = torch.nn.functional.pad(part, (0, 0, window, window))
        return padded.unfold(0, 2 * window + 1, 1).transpose(1, 2).flatten(1)

    return by_segment(of_one, lengths, x)


def recur(gates: torch.Tensor, inputs: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
    """`h = gate * h + input` along dim 1, a step at a time."""
    states = []
    for gate, added in zip(gates.unbind(1), inputs.unbind(1), strict=True):
        state = gate * state + added
        states.append(state)
    return torch.stack(states, 1)
