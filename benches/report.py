"""Write the docs' tables and charts from a benchmark's result file."""

import argparse
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

RESULTS_FOLDER = Path(__file__).resolve().parent.parent / "docs" / "results"

SHARE_TARGETS = {"main": 0.90, "awkward": 0.70}
# How much longer than the fastest peer each pass may take.
ALLOWED_LAG = {"forward": 0.03, "backward": 0.03, "train": 0.0}
DTYPES = ("f32", "bf16")
TORCH_PEERS = ("torch_eager", "torch_compile")
PEERS = ("burn", *TORCH_PEERS)
NAMES = {
    "kindling": "Kindling",
    "burn": "stock Burn",
    "torch_eager": "PyTorch eager",
    "torch_compile": "torch.compile",
}


# The result file


@dataclass(frozen=True)
class Row:
    """One pass of one case. Times are in microseconds, and any peer may be missing."""

    op: str
    case: str
    case_class: str
    dtype: str
    pass_name: str
    us: dict[str, float]
    peak_bytes: dict[str, int]
    obvious_burn: float | None
    wrong: list[str]
    bytes_moved: int
    copy_gb_per_s: float

    @classmethod
    def parse(cls, fields: dict[str, Any], copy_gb_per_s: float) -> "Row":
        return cls(
            op=fields["op"],
            case=fields["case"],
            case_class=fields["class"],
            dtype=fields["dtype"],
            pass_name=fields["pass"],
            us=fields["us"],
            peak_bytes=fields.get("peak_bytes", {}),
            obvious_burn=fields.get("burn_versions", {}).get("obvious"),
            wrong=fields.get("wrong", []),
            bytes_moved=0 if fields["pass"] == "train" else fields["bytes"],
            copy_gb_per_s=copy_gb_per_s,
        )

    @property
    def floor(self) -> float:
        return self.bytes_moved / self.copy_gb_per_s / 1e3

    @property
    def share(self) -> float:
        return self.floor / self.us["kindling"]

    @property
    def best_torch(self) -> float | None:
        return min((self.us[name] for name in TORCH_PEERS if name in self.us), default=None)

    @property
    def fastest_peer(self) -> str | None:
        timed = [name for name in PEERS if name in self.us]
        return min(timed, key=lambda name: self.us[name], default=None)

    def misses(self) -> list[str]:
        """How this row falls short of each target that it misses."""
        found = []
        target = SHARE_TARGETS[self.case_class]
        if self.pass_name != "train" and self.share < target:
            found.append(f"share {show_share(self.share)}, under {target:.2f}")
        if peer := self.fastest_peer:
            ours, theirs = self.us["kindling"], self.us[peer]
            if ours > theirs * (1 + ALLOWED_LAG[self.pass_name]):
                found.append(f"{ours / theirs - 1:.1%} slower than {NAMES[peer]}")
        return found


@dataclass(frozen=True)
class Results:
    gpu: str
    commit: str
    compiler: str
    torch: str
    copy_gb_per_s: float
    # The main and awkward cases, which have targets.
    rows: list[Row]
    # The points of the scan chart, by the base-2 logarithm of their length.
    by_length: dict[int, Row]

    @classmethod
    def read(cls, path: Path) -> "Results":
        fields = json.loads(path.read_text(encoding="utf-8"))
        rows = [Row.parse(row, fields["copy_gb_per_s"]) for row in fields["cases"]]
        points = {int(r.case.removeprefix("2^")): r for r in rows if r.case_class == "chart"}
        return cls(
            gpu=fields["gpu"],
            commit=fields["commit"],
            compiler=fields["compiler"],
            torch=fields.get("torch", "not run"),
            copy_gb_per_s=fields["copy_gb_per_s"],
            rows=[row for row in rows if row.case_class in SHARE_TARGETS],
            by_length=dict(sorted(points.items())),
        )

    def select(self, dtype: str, pass_name: str) -> list[Row]:
        return [row for row in self.rows if (row.dtype, row.pass_name) == (dtype, pass_name)]


# Tables

MISSING = "–"
LEFT, RIGHT = "---", "--:"


@dataclass(frozen=True)
class Column:
    heading: str
    cell: Callable[[Row], str]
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


def show_obvious(row: Row) -> str:
    return "wrong" if "obvious" in row.wrong else show_time(row.obvious_burn)


def time_of(contestant: str) -> Column:
    return Column(NAMES[contestant], lambda row: show_time(row.us.get(contestant)))


def peak_of(contestant: str) -> Column:
    heading = f"{NAMES[contestant]}, MB"
    return Column(heading, lambda row: show_megabytes(row.peak_bytes.get(contestant)))


CASE = [Column("op", lambda row: f"`{row.op}`", LEFT), Column("case", lambda row: row.case, LEFT)]
CLASS = Column("class", lambda row: row.case_class, LEFT)
AGAINST_FLOOR = [
    Column("floor", lambda row: show_time(row.floor)),
    time_of("kindling"),
    Column("share", lambda row: show_share(row.share)),
]
BURN = [time_of("burn"), Column("obvious Burn", show_obvious)]
TORCH = [time_of(peer) for peer in TORCH_PEERS]
PASS_COLUMNS = {
    "forward": [*CASE, CLASS, *AGAINST_FLOOR, *BURN, *TORCH],
    "backward": [*CASE, CLASS, *AGAINST_FLOOR, *TORCH],
    "train": [*CASE, time_of("kindling"), *BURN, peak_of("kindling"), peak_of("burn")],
}
LENGTH_COLUMNS = [*CASE, *AGAINST_FLOOR, *BURN, *TORCH]
MISS_COLUMNS = [
    *CASE,
    Column("pass", lambda row: f"{row.dtype} {row.pass_name}", LEFT),
    Column("misses by", lambda row: "; ".join(row.misses()), LEFT),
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


def table(rows: Iterable[Row], columns: Sequence[Column]) -> str:
    lines = [[column.heading for column in columns], [column.alignment for column in columns]]
    lines += [[column.cell(row) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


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


# Drawing

WIDTH, MARGIN = 820, 20
PAPER, BAND, GRID, FAINT, INK = "#ffffff", "#f3f5f7", "#d8dee4", "#59636e", "#1f2328"
ORANGE, BLUE, GREY = "#d9480f", "#0969da", "#6e7781"
DASHED = ' stroke-dasharray="5 4"'

Point = tuple[float, float]


@dataclass(frozen=True)
class Series:
    """A contestant on a chart. Its marker's shape tells it apart without colour."""

    label: str
    time: Callable[[Row], float | None]
    colour: str
    marker_path: str


CIRCLE = "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"
SQUARE = "m-4-4h8v8h-8z"
DIAMOND = "m0-7l7 7-7 7-7-7z"
TRIANGLE = "m0-6l6 10h-12z"
KINDLING = Series(NAMES["kindling"], lambda row: row.us["kindling"], ORANGE, CIRCLE)
STOCK_BURN = Series("stock Burn, best", lambda row: row.us.get("burn"), GREY, SQUARE)
OBVIOUS_BURN = Series("stock Burn, obvious call", lambda row: row.obvious_burn, INK, TRIANGLE)
EAGER_TORCH = Series(NAMES["torch_eager"], lambda row: row.us.get("torch_eager"), BLUE, DIAMOND)
BEST_TORCH = Series("PyTorch, best", lambda row: row.best_torch, BLUE, DIAMOND)


@dataclass(frozen=True)
class Axis:
    """Maps a range of values onto a range of pixels."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)


class Chart:
    """An SVG with its own background, so that it reads alike on light and dark pages."""

    PLOT_TOP = 80

    def __init__(self, title: str, height: float) -> None:
        opening = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" '
            'font-size="12" role="img">'
        )
        self.parts = [
            opening,
            f"<title>{escape(title)}</title>",
            f'<rect width="{WIDTH}" height="{height}" rx="6" fill="{PAPER}"/>',
        ]
        self.text((MARGIN, 24), title, bold=True)

    def text(self, at: Point, text: str, anchor: str = "start", bold: bool = False) -> None:
        """`at` is level with the middle of the letters."""
        weight = ' font-weight="bold"' if bold else ""
        self.parts.append(
            f'<text x="{at[0]:.1f}" y="{at[1] + 4:.1f}" text-anchor="{anchor}" fill="{INK}"'
            f"{weight}>{escape(text)}</text>"
        )

    def power_of_two(self, at: Point, exponent: int) -> None:
        self.parts.append(
            f'<text x="{at[0]:.1f}" y="{at[1] + 4:.1f}" text-anchor="middle" fill="{INK}">'
            f'2<tspan dy="-5" font-size="9">{exponent}</tspan></text>'
        )

    def line(self, points: Iterable[Point], colour: str, width: float = 1, style: str = "") -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.parts.append(
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"'
            f"{style}/>"
        )

    def marker(self, at: Point, series: Series) -> None:
        path = f"M{at[0]:.1f} {at[1]:.1f}{series.marker_path}"
        self.parts.append(f'<path d="{path}" fill="{series.colour}" stroke="{PAPER}"/>')

    def legend(self, all_series: Iterable[Series], dashed_label: str) -> None:
        x, y, letter_width = MARGIN, 52, 6
        self.line([(x, y), (x + 24, y)], FAINT, 1.5, DASHED)
        self.text((x + 30, y), dashed_label)
        label_end = x + 30 + letter_width * len(dashed_label)
        for series in all_series:
            self.marker((label_end + 24, y), series)
            self.text((label_end + 36, y), series.label)
            label_end += 36 + letter_width * len(series.label)

    def svg(self) -> str:
        return "\n".join([*self.parts, "</svg>\n"])


# Charts

SHARE_TICKS = (0, 0.25, 0.5, 0.75, 1)


def show_decade(exponent: int) -> str:
    """10^exponent microseconds, in the unit that suits it."""
    thousands = min(max(exponent // 3, 0), 2)
    return f"{10.0 ** (exponent - 3 * thousands):g} {('µs', 'ms', 's')[thousands]}"


def scan_length_chart(results: Results) -> str:
    rows, height = results.by_length, 440
    all_series = (KINDLING, EAGER_TORCH, STOCK_BURN, OBVIOUS_BURN)
    curves = {
        series: [(power, math.log10(us)) for power, row in rows.items() if (us := series.time(row))]
        for series in all_series
    }
    log_times = [log_time for curve in curves.values() for _, log_time in curve]
    decades = range(math.floor(min(log_times)), math.ceil(max(log_times)) + 1)
    x = Axis(min(rows) - 0.5, max(rows) + 0.5, 80, WIDTH - MARGIN)
    y = Axis(decades[0], decades[-1], height - 56, Chart.PLOT_TOP)

    chart = Chart(f"Time of one f32 cumsum on {results.gpu} (lower is better)", height)
    chart.legend(all_series, "memory floor")
    for decade in decades:
        chart.line([(x.start, y(decade)), (x.end, y(decade))], GRID)
        chart.text((x.start - 8, y(decade)), show_decade(decade), "end")
    for power in rows:
        chart.line([(x(power), y.start), (x(power), y.end)], GRID)
        chart.power_of_two((x(power), y.start + 16), power)
    chart.text(((x.start + x.end) / 2, y.start + 36), "length", "middle")

    # The floor halves with the length, so it leaves the chart at the bottom edge.
    longest = max(rows)
    halvings = min(math.log2(rows[longest].floor / 10**y.low), longest - min(rows))
    ends = [(longest - k, math.log10(rows[longest].floor / 2**k)) for k in (0, halvings)]
    chart.line([(x(power), y(log_time)) for power, log_time in ends], FAINT, 1.5, DASHED)
    # Backwards, so that Kindling's marks lie on top.
    for series in reversed(all_series):
        points = [(x(power), y(log_time)) for power, log_time in curves[series]]
        chart.line(points, series.colour, 2)
        for point in points:
            chart.marker(point, series)
    return chart.svg()


def shares_chart(results: Results) -> str:
    rows = results.select("f32", "forward")
    all_series, pitch = (KINDLING, BEST_TORCH, STOCK_BURN), 15
    groups = {
        name: group
        for name in SHARE_TARGETS
        if (group := [row for row in rows if row.case_class == name])
    }
    bottom = Chart.PLOT_TOP + pitch * (len(rows) + len(groups))
    # A share can pass 1: a pass that mostly reads outruns a copy.
    largest = max(row.floor / min(row.us.values()) for row in rows)
    x = Axis(0, max(largest, 1.0), 430, WIDTH - MARGIN - 8)

    title = f"Share of copy bandwidth on {results.gpu}, f32 forward (higher is better)"
    chart = Chart(title, bottom + 32)
    chart.legend(all_series, "target")
    y = Chart.PLOT_TOP
    for name, group in groups.items():
        chart.text((MARGIN, y), f"{name.capitalize()} cases", bold=True)
        levels = [y + pitch * place for place in range(1, len(group) + 1)]
        span = (levels[0] - pitch / 2, levels[-1] + pitch / 2)
        for level in levels[::2]:
            chart.line([(MARGIN, level), (WIDTH - MARGIN, level)], BAND, pitch)
        for tick in SHARE_TICKS:
            chart.line([(x(tick), end) for end in span], GRID)
        chart.line([(x(SHARE_TARGETS[name]), end) for end in span], FAINT, 1.5, DASHED)
        for row, level in zip(group, levels, strict=True):
            draw_shares(chart, row, all_series, x, level)
        y = levels[-1] + pitch
    for tick in SHARE_TICKS:
        chart.text((x(tick), bottom + 4), f"{tick:g}", "middle")
    return chart.svg()


def draw_shares(chart: Chart, row: Row, all_series: Sequence[Series], x: Axis, y: float) -> None:
    chart.text((MARGIN + 4, y), row.op)
    chart.text((MARGIN + 116, y), row.case)
    for series in reversed(all_series):
        if us := series.time(row):
            chart.marker((x(row.floor / us), y), series)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "results",
        nargs="?",
        type=Path,
        default=RESULTS_FOLDER / "h100.json",
        help="the result file (default: docs/results/h100.json)",
    )
    parser.add_argument(
        "--out", type=Path, default=RESULTS_FOLDER, help="where to write (default: docs/results)"
    )
    args = parser.parse_args()
    try:
        results = Results.read(args.results)
    except KeyError as field:
        parser.error(f"{args.results} is not a result file: it lacks {field}")
    except (OSError, TypeError, ValueError) as cause:
        parser.error(f"cannot read {args.results}: {cause}")

    # A partial run would otherwise leave an earlier run's chart beside its own tables.
    if not (results.by_length and results.select("f32", "forward")):
        parser.error(f"{args.results} lacks the rows of a chart; run the benchmark on every case")
    files = {
        "tables.md": tables(results),
        "scan-length.svg": scan_length_chart(results),
        "shares.svg": shares_chart(results),
    }
    args.out.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (args.out / name).write_text(text, encoding="utf-8")
        print(f"wrote {args.out / name}")


if __name__ == "__main__":
    main()
