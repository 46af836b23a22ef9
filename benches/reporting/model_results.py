"""The model benchmark's part of the result file, and its targets."""

from dataclasses import dataclass
from typing import Any

from .wording import peers_among, provenance, runtime_of

DEFAULT = "default"
# The first release spelt Burn's default settings out.
DEFAULT_SPELT_OUT = "balanced, short circuit on, matmuls fused"


@dataclass(frozen=True)
class Targets:
    """The least speed-up over some peers, and the most of stock Burn's memory."""

    speed_ups: dict[str, float]
    memory: float


# By model and the start of the case's name. Other cases have no targets.
TARGETS = {
    ("tagger", "32000 words"): Targets({"burn": 2, "torch_eager": 1.25}, memory=0.6),
    ("min_gru", "8x4096x512"): Targets({"burn": 5, "torch_eager": 2}, memory=0.5),
}
# The most that a call may cost the host, as a multiple of a stock op's cost.
HOST_COST_TARGET = 1.1


def tuning_of(fields: dict[str, Any]) -> str:
    return DEFAULT if fields["tuning"] == DEFAULT_SPELT_OUT else fields["tuning"]


@dataclass(frozen=True)
class Version:
    """One way in which a contestant ran a case. PyTorch's have no `tuning`."""

    contestant: str
    name: str
    tuning: str | None
    us: float | None
    peak_bytes: int | None
    loss_gap: float | None
    error: str | None

    @classmethod
    def parse(cls, fields: dict[str, Any], row_tuning: str) -> "Version":
        in_burn = fields["contestant"] in ("kindling", "burn")
        return cls(
            contestant=fields["contestant"],
            name=fields["version"],
            tuning=fields.get("tuning", row_tuning if in_burn else None),
            us=fields["step_us"],
            peak_bytes=fields["peak_bytes"],
            loss_gap=fields["loss_gap"],
            error=fields["error"] or (None if fields["step_us"] else "the run ended first"),
        )


@dataclass(frozen=True)
class Step:
    """One case's training step, with Kindling under one of Burn's settings.

    Times are in microseconds, and any contestant may be missing.
    """

    model: str
    case: str
    dtype: str
    tuning: str
    runtime: str
    provenance: str
    us: dict[str, float]
    peak_bytes: dict[str, int]
    losses: dict[str, list[float]]
    versions: list[Version]

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "Step":
        versions = [Version.parse(version, tuning_of(fields)) for version in fields["versions"]]
        # Stock's leanest version, which need not be its fastest.
        stock = [version for version in versions if version.contestant == "burn"]
        peaks = [
            version.peak_bytes for version in stock if version.peak_bytes and not version.error
        ]
        return cls(
            model=fields["model"],
            case=fields["case"],
            dtype=fields.get("dtype", "f32"),
            tuning=tuning_of(fields),
            runtime=runtime_of(fields),
            provenance=provenance(fields),
            us=fields["step_us"],
            peak_bytes=fields["peak_bytes"] | ({"burn": min(peaks)} if peaks else {}),
            losses=fields["losses"],
            versions=versions,
        )

    @property
    def title(self) -> str:
        return f"{self.model}, {self.case}, {self.dtype}"

    @property
    def targets(self) -> Targets | None:
        for (model, start), targets in TARGETS.items():
            if self.model == model and self.case.startswith(start):
                return targets
        return None

    @property
    def speed_ups(self) -> dict[str, float]:
        """How many times as fast as each peer Kindling is."""
        ours = self.us.get("kindling")
        return {peer: self.us[peer] / ours for peer in peers_among(self.us) if ours}

    @property
    def memory_ratio(self) -> float | None:
        if {"kindling", "burn"} <= self.peak_bytes.keys():
            return self.peak_bytes["kindling"] / self.peak_bytes["burn"]
        return None


@dataclass(frozen=True)
class Case:
    """A case's rows. The headline has Burn's default settings, if any row has."""

    headline: Step
    others: list[Step]

    @property
    def versions(self) -> list[Version]:
        """Every row of a case lists the peers' versions, and this gives each once."""
        every = [version for step in (self.headline, *self.others) for version in step.versions]
        return sorted(dict.fromkeys(every), key=lambda version: version.contestant != "kindling")


@dataclass(frozen=True)
class Call:
    """What one call of one op costs the host, in microseconds."""

    op: str
    stock_op: str
    tuning: str
    provenance: str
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
        calls = [
            Call(row["op"], row["stock_op"], tuning_of(row), provenance(row), row["us"])
            for row in fields.get("host_cost", [])
        ]
        return cls(
            # Workers finish in any order. Shorter names first puts width 96 before 256.
            steps=sorted(steps, key=lambda s: (s.model, s.case.split()[0], len(s.case), s.case)),
            calls=sorted(calls, key=lambda call: call.tuning != DEFAULT),
        )

    @property
    def cases(self) -> list[Case]:
        cases = []
        for title in dict.fromkeys(step.title for step in self.steps):
            rows = [step for step in self.steps if step.title == title]
            headline, *others = sorted(rows, key=lambda step: step.tuning != DEFAULT)
            cases.append(Case(headline, others))
        return cases
