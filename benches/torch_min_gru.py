"""The stack of `benches/models/min_gru.rs`, as a skilled PyTorch user would write it.

Each version takes the layout that suits it. `odd-even` has [sequences, steps, width]. PyTorch's
scans are fastest along the last dim, so the others have [width, sequences, steps].
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch._higher_order_ops import associative_scan

Tensors = dict[str, torch.Tensor]
Pair = tuple[torch.Tensor, torch.Tensor]
# From the outputs of a layer's two linear maps to its states.
Mix = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def as_torch_stores(weights: Tensors) -> Tensors:
    """Burn stores a linear layer's matrix the other way round."""
    return {name: value.t().contiguous() for name, value in weights.items()}


def batches(
    saved: Tensors, count: int, version: str, dtype: torch.dtype, *, one_shape: bool
) -> list[Pair]:
    """The inputs, and as targets the same one step late."""
    del one_shape  # They always have.

    def batch(inputs: torch.Tensor) -> Pair:
        targets = F.pad(inputs[:, :-1], (0, 0, 1, 0))
        if version != "odd-even":
            inputs, targets = (x.permute(2, 0, 1).contiguous() for x in (inputs, targets))
        return inputs.to(dtype), targets

    return [batch(saved[str(index)]) for index in range(count)]


def odd_even(update: torch.Tensor, candidate: torch.Tensor) -> torch.Tensor:
    """As `stock::recurrence` in Rust."""

    def solve(gates: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        if inputs.shape[1] == 1:
            return inputs
        even_gates, odd_gates = gates.unflatten(1, (-1, 2)).unbind(2)
        even_inputs, odd_inputs = inputs.unflatten(1, (-1, 2)).unbind(2)
        odd = solve(odd_gates * even_gates, torch.addcmul(odd_inputs, odd_gates, even_inputs))
        even = torch.addcmul(even_inputs, even_gates, F.pad(odd, (0, 0, 1, -1)))
        return torch.stack([even, odd], 2).flatten(1, 2)

    replaced = update.sigmoid()
    return solve(1 - replaced, replaced * candidate)


def log_space(update: torch.Tensor, candidate: torch.Tensor) -> torch.Tensor:
    """The form of Feng et al. 2024.

    It needs positive candidates. A state is a weighted sum of candidates, with weights that add
    up to 1 less the product of the gates, so they can be raised and the rise taken off after.
    """
    update, candidate = update.float(), candidate.float()
    rise = 1 - candidate.detach().amin()
    log_kept = F.logsigmoid(-update).cumsum(-1)
    log_inputs = F.logsigmoid(update) + (candidate + rise).log()
    raised = (log_kept + (log_inputs - log_kept).logcumsumexp(-1)).exp()
    return raised + rise * log_kept.expm1()


def scanned(gates: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    def join(earlier: Pair, later: Pair) -> Pair:
        return later[0] * earlier[0], later[0] * earlier[1] + later[1]

    # Only on a GPU does the compiler make one kernel of it.
    mode = "pointwise" if inputs.is_cuda else "generic"
    return associative_scan(join, (gates, inputs), 2, combine_mode=mode)[1]


@torch.compile(fullgraph=True, dynamic=False)
def scan_forward(update: torch.Tensor, candidate: torch.Tensor) -> torch.Tensor:
    replaced = update.float().sigmoid()
    return scanned(1 - replaced, replaced * candidate).to(update.dtype)


@torch.compile(fullgraph=True, dynamic=False)
def scan_backward(
    update: torch.Tensor, candidate: torch.Tensor, states: torch.Tensor, grad: torch.Tensor
) -> Pair:
    replaced = update.float().sigmoid()
    next_gates = F.pad(1 - replaced, (-1, 1))
    through = scanned(next_gates.flip(2), grad.float().flip(2)).flip(2) * replaced
    of_update = through * (1 - replaced) * (candidate - F.pad(states, (1, -1)))
    return of_update.to(update.dtype), through.to(update.dtype)


class AssociativeScan(torch.autograd.Function):
    """The compiled scan has no fast gradient of its own, so this gives it the reverse scan."""

    @staticmethod
    def forward(context: Any, update: torch.Tensor, candidate: torch.Tensor) -> torch.Tensor:
        states = scan_forward(update.detach(), candidate.detach())
        context.save_for_backward(update, candidate, states)
        return states

    @staticmethod
    def backward(context: Any, grad: torch.Tensor) -> Pair:
        saved = (tensor.detach() for tensor in context.saved_tensors)
        return scan_backward(*saved, grad.contiguous())


def loss_function(
    version: str, compiled: bool, _recipe: dict[str, Any]
) -> Callable[[Tensors, Pair, float], torch.Tensor]:
    # The layers share one compiled function. Their matmuls are cuBLAS calls either way.
    prepare = torch.compile(fullgraph=True, dynamic=False) if compiled else lambda op: op
    mixes: dict[str, Mix] = {
        "odd-even": prepare(odd_even),
        "log-space": prepare(log_space),
        "associative_scan": AssociativeScan.apply,
    }
    mix, error = mixes[version], prepare(lambda x, targets: F.mse_loss(x.float(), targets))

    def linear(x: torch.Tensor, weights: Tensors, name: str) -> torch.Tensor:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        if version == "odd-even":
            return F.linear(x, weight, bias)
        return torch.addmm(bias[:, None], weight, x.flatten(1)).view(x.shape)

    def loss(weights: Tensors, batch: Pair, _dropout: float) -> torch.Tensor:
        x, targets = batch
        for layer in range(sum(name.endswith("update.weight") for name in weights)):
            x = mix(linear(x, weights, f"{layer}.update"), linear(x, weights, f"{layer}.candidate"))
        return error(x, targets)

    return loss
