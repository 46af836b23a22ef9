"""The targets on CUDA of the ops that arithmetic or the cache bounds, and not memory."""

from dataclasses import dataclass

PASSES = ("forward", "train")


@dataclass(frozen=True)
class Target:
    """What some cases of an op may take at most. A pair has a figure for each of `PASSES`."""

    op: str
    # The start of the cases' names.
    case: str
    dtypes: tuple[str, ...]
    # Of the fastest peer's time.
    ratios: tuple[float, float | None] | None = None
    microseconds: tuple[float, float] | None = None
    # Of the fastest peer's peak memory, in training.
    memory_ratio: float | None = None
    megabytes: float | None = None


F32, BF16 = ("f32",), ("bf16",)
# The first that fits a row holds.
TARGETS = [
    Target("linear", "", F32 + BF16, (1.05, 1.1)),
    Target("segment_linear", "", BF16, (1.05, 1.1)),
    Target("window_encoder", "", F32 + BF16, (0.8, 0.8)),
    Target("attention", "short", BF16, (0.5, 0.5)),
    Target("attention", "", BF16, (0.7, 0.8)),
    Target("linear_cross_entropy", "", BF16, (1.1, 1.25), megabytes=300),
    Target("selective_scan", "mixed", BF16, microseconds=(330, 1300)),
    Target("ssd", "mixed", BF16, (0.9, 0.5)),
    Target("gated_delta_rule", "mixed", BF16, (0.9, None)),
    Target("aggregate", "sum", F32, (0.9, 0.4)),
    Target("aggregate", "max", F32, (0.9, 0.4)),
    Target("graph_attention", "", F32, (0.5, 0.5), memory_ratio=0.5),
    Target("sort", "", F32, (1.0, 1.0)),
    Target("top_k", "", F32, (0.5, 0.5)),
]


def target_of(op: str, case: str, dtype: str) -> Target | None:
    fitting = (it for it in TARGETS if it.op == op and case.startswith(it.case))
    return next((target for target in fitting if dtype in target.dtypes), None)
