"""The op benchmark's charts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .drawing import (
    BAND,
    BLUE,
    CIRCLE,
    DASHED,
    DIAMOND,
    FAINT,
    GREY,
    GRID,
    INK,
    LETTER_WIDTH,
    MARGIN,
    ORANGE,
    SQUARE,
    TRIANGLE,
    WIDTH,
    Axis,
    Chart,
    Style,
)
from .results import SHARE_TARGETS, Results, Row
from .wording import NAMES


@dataclass(frozen=True)
class Series(Style):
    time: Callable[[Row], float | None]


KINDLING = Series(NAMES["kindling"], ORANGE, CIRCLE, lambda row: row.us["kindling"])
STOCK_BURN = Series("stock Burn, best", GREY, SQUARE, lambda row: row.us.get("burn"))
OBVIOUS_BURN = Series("stock Burn, obvious call", INK, TRIANGLE, lambda row: row.obvious_burn)
EAGER_TORCH = Series(NAMES["torch_eager"], BLUE, DIAMOND, lambda row: row.us.get("torch_eager"))
BEST_TORCH = Series("PyTorch, best", BLUE, DIAMOND, lambda row: row.best_torch)

SHARE_TICKS = (0, 0.25, 0.5, 0.75, 1)


def show_decade(exponent: int) -> str:
    """10^exponent microseconds, in the unit that suits it."""
    thousands = min(max(exponent // 3, 0), 2)
    return f"{10.0 ** (exponent - 3 * thousands):g} {('µs', 'ms', 's')[thousands]}"


def where(results: Results) -> str:
    return f"on {results.runtime}, on the {results.gpu}"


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

    row = rows[max(rows)]
    title = f"Time of one {row.dtype} {row.op} {where(results)} (lower is better)"
    chart = Chart(title, height)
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
    rows = [row for row in results.select("f32", "forward") if row.share_target]
    all_series, pitch = (KINDLING, BEST_TORCH, STOCK_BURN), 15
    groups = {
        name: group
        for name in SHARE_TARGETS
        if (group := [row for row in rows if row.case_class == name])
    }
    bottom = Chart.PLOT_TOP + pitch * (len(rows) + len(groups))
    # A share can pass 1: a pass that mostly reads outruns a copy.
    largest = max(row.floor / min(row.us.values()) for row in rows)
    case_left = MARGIN + 28 + LETTER_WIDTH * max(len(row.op) for row in rows)
    plot_left = case_left + 16 + LETTER_WIDTH * max(len(row.case) for row in rows)
    x = Axis(0, max(largest, 1.0), plot_left, WIDTH - MARGIN - 8)

    title = f"Speed of each f32 forward pass {where(results)}, where 1 is as fast as a copy"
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
            chart.text((MARGIN + 4, level), row.op)
            chart.text((case_left, level), row.case)
            draw_shares(chart, row, all_series, x, level)
        y = levels[-1] + pitch
    for tick in SHARE_TICKS:
        chart.text((x(tick), bottom + 4), f"{tick:g}", "middle")
    return chart.svg()


def draw_shares(chart: Chart, row: Row, all_series: Sequence[Series], x: Axis, y: float) -> None:
    for series in reversed(all_series):
        if us := series.time(row):
            chart.marker((x(row.floor / us), y), series)
