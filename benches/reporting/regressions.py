"""Kindling's times in two result files, side by side."""

from typing import Any

from .markdown import LEFT, Column, show_time, table
from .model_results import ModelResults
from .results import Results

ALLOWED_SLOWDOWN = 0.03


def kindling_times(fields: dict[str, Any]) -> dict[str, float]:
    """By a name that is the same for the same row in any file."""
    ops = Results.parse(fields) if "cases" in fields else None
    rows = [*ops.rows, *ops.by_length.values()] if ops else []
    models = ModelResults.parse(fields)
    named = [(f"{r.op}, {r.case}, {r.dtype} {r.pass_name}", r.us) for r in rows]
    named += [(f"{step.title} ({step.tuning})", step.us) for step in models.steps]
    named += [(f"host cost of {call.op} ({call.tuning})", call.us) for call in models.calls]
    return {name: us["kindling"] for name, us in named if "kindling" in us}


def compare(old: dict[str, float], new: dict[str, float]) -> tuple[str, bool]:
    """A report of the rows that have slowed, and whether there are any."""
    shared = [name for name in new if name in old]
    if not shared:
        raise ValueError("the two files have no row in common")
    slower = [name for name in shared if new[name] > old[name] * (1 + ALLOWED_SLOWDOWN)]
    blocks = [
        (
            f"Of the {len(shared)} rows that both files have, Kindling is more than "
            f"{ALLOWED_SLOWDOWN:.0%} slower in {len(slower) or 'none'}."
        )
    ]
    if slower:
        columns = [
            Column[str]("row", str, LEFT),
            Column[str]("before, µs", lambda name: show_time(old[name])),
            Column[str]("now, µs", lambda name: show_time(new[name])),
            Column[str]("slower by", lambda name: f"{new[name] / old[name] - 1:.1%}"),
        ]
        blocks.append(table(sorted(slower, key=lambda name: old[name] / new[name]), columns))
    if gone := [f"- {name}" for name in old if name not in new]:
        blocks += ["These rows are only in the older file:", "\n".join(gone)]
    return "\n\n".join(blocks), bool(slower)
