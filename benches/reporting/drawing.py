"""Drawing charts as SVG."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

WIDTH, MARGIN = 820, 20
# About what a letter of the charts' font takes, in pixels.
LETTER_WIDTH = 6
PAPER, BAND, GRID, FAINT, INK = "#ffffff", "#f3f5f7", "#d8dee4", "#59636e", "#1f2328"
ORANGE, BLUE, GREY = "#d9480f", "#0969da", "#6e7781"
DASHED = ' stroke-dasharray="5 4"'

Point = tuple[float, float]


@dataclass(frozen=True)
class Style:
    """A contestant on a chart. Its marker's shape tells it apart without colour."""

    label: str
    colour: str
    marker_path: str


CIRCLE = "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"
SQUARE = "m-4-4h8v8h-8z"
DIAMOND = "m0-7l7 7-7 7-7-7z"
TRIANGLE = "m0-6l6 10h-12z"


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

    def marker(self, at: Point, style: Style) -> None:
        path = f"M{at[0]:.1f} {at[1]:.1f}{style.marker_path}"
        self.parts.append(f'<path d="{path}" fill="{style.colour}" stroke="{PAPER}"/>')

    def legend(self, styles: Iterable[Style], dashed_label: str = "") -> None:
        x, y = MARGIN, 52
        label_end = 0
        if dashed_label:
            self.line([(x, y), (x + 24, y)], FAINT, 1.5, DASHED)
            self.text((x + 30, y), dashed_label)
            label_end = x + 30 + LETTER_WIDTH * len(dashed_label)
        for style in styles:
            self.marker((label_end + 24, y), style)
            self.text((label_end + 36, y), style.label)
            label_end += 36 + LETTER_WIDTH * len(style.label)

    def svg(self) -> str:
        return "\n".join([*self.parts, "</svg>\n"])
