"""The model benchmark's part of the result file, and its targets."""

from dataclasses import dataclass
from typing import Any, TypeVar

from .wording import peers_among, provenance, runtime_of

T = TypeVar("T")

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
# The most of the time of PyTorch's fastest mode, for rows of method 2 on. Earlier ones lack a mode.
TIME_TARGETS = {
    ("tagger", "32000 words"): 0.8,
    ("tagger", "1000 words"): 0.9,
    ("min_gru", "8x4096x512"): 0.57,
    ("llama", "SmolLM2-135M"): 0.8,
}
# The most of the memory of that mode.
MEMORY_TARGETS = {("llama", "SmolLM2-135M"): 0.7}
# The most seconds to the end of the first step, by model.
FIRST_STEP_TARGETS = {"tagger": {"cold": 15.0, "cached": 3.0}}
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
    method: int
    tuning: str
    runtime: str
    provenance: str
    us: dict[str, float]
    peak_bytes: dict[str, int]
    first_step_s: dict[str, float]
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
            method=fields.get("method", 1),
            tuning=tuning_of(fields),
            runtime=runtime_of(fields),
            provenance=provenance(fields),
            us=fields["step_us"],
            peak_bytes=fields["peak_bytes"] | ({"burn": min(peaks)} if peaks else {}),
            first_step_s=fields.get("first_step_s", {}),
            losses=fields["losses"],
            versions=versions,
        )

    @property
    def title(self) -> str:
        return f"{self.model}, {self.case}, {self.dtype}"

    @property
    def targets(self) -> Targets | None:
        return self.among(TARGETS)

    @property
    def time_target(self) -> float | None:
        return self.among(TIME_TARGETS) if self.method > 1 else None

    def among(self, by_case: dict[tuple[str, str], T]) -> T | None:
        for (model, start), value in by_case.items():
            if self.model == model and self.case.startswith(start):
                return value
        return None

    @property
    def time_ratio(self) -> float | None:
        """Kindling's time over that of PyTorch's fastest mode."""
        factors = [factor for peer, factor in self.speed_ups.items() if peer.startswith("torch")]
        return 1 / min(factors) if factors else None

    @property
    def memory_ratio_to_torch(self) -> float | None:
        """Kindling's peak memory over that of PyTorch's fastest mode."""
        modes = [peer for peer in self.us if peer.startswith("torch")]
        fastest = min(modes, key=lambda mode: self.us[mode], default="")
        ours, theirs = self.peak_bytes.get("kindling"), self.peak_bytes.get(fastest)
        return ours / theirs if ours and theirs else None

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
