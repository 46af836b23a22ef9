"""The op benchmark's part of the result file, and its targets."""

from dataclasses import dataclass
from typing import Any

from .markdown import show_share

SHARE_TARGETS = {"main": 0.90, "awkward": 0.70}
# How much longer than the fastest peer each pass may take.
ALLOWED_LAG = {"forward": 0.03, "backward": 0.03, "train": 0.0}
DTYPES = ("f32", "bf16")
TORCH_PEERS = ("torch_eager", "torch_compile")
PEERS = ("burn", *TORCH_PEERS)
NAMES = {
    "kindling": "Kindling",
    "burn": "stock Burn",
    "torch_eager": "PyTorch eager",
    "torch_compile": "torch.compile",
}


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
    copy_gb_per_s: float

    @classmethod
    def parse(cls, fields: dict[str, Any], copy_gb_per_s: float) -> "Row":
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
            bytes_moved=0 if fields["pass"] == "train" else fields["bytes"],
            copy_gb_per_s=copy_gb_per_s,
        )

    @property
    def floor(self) -> float:
        return self.bytes_moved / self.copy_gb_per_s / 1e3

    @property
    def share(self) -> float:
        return self.floor / self.us["kindling"]

    @property
    def best_torch(self) -> float | None:
        return min((self.us[name] for name in TORCH_PEERS if name in self.us), default=None)

    @property
    def fastest_peer(self) -> str | None:
        timed = [name for name in PEERS if name in self.us]
        return min(timed, key=lambda name: self.us[name], default=None)

    def misses(self) -> list[str]:
        """How this row falls short of each target that it misses."""
        found = []
        target = SHARE_TARGETS.get(self.case_class, 0)
        if self.pass_name != "train" and self.share < target:
            found.append(f"share {show_share(self.share)}, under {target:.2f}")
        if peer := self.fastest_peer:
            ours, theirs = self.us["kindling"], self.us[peer]
            if ours > theirs * (1 + ALLOWED_LAG[self.pass_name]):
                found.append(f"{ours / theirs - 1:.1%} slower than {NAMES[peer]}")
        return found


@dataclass(frozen=True)
class Results:
    gpu: str
    commit: str
    compiler: str
    torch: str
    copy_gb_per_s: float
    # Every row but the scan chart's.
    rows: list[Row]
    # The points of the scan chart, by the base-2 logarithm of their length.
    by_length: dict[int, Row]

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "Results":
        rows = [Row.parse(row, fields["copy_gb_per_s"]) for row in fields["cases"]]
        points = {int(r.case.removeprefix("2^")): r for r in rows if r.case_class == "chart"}
        return cls(
            gpu=fields["gpu"],
            commit=fields["commit"],
            compiler=fields["compiler"],
            torch=fields.get("torch", "not run"),
            copy_gb_per_s=fields["copy_gb_per_s"],
            rows=[row for row in rows if row.case_class != "chart"],
            by_length=dict(sorted(points.items())),
        )

    def select(self, dtype: str, pass_name: str) -> list[Row]:
        return [row for row in self.rows if (row.dtype, row.pass_name) == (dtype, pass_name)]
