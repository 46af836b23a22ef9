"""The recurrences whose state is a matrix: SSD and the gated delta rule."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F

from .recurrent import Pair, by_name, is_one_step
from .twin import Case, Twin, widened

CHUNK = 64
# torch.compile unrolls the loop over a segment's chunks, and takes minutes over 32 of them.
MOST_COMPILED_CHUNKS = 4


class Rows(NamedTuple):
    """Either rule in the terms that both share. Each tensor is `[rows, heads, dim]`."""

    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor
    log_decay: torch.Tensor
    gain: torch.Tensor


# Takes the initial states, if any. Gives the result and the final states.
Recurrence = Callable[[Rows, torch.Tensor | None], Pair]


def _step(row: Rows, state: torch.Tensor, corrects: bool) -> Pair:
    """A row's result and the state after it, for one segment or for a batch of them."""
    state = row.log_decay.exp()[..., None] * state
    residual = row.v - (row.k[..., None] * state).sum(-2) if corrects else row.v
    state = state + row.k[..., None] * (row.gain * residual)[..., None, :]
    return (row.q[..., None] * state).sum(-2), state


def _stepwise(case: Case, corrects: bool) -> Recurrence:
    lengths = case.settings["lengths"]

    def run(rows: Rows, initial: torch.Tensor | None) -> Pair:
        if initial is None:
            initial = rows.v.new_zeros(len(lengths), *rows.k.shape[1:], rows.v.shape[2])
        steps, results, finals = zip(*rows, strict=True), [], []
        for state, length in zip(initial, lengths, strict=True):
            for _ in range(length):
                result, state = _step(Rows(*next(steps)), state, corrects)
                results.append(result)
            finals.append(state)
        return torch.stack(results), torch.stack(finals)

    return run


class Chunks:
    """Segments padded to whole chunks, so that each turn of the carry takes one slice of them.

    The first chunks of all come first, then the second ones, with the longest segment first.
    """

    def __init__(self, case: Case) -> None:
        lengths = case.integers("lengths")
        ends, longest_first = lengths.cumsum(0), lengths.argsort(descending=True)
        offsets = torch.arange(0, int(lengths.max()), CHUNK, device=case.device)
        reaching = offsets[:, None] < lengths[longest_first]
        self.turns: list[int] = reaching.sum(1).tolist()
        turn, rank = reaching.nonzero().unbind(1)
        ids = longest_first[rank]
        first = (ends - lengths)[ids] + offsets[turn]
        rows = first[:, None] + torch.arange(CHUNK, device=case.device)
        self.inside = rows < ends[ids, None]
        self.sources = torch.where(self.inside, rows, 0)
        self.places = self.inside.flatten().nonzero()[:, 0][rows[self.inside].argsort()]
        is_last = first + CHUNK >= ends[ids]
        self.last = is_last.nonzero()[:, 0][ids[is_last].argsort()]

    def padded(self, packed: torch.Tensor) -> torch.Tensor:
        """As `[chunks, heads, CHUNK, dim]`."""
        return (packed[self.sources] * self.inside[:, :, None, None]).transpose(1, 2)

    def packed(self, padded: torch.Tensor) -> torch.Tensor:
        return padded.transpose(1, 2).flatten(0, 1)[self.places]


def _in_chunks(case: Case, corrects: bool) -> Recurrence:
    """For a call with no empty segment and no initial states."""
    chunks = Chunks(case)

    def product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        """With factors in the rows' type, so that halves reach the tensor cores."""
        factors = case.dtype if case.dtype.itemsize == 2 else left.dtype
        return widened(left.to(factors) @ right.to(factors))

    def run(rows: Rows, _: torch.Tensor | None) -> Pair:
        q, k, v, logs, gains = map(chunks.padded, rows)
        decays = logs.expand(-1, -1, -1, CHUNK).tril(-1).cumsum(2).exp().tril()
        from_start = logs.cumsum(2).exp()
        written, recalling = v * gains, k * gains * from_start
        if corrects:
            lower = (product(k * gains, k.mT) * decays).tril(-1)
            written, recalling = (
                torch.linalg.solve_triangular(lower, each, upper=False, unitriangular=True)
                for each in (written, recalling)
            )
        parts = (written, recalling, k.mT * decays[:, :, -1:], from_start[:, :, -1:])
        state, turns = v.new_zeros(chunks.turns[0], v.shape[1], k.shape[3], v.shape[3]), []
        for own, recall, leaving, total in zip(
            *(p.split(chunks.turns) for p in parts), strict=True
        ):
            entering = state[: len(own)]
            corrected = own - product(recall, entering) if corrects else own
            state = entering * total + product(leaving, corrected)
            turns.append((entering, corrected, state))
        before, written, after = map(torch.cat, zip(*turns, strict=True))
        y = product(q, before) * from_start + product(product(q, k.mT) * decays, written)
        return chunks.packed(y), after[chunks.last]

    return run


def _twin(case: Case, corrects: bool, apply: Callable[..., Pair]) -> Twin:
    reference = by_name(case, lambda **given: apply(_stepwise(case, corrects), **given))
    if is_one_step(case):
        step = partial(apply, partial(_step, corrects=corrects))
        return Twin({"one step": by_name(case, step)}, ["one step"], reference)
    if case.settings["initial"]:
        return Twin(reference=reference)
    name, in_chunks = "padded chunks", _in_chunks(case, corrects)
    version = by_name(case, lambda **given: apply(in_chunks, **given))
    compiles = max(case.settings["lengths"]) <= MOST_COMPILED_CHUNKS * CHUNK
    return Twin({name: version}, [name] if compiles else [], reference)


def ssd(case: Case) -> Twin:
    shared = case.settings["heads"] // case.settings["groups"]

    def apply(recurrence: Recurrence, **given: torch.Tensor) -> Pair:
        x, steps = widened(given["x"]), widened(given["delta"]) + given.get("delta_bias", 0)
        steps = (F.softplus(steps) if case.settings["softplus"] else steps)[:, :, None]
        c, b = (widened(given[name]).repeat_interleave(shared, 1) for name in "cb")
        initial = given["initial"].mT if "initial" in given else None
        y, finals = recurrence(Rows(c, b, x, steps * given["a"][:, None], steps), initial)
        if "skip" in given:
            y = y + given["skip"][:, None] * x
        return y.to(given["x"].dtype), finals.mT

    return _twin(case, False, apply)


def gated_delta_rule(case: Case) -> Twin:
    scale = case.settings["scale"]
    scale = case.settings["key_dim"] ** -0.5 if scale is None else scale

    def apply(recurrence: Recurrence, **given: torch.Tensor) -> Pair:
        q, k, v = (widened(given[name]) for name in "qkv")
        if case.settings["l2_norm"]:
            q, k = (lines * (lines.square().sum(2, True) + 1e-6).rsqrt() for lines in (q, k))
        rows = Rows(q * scale, k, v, given["log_decay"][:, :, None], given["beta"][:, :, None])
        y, finals = recurrence(rows, given.get("initial"))
        return y.to(given["v"].dtype), finals

    return _twin(case, True, apply)
