"""The contestants' loss curves, in a small panel for each case."""

import math
from collections.abc import Sequence

from .drawing import (
    BLUE,
    CIRCLE,
    DIAMOND,
    GREY,
    GRID,
    INK,
    MARGIN,
    ORANGE,
    SQUARE,
    TRIANGLE,
    WIDTH,
    Axis,
    Chart,
    Point,
    Style,
)
from .model_results import Step
from .wording import NAMES

STYLES = {
    "kindling": Style(NAMES["kindling"], ORANGE, CIRCLE),
    "burn": Style(NAMES["burn"], GREY, SQUARE),
    "torch_eager": Style(NAMES["torch_eager"], BLUE, DIAMOND),
    "torch_compile": Style(NAMES["torch_compile"], INK, TRIANGLE),
}
PANELS_ACROSS = 3
PANEL_WIDTH, PANEL_HEIGHT = (WIDTH - 2 * MARGIN) / PANELS_ACROSS, 170


def loss_chart(steps: Sequence[Step]) -> str:
    height = Chart.PLOT_TOP + PANEL_HEIGHT * math.ceil(len(steps) / PANELS_ACROSS)
    chart = Chart("Loss at each step, from the same weights and with dropout off", height)
    chart.legend(STYLES.values())
    for index, step in enumerate(steps):
        down, across = divmod(index, PANELS_ACROSS)
        corner = (MARGIN + across * PANEL_WIDTH, Chart.PLOT_TOP + down * PANEL_HEIGHT)
        draw_panel(chart, step, corner)
    return chart.svg()


def draw_panel(chart: Chart, step: Step, corner: Point) -> None:
    left, top = corner
    losses = [loss for curve in step.losses.values() for loss in curve]
    last = max(map(len, step.losses.values()))
    x = Axis(1, last, left + 44, left + PANEL_WIDTH - 16)
    y = Axis(min(losses), max(losses), top + PANEL_HEIGHT - 44, top + 20)
    chart.text(corner, step.title)
    for loss in (y.low, y.high):
        chart.line([(x.start, y(loss)), (x.end, y(loss))], GRID)
        chart.text((x.start - 8, y(loss)), f"{loss:.3g}", "end")
    for number in (1, last):
        chart.text((x(number), y.start + 16), str(number), "middle")
    curves = {
        name: [(x(number), y(loss)) for number, loss in enumerate(curve, 1)]
        for name, curve in step.losses.items()
        if name in STYLES
    }
    for name, points in curves.items():
        chart.line(points, STYLES[name].colour)
    # The lines hide one another, so each contestant marks different steps.
    for offset, (name, style) in enumerate(STYLES.items()):
        for point in curves.get(name, [])[2 * offset :: 2 * len(STYLES)]:
            chart.marker(point, style)
