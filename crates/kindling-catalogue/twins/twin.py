"""What a twin is given, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i32": torch.int32,
    "i64": torch.int64,
}

# Takes the op's inputs in order, and gives its output, or a tuple of them.
Op = Callable[..., Any]


@dataclass(frozen=True)
class Operand:
    """An input or an output, as `Operand` in the catalogue describes it."""

    name: str
    shape: list[int]
    dtype: torch.dtype
    differentiable: bool
    range: list[float]
    storage: str


@dataclass(frozen=True)
class Case:
    """One call of an op. Its `settings` are the fields of the op's type in the catalogue."""

    op: str
    settings: dict[str, Any]
    dtype: torch.dtype
    inputs: list[Operand]
    outputs: list[Operand]
    has_ties: bool
    multiplies: bool
    device: str

    @classmethod
    def parse(cls, fields: dict[str, Any], device: str) -> "Case":
        """From the JSON of `Entry::describe`."""
        inputs, outputs = (
            [Operand(**each | {"dtype": DTYPES[each["dtype"]]}) for each in fields[side]]
            for side in ("inputs", "outputs")
        )
        op, settings, dtype = fields["op"], fields["settings"], DTYPES[fields["dtype"]]
        return cls(
            op, settings, dtype, inputs, outputs, fields["has_ties"], fields["multiplies"], device
        )

    def integers(self, setting: str) -> torch.Tensor:
        return torch.tensor(self.settings[setting], dtype=torch.int64, device=self.device)


@dataclass
class Twin:
    """An op in PyTorch. Conformance checks the reference and every eager version."""

    # What a skilled user would write for speed. The benchmark checks them all against the first.
    versions: dict[str, Op] = field(default_factory=dict)
    # The names of the versions that torch.compile is tried on.
    compiled: list[str] = field(default_factory=list)
    # The plainest statement of the op, however slow, if that is not the first version.
    reference: Op | None = None
    # Versions that are compiled only for their forward pass.
    compiled_forward: dict[str, Op] = field(default_factory=dict)
    # Versions with a gradient of their own. Each is given the function that compiles its parts.
    compiled_in_parts: dict[str, Callable[[Callable[[Op], Op]], Op]] = field(default_factory=dict)
    # The names of the versions that are timed, but do too narrow a job to count as the peer's best.
    unranked: list[str] = field(default_factory=list)


def as_tuple(outputs: Any) -> tuple[torch.Tensor, ...]:
    return tuple(outputs) if isinstance(outputs, tuple) else (outputs,)


def widened(x: torch.Tensor) -> torch.Tensor:
    """In a type that can accumulate."""
    return x.to(torch.promote_types(x.dtype, torch.float32))
