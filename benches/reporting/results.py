"""The op benchmark's part of the result file, and its targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .markdown import show_megabytes, show_share, show_time
from .op_targets import PASSES, Target, target_of
from .wording import name_of, peers_among, provenance, rounded_up, runtime_of

# A case of any other class has no share to reach.
SHARE_TARGETS = {"main": 0.90, "awkward": 0.70}
WGPU_SHARE_TARGETS = {"main": 0.90, "awkward": 0.65}
# How much longer than the fastest peer a pass other than `train` may take.
ALLOWED_LAG = 0.03


def share_targets_on(runtime: str) -> dict[str, float]:
    return WGPU_SHARE_TARGETS if runtime == "wgpu" else SHARE_TARGETS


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
    flops: int
    copy_gb_per_s: float
    share_targets: dict[str, float]
    clock_mhz: dict[str, int]
    # It takes the place of the usual limit on the lag.
    target: Target | None

    @classmethod
    def parse(cls, fields: dict[str, Any], copy_gb_per_s: float, runtime: str) -> "Row":
        target = target_of(fields["op"], fields["case"], fields["dtype"])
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
            bytes_moved=0 if fields["pass"] == "train" else fields.get("bytes") or 0,
            flops=fields.get("flops") or 0,
            copy_gb_per_s=copy_gb_per_s,
            share_targets=share_targets_on(runtime),
            clock_mhz=fields.get("clock_mhz", {}),
            target=target if runtime == "CUDA" else None,
        )

    @property
    def floor(self) -> float:
        return self.bytes_moved / self.copy_gb_per_s / 1e3

    @property
    def share(self) -> float:
        return self.floor / self.us["kindling"]

    @property
    def teraflops(self) -> float:
        return self.flops / self.us["kindling"] / 1e6

    @property
    def best_torch(self) -> float | None:
        return min((us for name, us in self.us.items() if name.startswith("torch")), default=None)

    @property
    def fastest_peer(self) -> str | None:
        return min(peers_among(self.us), key=lambda name: self.us[name], default=None)

    @property
    def share_target(self) -> float | None:
        return self.share_targets.get(self.case_class) if self.bytes_moved else None

    def misses(self) -> list[str]:
        """A sentence for each target that this row misses."""
        if self.target:
            return [*self.slow_for(self.target), *self.large_for(self.target)]
        found = []
        if self.share_target and self.share < self.share_target:
            share, target = show_share(self.share), show_share(self.share_target)
            found.append(f"Its share is {share}, and should be {target}.")
        if peer := self.fastest_peer:
            lag = self.us["kindling"] / self.us[peer] - 1
            if lag > (0 if self.pass_name == "train" else ALLOWED_LAG):
                found.append(f"It takes {lag:.1%} longer than {name_of(peer)}.")
        return found

    def slow_for(self, target: Target) -> Iterator[str]:
        if self.pass_name not in PASSES:
            return
        index, ours = PASSES.index(self.pass_name), self.us["kindling"]
        if target.microseconds and ours > (most := target.microseconds[index]):
            yield f"It takes {show_time(ours)} µs, and should take {most:,g}."
        if target.ratios and (goal := target.ratios[index]) and (peer := self.fastest_peer):
            ratio = rounded_up(ours / self.us[peer])
            if ratio > goal:
                yield f"It takes {ratio:g} of the time of {name_of(peer)}, and should take {goal:g}."

    def large_for(self, target: Target) -> Iterator[str]:
        ours, peer = self.peak_bytes.get("kindling"), self.fastest_peer
        if self.pass_name != "train" or not ours:
            return
        if target.megabytes and ours > target.megabytes * 1e6:
            yield f"It needs {show_megabytes(ours)} MB, and should need {target.megabytes:g}."
        if target.memory_ratio and peer and (theirs := self.peak_bytes.get(peer)):
            ratio, most = rounded_up(ours / theirs), target.memory_ratio
            if ratio > most:
                yield f"It needs {ratio:g} of the memory of {name_of(peer)}, and should need {most:g}."


@dataclass(frozen=True)
class Results:
    gpu: str
    runtime: str
    provenance: str
    copy_gb_per_s: float
    share_targets: dict[str, float]
    # Every row but the scan chart's.
    rows: list[Row]
    # The points of the scan chart, by the base-2 logarithm of their length.
    by_length: dict[int, Row]

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "Results":
        runtime = runtime_of(fields)
        rows = [Row.parse(row, fields["copy_gb_per_s"], runtime) for row in fields["cases"]]
        points = {int(r.case.removeprefix("2^")): r for r in rows if r.case_class == "chart"}
        return cls(
            gpu=fields["gpu"],
            runtime=runtime,
            provenance=provenance(fields),
            share_targets=share_targets_on(runtime),
            copy_gb_per_s=fields["copy_gb_per_s"],
            rows=[row for row in rows if row.case_class != "chart"],
            by_length=dict(sorted(points.items())),
        )

    def select(self, dtype: str, pass_name: str) -> list[Row]:
        return [row for row in self.rows if (row.dtype, row.pass_name) == (dtype, pass_name)]
