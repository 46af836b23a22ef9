"""The linear recurrence, with its gates given or as logits."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch._higher_order_ops import associative_scan

from .scan import unfolded, viewed
from .twin import Case, Op, Twin

Pair = tuple[torch.Tensor, torch.Tensor]


def recur(gates: torch.Tensor, inputs: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
    """`h = gate * h + input` along dim 1, a step at a time."""
    states = []
    for gate, added in zip(gates.unbind(1), inputs.unbind(1), strict=True):
        state = gate * state + added
        states.append(state)
    return torch.stack(states, 1)


def _shifted(x: torch.Tensor, dim: int, steps: int) -> torch.Tensor:
    """`x` this many steps later, with zeros where it has no value."""
    return F.pad(x, [0, 0] * (x.dim() - 1 - dim) + [steps, -steps])


def odd_even(gates: torch.Tensor, inputs: torch.Tensor, dim: int) -> torch.Tensor:
    """As the catalogue's stock baseline, for a length that is a power of two."""
    half = inputs.shape[dim] // 2
    if half == 0:
        return inputs
    even_gates, odd_gates = gates.unflatten(dim, (half, 2)).unbind(dim + 1)
    even_inputs, odd_inputs = inputs.unflatten(dim, (half, 2)).unbind(dim + 1)
    odd = odd_even(odd_gates * even_gates, odd_gates * even_inputs + odd_inputs, dim)
    even = even_gates * _shifted(odd, dim, 1) + even_inputs
    return torch.stack([even, odd], dim + 1).flatten(dim, dim + 1)


def _scanned(gates: torch.Tensor, inputs: torch.Tensor, dim: int) -> torch.Tensor:
    def join(earlier: Pair, later: Pair) -> Pair:
        return later[0] * earlier[0], later[0] * earlier[1] + later[1]

    # Only on a GPU does the compiler make one kernel of it.
    mode = "pointwise" if inputs.is_cuda else "generic"
    return associative_scan(join, (gates, inputs), dim, combine_mode=mode)[1]


def _recurrence(case: Case) -> Twin:
    gated, (shape, dim) = case.settings["gated"], unfolded(case)

    def terms(first: torch.Tensor, x: torch.Tensor) -> Pair:
        """The gates, and what is added at each step."""
        if not gated:
            return first, x
        replaced = first.sigmoid()
        return 1 - replaced, replaced * x

    def stepwise(first: torch.Tensor, x: torch.Tensor, initial: Any = None) -> torch.Tensor:
        return recur(
            *terms(first, x), torch.zeros_like(x[:, 0]) if initial is None else initial[:, 0]
        )

    def gradients(
        first: torch.Tensor, x: torch.Tensor, states: torch.Tensor, grad: torch.Tensor
    ) -> Pair:
        gates, before = terms(first, x)[0], _shifted(states, dim, 1)
        flow = _scanned(_shifted(gates, dim, -1).flip(dim), grad.flip(dim), dim).flip(dim)
        if not gated:
            return flow * before, flow
        through = flow * first.sigmoid()
        return through * gates * (x - before), through

    def with_reverse_scan(prepare: Callable[[Op], Op]) -> Op:
        """The compiled scan has no fast gradient of its own, so this gives it one."""
        solve, differentiate = (
            prepare(lambda first, x: _scanned(*terms(first, x), dim)),
            prepare(gradients),
        )

        class Scan(torch.autograd.Function):
            @staticmethod
            def forward(context: Any, first: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
                states = solve(first.detach(), x.detach())
                context.save_for_backward(first, x, states)
                return states

            @staticmethod
            def backward(context: Any, grad: torch.Tensor) -> Pair:
                saved = (tensor.detach() for tensor in context.saved_tensors)
                return differentiate(*saved, grad.contiguous())

        return viewed(shape, Scan.apply)

    def with_state(*tensors: torch.Tensor) -> Pair:
        states = stepwise(*tensors)
        return states, states[:, -1:]

    if case.settings["finals"]:
        return Twin(reference=with_state)
    if case.settings["initial"]:
        return Twin(reference=stepwise)
    recursion = viewed(shape, lambda first, x: odd_even(*terms(first, x), dim))
    return Twin(
        {"odd-even recursion": recursion},
        reference=stepwise,
        compiled_in_parts={"associative_scan": with_reverse_scan},
    )


linear_recurrence = gated_recurrence = _recurrence


def scan_with(case: Case) -> Twin:
    """The running product of the first part, and the recurrence that it gates."""

    def stepwise(x: torch.Tensor) -> torch.Tensor:
        return torch.stack([x[0].cumprod(1), recur(x[0], x[1], torch.zeros_like(x[1, :, 0]))])

    def by_recursion(x: torch.Tensor) -> torch.Tensor:
        return torch.stack([x[0].cumprod(1), odd_even(x[0], x[1], 1)])

    is_power_of_two = case.settings["shape"][1].bit_count() == 1
    return Twin({"odd-even recursion": by_recursion} if is_power_of_two else {}, reference=stepwise)
