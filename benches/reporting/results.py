"""The op benchmark's part of the result file, and its targets."""

from dataclasses import dataclass
from typing import Any

from .markdown import show_share
from .wording import name_of, peers_among, provenance, runtime_of

# A case of any other class has no share to reach.
SHARE_TARGETS = {"main": 0.90, "awkward": 0.70}
WGPU_SHARE_TARGETS = {"main": 0.90, "awkward": 0.65}
# How much longer than the fastest peer a pass other than `train` may take.
ALLOWED_LAG = 0.03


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

    @classmethod
    def parse(
        cls, fields: dict[str, Any], copy_gb_per_s: float, share_targets: dict[str, float]
    ) -> "Row":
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
            share_targets=share_targets,
            clock_mhz=fields.get("clock_mhz", {}),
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
        found = []
        if self.share_target and self.share < self.share_target:
            share, target = show_share(self.share), show_share(self.share_target)
            found.append(f"Its share is {share}, and should be {target}.")
        if peer := self.fastest_peer:
            lag = self.us["kindling"] / self.us[peer] - 1
            if lag > (0 if self.pass_name == "train" else ALLOWED_LAG):
                found.append(f"It takes {lag:.1%} longer than {name_of(peer)}.")
        return found


@dataclass(frozen=True)
class Results:
    gpu: str
    runtime: str
    provenance: str
    copy_gb_per_s: float
    share_targets: dict[str, float]
    # It does in the files of the first release, whose rows have no `flops`.
    train_has_loss: bool
    # Every row but the scan chart's.
    rows: list[Row]
    # The points of the scan chart, by the base-2 logarithm of their length.
    by_length: dict[int, Row]

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "Results":
        targets = WGPU_SHARE_TARGETS if runtime_of(fields) == "wgpu" else SHARE_TARGETS
        rows = [Row.parse(row, fields["copy_gb_per_s"], targets) for row in fields["cases"]]
        points = {int(r.case.removeprefix("2^")): r for r in rows if r.case_class == "chart"}
        return cls(
            gpu=fields["gpu"],
            runtime=runtime_of(fields),
            provenance=provenance(fields),
            share_targets=targets,
            train_has_loss=not any("flops" in row for row in fields["cases"]),
            copy_gb_per_s=fields["copy_gb_per_s"],
            rows=[row for row in rows if row.case_class != "chart"],
            by_length=dict(sorted(points.items())),
        )

    def select(self, dtype: str, pass_name: str) -> list[Row]:
        return [row for row in self.rows if (row.dtype, row.pass_name) == (dtype, pass_name)]
