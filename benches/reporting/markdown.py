"""Tables, and how figures are shown in them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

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
    """Rounded down, so that a share which misses its target never looks as if it met it."""
    return f"{math.floor(round(share * 100, 6)) / 100:.2f}"


def show_megabytes(size: int | None) -> str:
    return f"{size / 1e6:,.0f}" if size else MISSING


def table(rows: Iterable[R], columns: Sequence[Column[R]]) -> str:
    lines = [[column.heading for column in columns], [column.alignment for column in columns]]
    lines += [[column.cell(row) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
