"""The model benchmark's part of the result file, and its targets."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Targets:
    """The least speed-up over stock Burn and PyTorch eager, and the most of stock's memory."""

    burn: float
    torch_eager: float
    memory: float


# By model and the start of the case's name. Other cases have no targets.
TARGETS = {
    ("tagger", "32000 words"): Targets(burn=2, torch_eager=1.25, memory=0.6),
    ("min_gru", "8x4096x512"): Targets(burn=5, torch_eager=2, memory=0.5),
}
# The most that a call may cost the host, as a multiple of a stock op's cost.
HOST_COST_TARGET = 1.1


def setting_of(fields: dict[str, Any]) -> str:
    """What a row was measured on. Rows may come from different runs."""
    parts = {
        "{}": "gpu",
        "commit `{}`": "commit",
        "compiler {}": "compiler",
        "Burn's tuning {}": "tuning",
        "PyTorch {}": "torch",
    }
    return "; ".join(text.format(fields[key]) for text, key in parts.items() if fields.get(key))


@dataclass(frozen=True)
class Step:
    """One case's training step. Times are in microseconds, and any contestant may be missing."""

    model: str
    case: str
    setting: str
    us: dict[str, float]
    peak_bytes: dict[str, int]
    losses: dict[str, list[float]]
    versions: list[dict[str, Any]]

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "Step":
        # Stock's leanest version, which need not be its fastest.
        stock = [v for v in fields["versions"] if v["contestant"] == "burn" and not v["error"]]
        peaks = [version["peak_bytes"] for version in stock if version["peak_bytes"]]
        return cls(
            model=fields["model"],
            case=fields["case"],
            setting=setting_of(fields),
            us=fields["step_us"],
            peak_bytes=fields["peak_bytes"] | ({"burn": min(peaks)} if peaks else {}),
            losses=fields["losses"],
            versions=fields["versions"],
        )

    @property
    def targets(self) -> Targets | None:
        for (model, start), targets in TARGETS.items():
            if self.model == model and self.case.startswith(start):
                return targets
        return None

    def speed_up(self, peer: str) -> float | None:
        if {"kindling", peer} <= self.us.keys():
            return self.us[peer] / self.us["kindling"]
        return None

    @property
    def memory_ratio(self) -> float | None:
        if {"kindling", "burn"} <= self.peak_bytes.keys():
            return self.peak_bytes["kindling"] / self.peak_bytes["burn"]
        return None


@dataclass(frozen=True)
class Call:
    """What one call of one op costs the host, in microseconds."""

    op: str
    stock_op: str
    setting: str
    us: dict[str, float]

    @property
    def ratio(self) -> float:
        return self.us["kindling"] / self.us["burn"]


@dataclass(frozen=True)
class ModelResults:
    steps: list[Step]
    calls: list[Call]

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "ModelResults":
        steps = [Step.parse(row) for row in fields.get("models", [])]
        return cls(
            # Workers finish in any order. Shorter names first puts width 96 before 256.
            steps=sorted(steps, key=lambda s: (s.model, s.case.split()[0], len(s.case), s.case)),
            calls=[
                Call(row["op"], row["stock_op"], setting_of(row), row["us"])
                for row in fields.get("host_cost", [])
            ],
        )
