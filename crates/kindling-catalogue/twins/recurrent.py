"""The recurrences with a state."""

from typing import Any

import torch
import torch.nn.functional as F

from .batch import Batch
from .recurrence import odd_even
from .twin import Case, Op, Twin

Pair = tuple[torch.Tensor, torch.Tensor]


def by_name(case: Case, function: Op) -> Op:
    """Passes the inputs as keywords, since any of the optional ones may be absent."""
    names = [operand.name for operand in case.inputs]
    return lambda *inputs: function(**dict(zip(names, inputs, strict=True)))


def is_one_step(case: Case) -> bool:
    """Whether the call is a step of generation."""
    return bool(case.settings["initial"]) and set(case.settings["lengths"]) == {1}


def causal_conv1d(case: Case) -> Twin:
    history, lengths = case.settings["taps"] - 1, case.settings["lengths"]
    activate: Op = F.silu if case.settings["silu"] else lambda y: y

    def by_segment(
        x: torch.Tensor, weight: torch.Tensor, bias: Any = None, initial: Any = None
    ) -> Pair:
        if initial is None:
            initial = weight.new_zeros(len(lengths), history, x.shape[1])
        parts = [torch.cat(pair) for pair in zip(initial, x.split(lengths), strict=True)]
        y = [F.conv1d(part.T, weight[:, None], bias, groups=x.shape[1]).T for part in parts]
        finals = [part[len(part) - history :] for part in parts]
        return activate(torch.cat(y)).to(x.dtype), torch.stack(finals)

    def one_step(
        x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, initial: torch.Tensor
    ) -> Pair:
        window = torch.cat([initial, x[:, None]], 1)
        return activate((window * weight.T).sum(1) + bias).to(x.dtype), window[:, 1:]

    if is_one_step(case) and case.settings["bias"]:
        return Twin({"one step": one_step}, ["one step"], by_name(case, by_segment))
    if case.settings["initial"] or not case.settings["bias"]:
        return Twin(reference=by_name(case, by_segment))
    batch = Batch(case)
    positions = torch.arange(len(batch.ids), device=case.device) - batch.starts[batch.ids]
    slots = torch.arange(history, device=case.device)
    last, held = batch.offsets[1:, None] + slots, batch.lengths[:, None] + slots >= history

    def shifted(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> Pair:
        padded, y = F.pad(x, (0, 0, history, 0)), bias
        for tap in range(history + 1):
            inside = (positions + tap >= history)[:, None]
            y = y + torch.where(inside, padded[tap : tap + len(x)], 0) * weight[:, tap]
        finals = torch.where(held[:, :, None], padded[last], 0)
        return activate(y).to(x.dtype), finals.to(weight.dtype)

    name = "shift, mask and add"
    return Twin({name: shifted}, [name], by_name(case, by_segment))


def selective_scan(case: Case) -> Twin:
    lengths = case.settings["lengths"]

    def terms(**given: torch.Tensor) -> Pair:
        """Each state's decay at each row, and what is added to it."""
        steps = given["delta"].to(given["a"].dtype) + given.get("delta_bias", 0)
        steps = (F.softplus(steps) if case.settings["softplus"] else steps)[:, :, None]
        return (steps * given["a"]).exp(), steps * given["x"][:, :, None] * given["b"][:, None]

    def result(states: torch.Tensor, **given: torch.Tensor) -> torch.Tensor:
        y = (states * given["c"][:, None]).sum(2) + given.get("skip", 0) * given["x"]
        return (y * F.silu(given["gate"]) if "gate" in given else y).to(given["x"].dtype)

    def stepwise(**given: torch.Tensor) -> Pair:
        decays, added = terms(**given)
        initial = given.get("initial", added.new_zeros(len(lengths), *added.shape[1:]))
        rows, states, finals = zip(decays, added, strict=True), [], []
        for state, length in zip(initial, lengths, strict=True):
            for _ in range(length):
                decay, term = next(rows)
                state = decay * state + term
                states.append(state)
            finals.append(state)
        return result(torch.stack(states), **given), torch.stack(finals)

    def one_step(**given: torch.Tensor) -> Pair:
        decays, added = terms(**given)
        states = decays * given["initial"] + added
        return result(states, **given), states

    if is_one_step(case):
        return Twin({"one step": by_name(case, one_step)}, ["one step"], by_name(case, stepwise))
    if case.settings["initial"]:
        return Twin(reference=by_name(case, stepwise))
    batch = Batch(case)

    def by_recursion(**given: torch.Tensor) -> Pair:
        decays, added = terms(**given)
        padding = (0, 0, 0, 0, 0, (1 << (len(added) - 1).bit_length()) - len(added))
        decays = decays.index_fill(0, batch.starts, 0)
        states = odd_even(F.pad(decays, padding), F.pad(added, padding), 0)[: len(added)]
        return result(states, **given), states[batch.offsets[1:] - 1]

    name = "odd-even recursion"
    return Twin({name: by_name(case, by_recursion)}, [name], by_name(case, stepwise))
