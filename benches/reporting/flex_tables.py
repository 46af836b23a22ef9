"""The op benchmark's tables for Flex, where no kernel runs and the targets are others."""

from dataclasses import dataclass
from typing import Any

from .markdown import GENERATED, LEFT, MISSING, Column, show_time, table
from .wording import provenance, rounded_up

# Kindling's time over stock Burn's.
ALLOWED_RATIO = 1.5
# Kindling's peak memory over the bytes of the op's inputs and outputs.
ALLOWED_MEMORY = 8


@dataclass(frozen=True)
class FlexRow:
    op: str
    case: str
    pass_name: str
    us: dict[str, float]
    peak_bytes: dict[str, int]
    operand_bytes: int

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "FlexRow":
        return cls(*(fields[key] for key in ("op", "case", "pass", "us", "peak_bytes", "bytes")))

    @property
    def ratio(self) -> float | None:
        return self.us["kindling"] / self.us["burn"] if self.us.get("burn") else None

    def memory(self, contestant: str) -> float | None:
        peak = self.peak_bytes.get(contestant)
        return None if peak is None else peak / self.operand_bytes

    @property
    def misses(self) -> list[str]:
        limits = {
            "time": (self.ratio, ALLOWED_RATIO),
            "memory": (self.memory("kindling"), ALLOWED_MEMORY),
        }
        return [name for name, (figure, limit) in limits.items() if rounded_up(figure or 0) > limit]


def show_factor(factor: float | None) -> str:
    return MISSING if factor is None else f"{rounded_up(factor):.2f}"


FlexColumn = Column[FlexRow]
COLUMNS = [
    FlexColumn("op", lambda row: f"`{row.op}`", LEFT),
    FlexColumn("case", lambda row: row.case, LEFT),
    FlexColumn("Kindling", lambda row: show_time(row.us["kindling"])),
    FlexColumn("stock Burn", lambda row: show_time(row.us.get("burn"))),
    FlexColumn("ratio", lambda row: show_factor(row.ratio)),
    FlexColumn("Kindling's memory", lambda row: show_factor(row.memory("kindling"))),
    FlexColumn("stock Burn's memory", lambda row: show_factor(row.memory("burn"))),
    FlexColumn("misses in", lambda row: " and ".join(row.misses), LEFT),
]


def flex_tables(fields: dict[str, Any]) -> str:
    rows = [FlexRow.parse(row) for row in fields["cases"]]
    met = sum(not row.misses for row in rows)
    blocks = [
        "# Op benchmark results on Flex",
        GENERATED,
        f"{provenance(fields)} [The method](../benchmarks/ops.md#on-flex) says how they were taken.",
        (
            "Times are in microseconds, and the ratio is Kindling's over stock Burn's. Memory is the "
            "peak of a call, as a multiple of the bytes of the op's inputs and outputs. The ratio "
            f"should be at most {ALLOWED_RATIO}, and Kindling's memory at most {ALLOWED_MEMORY}. "
            f"**{met} of {len(rows)} rows meet both targets.**"
        ),
    ]
    for pass_name in dict.fromkeys(row.pass_name for row in rows):
        of_pass = [row for row in rows if row.pass_name == pass_name]
        blocks += [f"## {pass_name}", table(of_pass, COLUMNS)]
    return "\n\n".join(blocks) + "\n"
