"""The op benchmark's tables."""

from .markdown import LEFT, MISSING, Column, show_megabytes, show_share, show_time, table
from .results import ALLOWED_LAG, DTYPES, NAMES, SHARE_TARGETS, TORCH_PEERS, Results, Row

OpColumn = Column[Row]


def show_obvious(row: Row) -> str:
    return "wrong" if "obvious" in row.wrong else show_time(row.obvious_burn)


def time_of(contestant: str) -> OpColumn:
    return OpColumn(NAMES[contestant], lambda row: show_time(row.us.get(contestant)))


def peak_of(contestant: str) -> OpColumn:
    heading = f"{NAMES[contestant]}, MB"
    return OpColumn(heading, lambda row: show_megabytes(row.peak_bytes.get(contestant)))


CASE = [
    OpColumn("op", lambda row: f"`{row.op}`", LEFT),
    OpColumn("case", lambda row: row.case, LEFT),
]
CLASS = OpColumn("class", lambda row: row.case_class, LEFT)
AGAINST_FLOOR = [
    OpColumn("floor", lambda row: show_time(row.floor)),
    time_of("kindling"),
    OpColumn("share", lambda row: show_share(row.share)),
]
BURN = [time_of("burn"), OpColumn("obvious Burn", show_obvious)]
TORCH = [time_of(peer) for peer in TORCH_PEERS]
PASS_COLUMNS = {
    "forward": [*CASE, CLASS, *AGAINST_FLOOR, *BURN, *TORCH],
    "backward": [*CASE, CLASS, *AGAINST_FLOOR, *TORCH],
    "train": [*CASE, time_of("kindling"), *BURN, peak_of("kindling"), peak_of("burn")],
}
LENGTH_COLUMNS = [*CASE, *AGAINST_FLOOR, *BURN, *TORCH]
MISS_COLUMNS = [
    *CASE,
    OpColumn("pass", lambda row: f"{row.dtype} {row.pass_name}", LEFT),
    OpColumn("misses by", lambda row: "; ".join(row.misses()), LEFT),
]

KEY = f"""\
| Term | Meaning |
|---|---|
| times | In microseconds. {MISSING} was not measured; "wrong" gave wrong values, so was not timed. |
| floor | The fewest bytes that the pass can move, over the copy bandwidth. |
| share | The floor over Kindling's time, rounded down. |
| stock Burn | The fastest way tried of writing the op with Burn's own ops. |
| obvious Burn | The call that one would try first. |
| backward | The gradient alone, from a given incoming gradient. |
| train | Forward, a loss and backward through autodiff. MB is its peak memory. |"""


def targets_section(rows: list[Row]) -> list[str]:
    shares = " and ".join(f"{share:.2f} in {name} cases" for name, share in SHARE_TARGETS.items())
    missed = [row for row in rows if row.misses()]
    count = f"**{len(rows) - len(missed)} of {len(rows)} rows meet their targets.**"
    if unopposed := sum(not row.misses() and not row.fastest_peer for row in rows):
        count += f" {unopposed} of those have no peer's time to compare with."
    targets = (
        f"Forward and backward should reach a share of {shares}, and be at most "
        f"{ALLOWED_LAG['forward']:.0%} slower than the fastest peer. "
        "Train should be no slower than stock Burn."
    )
    blocks = ["## Targets", targets, count]
    return [*blocks, "These do not:", table(missed, MISS_COLUMNS)] if missed else blocks


def tables(results: Results) -> str:
    setting = (
        f"{results.gpu}; commit `{results.commit}`; compiler {results.compiler}; "
        f"PyTorch {results.torch}; a copy runs at {results.copy_gb_per_s:,.0f} GB/s."
    )
    blocks = [
        "# Benchmark results",
        "<!-- Written by benches/report.py. -->",
        setting,
        *targets_section(results.rows),
        "## Key",
        KEY,
    ]
    for dtype in DTYPES:
        for pass_name, columns in PASS_COLUMNS.items():
            if rows := results.select(dtype, pass_name):
                blocks += [f"## {dtype} {pass_name}", table(rows, columns)]
    blocks += ["## f32 forward, by length", table(results.by_length.values(), LENGTH_COLUMNS)]
    return "\n\n".join(blocks) + "\n"
