"""The model benchmark's tables."""

import math
from collections.abc import Sequence
from typing import Any

from .markdown import LEFT, MISSING, Column, show_megabytes, show_share, show_time, table
from .model_results import HOST_COST_TARGET, Call, ModelResults, Step
from .results import NAMES, PEERS

StepColumn = Column[Step]
CallColumn = Column[Call]
VersionColumn = Column[tuple[Step, dict[str, Any]]]


def against(shown: str, target: float, met: bool) -> str:
    return f"{shown} ({'meets' if met else '**misses**'} {target:g})"


def at_least(ratio: float | None, target: float | None) -> str:
    if ratio is None:
        return MISSING
    shown = show_share(ratio)
    return shown if target is None else against(shown, target, ratio >= target)


def at_most(ratio: float | None, target: float | None) -> str:
    """Rounded up, so that a ratio which misses its target never looks as if it met it."""
    if ratio is None:
        return MISSING
    shown = f"{math.ceil(round(ratio * 100, 6)) / 100:.2f}"
    return shown if target is None else against(shown, target, ratio <= target)


def time_of(contestant: str) -> StepColumn:
    return StepColumn(NAMES[contestant], lambda step: show_time(step.us.get(contestant)))


def peak_of(contestant: str) -> StepColumn:
    heading = f"{NAMES[contestant]}, MB"
    return StepColumn(heading, lambda step: show_megabytes(step.peak_bytes.get(contestant)))


def speed_up_over(peer: str) -> StepColumn:
    return StepColumn(
        f"speed over {NAMES[peer]}",
        lambda step: at_least(step.speed_up(peer), getattr(step.targets, peer, None)),
    )


def show_memory_ratio(step: Step) -> str:
    return at_most(step.memory_ratio, step.targets.memory if step.targets else None)


def show_gap(gap: float | None) -> str:
    return MISSING if gap is None else f"{gap:.3%}"


CASE = [
    StepColumn("model", lambda step: f"`{step.model}`", LEFT),
    StepColumn("case", lambda step: step.case, LEFT),
]
RATIO_COLUMNS = [
    *CASE,
    *map(speed_up_over, PEERS),
    StepColumn("memory over stock Burn's", show_memory_ratio),
]
FIGURE_COLUMNS = [*CASE, *map(time_of, NAMES), peak_of("kindling"), peak_of("burn")]
VERSION_COLUMNS = [
    VersionColumn("case", lambda row: f"`{row[0].model}` {row[0].case}", LEFT),
    VersionColumn("contestant", lambda row: NAMES[row[1]["contestant"]], LEFT),
    VersionColumn("version", lambda row: row[1]["version"], LEFT),
    VersionColumn("step", lambda row: show_time(row[1]["step_us"])),
    VersionColumn("MB", lambda row: show_megabytes(row[1]["peak_bytes"])),
    VersionColumn("largest gap in loss", lambda row: show_gap(row[1]["loss_gap"])),
    VersionColumn("left out because", lambda row: row[1]["error"] or "", LEFT),
]
CALL_COLUMNS = [
    CallColumn("op", lambda call: f"`{call.op}`", LEFT),
    CallColumn("Kindling", lambda call: show_time(call.us["kindling"])),
    CallColumn("stock op", lambda call: f"`{call.stock_op}`", LEFT),
    CallColumn("stock Burn", lambda call: show_time(call.us["burn"])),
    CallColumn("ratio", lambda call: at_most(call.ratio, HOST_COST_TARGET)),
]


def settings(rows: Sequence[Step | Call]) -> list[str]:
    return [f"{setting}." for setting in dict.fromkeys(row.setting for row in rows) if setting]


def model_tables(results: ModelResults) -> str:
    blocks = [
        "# Model benchmark results",
        "<!-- Written by benches/report.py. -->",
        f"Times are in microseconds, and {MISSING} was not measured. Targets are in brackets.",
        "[The method](../models.md) has the rest.",
    ]
    if steps := results.steps:
        versions = [(step, version) for step in steps for version in step.versions]
        blocks += ["## A training step", *settings(steps)]
        blocks += [table(steps, RATIO_COLUMNS), table(steps, FIGURE_COLUMNS)]
        blocks += ["![Each contestant's loss against the step](losses.svg)"]
        blocks += ["## Every version tried", table(versions, VERSION_COLUMNS)]
    if calls := results.calls:
        blocks += ["## The host's cost of a call", *settings(calls), table(calls, CALL_COLUMNS)]
    return "\n\n".join(blocks) + "\n"
