"""Each model's training step, beside the peers'."""

from collections.abc import Sequence

from .drawing import BLUE, GREY, LETTER_WIDTH, MARGIN, ORANGE, WIDTH, Axis, Chart
from .model_results import Step
from .wording import name_of

BAR, PITCH, GAP = 11, 14, 12
# Room after the longest bar for its label.
LABEL_WIDTH = 250


def bars_of(step: Step) -> list[tuple[str, str]]:
    """The contestants that are drawn, with their colours. PyTorch is there in its fastest mode."""
    modes = [name for name in step.us if name.startswith("torch")]
    fastest = min(modes, key=lambda mode: step.us[mode], default="")
    drawn = [("kindling", ORANGE), (fastest, BLUE), ("burn", GREY)]
    return [(name, colour) for name, colour in drawn if name in step.us]


def model_chart(steps: Sequence[Step]) -> str:
    """Each case has a scale of its own, on which its slowest bar has the full length."""
    top = Chart.PLOT_TOP - 2 * PITCH
    height = top + sum(PITCH * len(bars_of(step)) + GAP for step in steps)
    chart = Chart(f"Time of a training step on {steps[0].runtime} (shorter is better)", height)
    left = 3 * MARGIN + LETTER_WIDTH * max(len(step.title) for step in steps)
    for step in steps:
        bars = bars_of(step)
        x = Axis(0, max(step.us[name] for name, _ in bars), left, WIDTH - MARGIN - LABEL_WIDTH)
        chart.text((MARGIN, top), step.title)
        for name, colour in bars:
            end, milliseconds = x(step.us[name]), step.us[name] / 1e3
            chart.line([(x.start, top), (end, top)], colour, BAR)
            label = f"{milliseconds:.2f} ms, {name_of(name)}"
            chart.text((end + 6, top), label, bold=name == "kindling")
            top += PITCH
        top += GAP
    return chart.svg()
