"""Tables, and how figures are shown in them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from .wording import rounded_down

GENERATED = "<!-- Written by benches/report.py. -->"
MISSING = "–"
LEFT, RIGHT = "---", "--:"

R = TypeVar("R")


@dataclass(frozen=True)
class Column(Generic[R]):
    heading: str
    cell: Callable[[R], str]
    alignment: str = RIGHT


def show_time(microseconds: float | None) -> str:
    if microseconds is None:
        return MISSING
    if microseconds < 1:
        return f"{microseconds:.2g}"
    return f"{microseconds:,.{1 if microseconds < 100 else 0}f}"


def show_share(share: float) -> str:
    return f"{rounded_down(share):.2f}"


def show_megabytes(size: int | None) -> str:
    return f"{size / 1e6:,.0f}" if size else MISSING


def table(rows: Iterable[R], columns: Sequence[Column[R]]) -> str:
    """A column in which no row has anything is left out."""
    rows = list(rows)
    filled = [
        [column.heading, column.alignment, *(cell.replace("|", r"\|") for cell in cells)]
        for column in columns
        if set(cells := [column.cell(row) for row in rows]) - {"", MISSING}
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*filled, strict=True))
