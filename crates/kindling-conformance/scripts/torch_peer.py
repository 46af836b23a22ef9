"""Running one case in both PyTorch and Kindling."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from arrays import Array, distinct, expect_all
from program import Program

# Takes the inputs in order. Gives the output `y`, or else each output by its name.
Reference = Callable[..., torch.Tensor | dict[str, torch.Tensor]]


def in_torch(
    reference: Reference,
    inputs: Mapping[str, Array],
    incoming: Array | None = None,
    seeded: Sequence[str] = ("y",),
) -> tuple[dict[str, Array], list[Array]]:
    """The results in f64, and the gradient that arrives at each of the `seeded` outputs.

    Those gradients are random, unless `incoming` is given.
    """
    tensors = {name: torch.tensor(x) for name, x in inputs.items()}
    leaves = {
        name: x.double().requires_grad_(bool(seeded))
        for name, x in tensors.items()
        if x.is_floating_point()
    }
    outputs = reference(*(tensors | leaves).values())
    results = outputs if isinstance(outputs, dict) else {"y": outputs}
    dtype, grads = next(iter(inputs.values())).dtype, []
    for y in (results[name] for name in seeded):
        grads.append(distinct(*y.shape).astype(dtype) if incoming is None else incoming)
        if y.requires_grad:
            y.backward(torch.tensor(grads[-1]).double(), retain_graph=True)
    for name, leaf in leaves.items() if seeded else ():
        results[f"d_{name}"] = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
    return {name: each.detach().numpy() for name, each in results.items()}, grads


def agree(
    kindling: Program,
    op: str,
    inputs: Mapping[str, Array],
    reference: Reference,
    tolerance: float | None = None,
    seeded: Sequence[str] = ("y",),
    /,
    **settings: object,
) -> None:
    """Compares the outputs and every input's gradient."""
    theirs, incoming = in_torch(reference, inputs, seeded=seeded)
    ours = kindling.run(op, inputs, *incoming, **settings)
    # To Burn, no gradient and a gradient of zeros are the same.
    zeros = {f"d_{name}": np.zeros_like(x) for name, x in inputs.items() if f"d_{name}" in theirs}
    expect_all(zeros | ours, theirs, tolerance)


def agree_with_parameters(
    kindling: Program,
    layer: str,
    inputs: Mapping[str, Array],
    reference: Reference,
    module: torch.nn.Module,
    /,
    **settings: object,
) -> None:
    """As `agree`, and compares the gradients of the parameters of `module` too."""
    theirs, incoming = in_torch(reference, inputs)
    for name, parameter in module.named_parameters():
        grad = parameter.grad.numpy()
        if name.endswith(".weight") and grad.ndim == 2:
            # Burn's linear layers hold the transpose of PyTorch's weight.
            grad = grad.T
        # Burn's norms call their weight gamma.
        theirs[f"d_{name.replace('norm.weight', 'norm.gamma')}"] = grad
    ours = kindling.run(layer, inputs, *incoming, parameter_grads=True, **settings)
    expect_all(ours, theirs, matmul_tolerance(kindling))


def matmul_tolerance(kindling: Program) -> float | None:
    """A matmul may round through TF32 on CUDA."""
    return 1e-2 if kindling.runtime == "cuda" else None
