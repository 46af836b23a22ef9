"""The model benchmark's page."""

from collections.abc import Sequence

from .markdown import GENERATED, LEFT, MISSING, Column, show_megabytes, show_time, table
from .model_results import DEFAULT, HOST_COST_TARGET, Call, Case, ModelResults, Step, Version
from .model_summary import paragraph, settings_name
from .wording import listed, name_of, peers_among, rounded_up

CaseColumn = Column[Case]
CallColumn = Column[Call]
VersionColumn = Column[tuple[Case, Version]]


def kindling_time(settings: str) -> CaseColumn:
    def cell(case: Case) -> str:
        steps = [s for s in (case.headline, *case.others) if settings_name(s.tuning) == settings]
        return show_time(steps[0].us.get("kindling")) if steps else MISSING

    return CaseColumn(f"Kindling, {settings} settings", cell)


def time_of(peer: str) -> CaseColumn:
    return CaseColumn(name_of(peer), lambda case: show_time(case.headline.us.get(peer)))


def peak_of(contestant: str) -> CaseColumn:
    heading = f"{name_of(contestant)}, MB"
    return CaseColumn(heading, lambda c: show_megabytes(c.headline.peak_bytes.get(contestant)))


def case_columns(steps: Sequence[Step]) -> list[CaseColumn]:
    peers = peers_among(name for step in steps for name in step.us)
    return [
        CaseColumn("case", lambda case: case.headline.title, LEFT),
        *map(kindling_time, (DEFAULT, "tuned")),
        *map(time_of, peers),
        *map(peak_of, ("kindling", "burn")),
    ]


def show_settings(tuning: str | None) -> str:
    return settings_name(tuning) if tuning else ""


def show_gap(gap: float | None) -> str:
    return MISSING if gap is None else f"{gap:.3%}"


VERSION_COLUMNS = [
    VersionColumn("case", lambda row: row[0].headline.title, LEFT),
    VersionColumn("contestant", lambda row: name_of(row[1].contestant), LEFT),
    VersionColumn("Burn's settings", lambda row: show_settings(row[1].tuning), LEFT),
    VersionColumn("version", lambda row: row[1].name, LEFT),
    VersionColumn("step", lambda row: show_time(row[1].us)),
    VersionColumn("MB", lambda row: show_megabytes(row[1].peak_bytes)),
    VersionColumn("largest gap in loss", lambda row: show_gap(row[1].loss_gap)),
    VersionColumn("left out because", lambda row: row[1].error or "", LEFT),
]
CALL_COLUMNS = [
    CallColumn("op", lambda call: f"`{call.op}`", LEFT),
    CallColumn("Burn's settings", lambda call: show_settings(call.tuning), LEFT),
    CallColumn("Kindling", lambda call: show_time(call.us["kindling"])),
    CallColumn("stock op", lambda call: f"`{call.stock_op}`", LEFT),
    CallColumn("stock Burn", lambda call: show_time(call.us["burn"])),
    CallColumn("ratio", lambda call: f"{rounded_up(call.ratio):.2f}"),
    CallColumn("target", lambda c: "met" if c.ratio <= HOST_COST_TARGET else "**missed**", LEFT),
]


def provenances(rows: Sequence[Step | Call]) -> list[str]:
    """Rows may come from different runs."""
    return list(dict.fromkeys(row.provenance for row in rows))


def settings_key(results: ModelResults) -> list[str]:
    rows: list[Step | Call] = [*results.steps, *results.calls]
    tuned = list(dict.fromkeys(f'"{row.tuning}"' for row in rows if row.tuning != DEFAULT))
    sentence = (
        "A user gets Burn's default settings. The tuned settings are ones that a program must ask "
        f"for; the result file records them as {listed(tuned)}."
    )
    return [sentence] if tuned else []


def steps_section(results: ModelResults) -> list[str]:
    cases = results.cases
    versions = [(case, version) for case in cases for version in case.versions]
    return [
        "## A training step",
        *provenances(results.steps),
        *map(paragraph, cases),
        (
            "Each peer's time is that of its fastest version, under any settings that were tried. "
            "Stock Burn's memory is that of its leanest version."
        ),
        table(cases, case_columns(results.steps)),
        "![Each contestant's loss against the step](losses.svg)",
        "## Every version tried",
        table(versions, VERSION_COLUMNS),
    ]


def calls_section(calls: Sequence[Call]) -> list[str]:
    return [
        "## The host's cost of a call",
        *provenances(calls),
        (
            "The ratio is the cost of our op over that of the cheapest stock op that launches a "
            f"kernel of its own. The target is to cost at most {HOST_COST_TARGET:g} times as much."
        ),
        table(calls, CALL_COLUMNS),
    ]


def model_tables(results: ModelResults) -> str:
    blocks = [
        "# Model benchmark results",
        GENERATED,
        (
            f"Times are in microseconds, and {MISSING} marks a figure that was not measured. "
            "[The method](../benchmarks/models.md) says how they were taken."
        ),
        *settings_key(results),
        *(steps_section(results) if results.steps else []),
        *(calls_section(results.calls) if results.calls else []),
    ]
    return "\n\n".join(blocks) + "\n"
