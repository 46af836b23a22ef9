"""The op benchmark's tables."""

from .markdown import GENERATED, LEFT, MISSING, Column, show_megabytes, show_share, show_time, table
from .results import ALLOWED_LAG, Results, Row
from .wording import listed, name_of, peers_among

OpColumn = Column[Row]


def show_obvious(row: Row) -> str:
    return "wrong" if "obvious" in row.wrong else show_time(row.obvious_burn)


def time_of(contestant: str) -> OpColumn:
    return OpColumn(name_of(contestant), lambda row: show_time(row.us.get(contestant)))


def peak_of(contestant: str) -> OpColumn:
    heading = f"{name_of(contestant)}, MB"
    return OpColumn(heading, lambda row: show_megabytes(row.peak_bytes.get(contestant)))


def clock_of(contestant: str) -> OpColumn:
    heading = f"{name_of(contestant)}, MHz"
    return OpColumn(heading, lambda row: str(row.clock_mhz.get(contestant, MISSING)))


CASE = [
    OpColumn("op", lambda row: f"`{row.op}`", LEFT),
    OpColumn("case", lambda row: row.case, LEFT),
]
MISS_COLUMNS = [
    *CASE,
    OpColumn("pass", lambda row: f"{row.dtype} {row.pass_name}", LEFT),
    OpColumn("how it misses", lambda row: " ".join(row.misses()), LEFT),
]


def figures(rows: list[Row]) -> str:
    """A table with a column for each figure that any of the rows has."""
    peers = peers_among(name for row in rows for name in row.us if name != "burn")
    columns = [
        *CASE,
        OpColumn("class", lambda row: row.case_class, LEFT),
        OpColumn("floor", lambda row: show_time(row.floor or None)),
        time_of("kindling"),
        OpColumn("share", lambda row: show_share(row.share) if row.floor else MISSING),
        OpColumn("TFLOP/s", lambda row: f"{row.teraflops:,.1f}" if row.flops else MISSING),
        time_of("burn"),
        OpColumn("obvious Burn", show_obvious),
        *map(time_of, peers),
    ]
    if rows[0].pass_name == "train":
        columns += map(peak_of, ("kindling", "burn", *peers))
    return table(rows, [*columns, *map(clock_of, ("kindling", "burn"))])


def key(results: Results) -> str:
    has_clocks = any(row.clock_mhz for row in results.rows)
    clock = "\n| MHz | This is the GPU's core clock while that call ran. |" if has_clocks else ""
    return f"""\
Times are in microseconds. A dash marks a figure that was not measured, and "wrong" a \
call that gave wrong values and so was not timed.

| Term | Meaning |
|---|---|
| floor | The floor is the time that a copy takes to move the fewest bytes that the pass can move. |
| share | The share is the floor over Kindling's time, rounded down. A share of 1 is copy speed. |
| stock Burn | This is the fastest way that was tried of writing the op with Burn's own ops. |
| obvious Burn | This is the call that one would try first. |
| forward | This is one call of the public function. |
| backward | This is the gradient alone, from a given incoming gradient. |
| train | This is both passes through autodiff, from a given incoming gradient, with no loss. \
MB is its peak memory. |{clock}"""


def targets_section(results: Results) -> list[str]:
    rows = results.rows
    shares = listed(
        [f"{share:.2f} in {name} cases" for name, share in results.share_targets.items()]
    )
    targets = (
        f"A forward or backward pass should reach a share of {shares}; other cases have no share "
        f"to reach. It should also take at most {ALLOWED_LAG:.0%} longer than the fastest peer. "
        "A `train` row should take no longer than the fastest peer that it has."
    )
    if any(row.target for row in rows):
        targets += (
            " Matmuls, attention, graphs and some others have "
            "[targets of their own](../../benches/reporting/op_targets.py) instead."
        )
    missed = [row for row in rows if row.misses()]
    met = len(rows) - len(missed)
    count = f"**On {results.runtime}, {met} of {len(rows)} rows meet their targets.**"
    if unopposed := sum(not row.misses() and not row.fastest_peer for row in rows):
        count += f" Of those, {unopposed} have no peer's time to compare with."
    blocks = ["## Targets", targets, count]
    return [*blocks, "These rows do not.", table(missed, MISS_COLUMNS)] if missed else blocks


def tables(results: Results) -> str:
    blocks = [
        "# Op benchmark results",
        GENERATED,
        (
            f"{results.provenance} A copy there runs at {results.copy_gb_per_s:,.0f} GB/s. "
            "[The method](../benchmarks/ops.md) says how they were taken."
        ),
        "## How to read the tables",
        key(results),
        *targets_section(results),
    ]
    for dtype in dict.fromkeys(row.dtype for row in results.rows):
        for pass_name in dict.fromkeys(row.pass_name for row in results.rows):
            if rows := results.select(dtype, pass_name):
                blocks += [f"## {dtype} {pass_name}", figures(rows)]
    if results.by_length:
        blocks += ["## f32 forward, by length", figures(list(results.by_length.values()))]
    return "\n\n".join(blocks) + "\n"
