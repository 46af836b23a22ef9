"""Checking and timing each version of one case's PyTorch twin."""

import importlib.util
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from bench_program import label_of

sys.path.append(str(Path(__file__).resolve().parents[1] / "crates" / "kindling-catalogue"))

from torch_libraries import library_for
from twins import Case, Op, Operand, Twin, as_tuple, twin_of

BATCHES = 3
BATCH_MICROSECONDS = 10_000
HEAD_START_MICROSECONDS = 10_000
# At least an H100's clock.
CYCLES_PER_MICROSECOND = 2_000

Row = dict[str, Any]
Tensors = list[torch.Tensor]


@dataclass
class Options:
    device: str
    backend: str
    # At tiny sizes, the gradients are checked too.
    tiny: bool


@dataclass
class Job:
    """A case as the Rust benchmark lists it, and its row for each pass."""

    description: dict[str, Any]
    rows: dict[str, Row]

    @property
    def label(self) -> str:
        return label_of(self.description)

    @property
    def compiles(self) -> bool:
        return self.description["class"] != "chart"


@dataclass
class Version:
    column: str
    name: str
    op: Op
    has_backward: bool = True

    @property
    def label(self) -> str:
        return f"{self.column} {self.name}"


def random(operand: Operand, device: str) -> torch.Tensor:
    x = torch.empty(operand.shape, device=device).uniform_(*operand.range).to(operand.dtype)
    if operand.storage == "transposed":
        return x.transpose(0, -1).contiguous().transpose(0, -1)
    if operand.storage == "channels_last":
        return x.movedim(1, -1).contiguous().movedim(-1, 1)
    return x


def passes(version: Version, case: Case, inputs: Tensors) -> dict[str, Callable[[], Any]]:
    """As in Rust, `train` is forward and backward from given gradients, with no loss."""
    calls: dict[str, Callable[[], Any]] = {"forward": lambda: version.op(*inputs)}
    count = sum(output.differentiable for output in case.outputs)
    if version.has_backward and count:
        tracked = [
            x.detach().requires_grad_(each.differentiable)
            for x, each in zip(inputs, case.inputs, strict=True)
        ]
        leaves = [x for x in tracked if x.requires_grad]
        outputs = as_tuple(version.op(*tracked))[:count]
        incoming = [torch.randn_like(output) for output in outputs]
        calls["backward"] = lambda: torch.autograd.grad(
            outputs, leaves, incoming, retain_graph=True
        )
        calls["train"] = lambda: torch.autograd.grad(
            as_tuple(version.op(*tracked))[:count], leaves, incoming
        )
    return calls


def compiled(twin: Twin, options: Options) -> list[Version]:
    # Lets one compiled backward graph run many times.
    torch._functorch.config.donated_buffer = False
    # Tuning done while precompiling, on a shared device, would often pick slow kernels.
    torch._inductor.config.autotune_local_cache = False
    prepare = partial(torch.compile, dynamic=False, backend=options.backend)
    version = partial(Version, "torch_compile")
    return [
        *(version(name, prepare(twin.versions[name])) for name in twin.compiled),
        *(version(name, prepare(op), False) for name, op in twin.compiled_forward.items()),
        *(version(name, build(prepare)) for name, build in twin.compiled_in_parts.items()),
    ]


def from_library(case: Case) -> list[Version]:
    library = library_for(case)
    if library is None:
        return []
    if importlib.util.find_spec(library.package) is None:
        print(f"{case.op}: {library.package} is not installed, so it is not timed", file=sys.stderr)
        return []
    return [Version(library.package, "triton", library.build(case), library.has_backward)]


def set_up(job: Job, options: Options) -> tuple[Case, Twin, Tensors]:
    torch.cuda.empty_cache()
    # Burn's matmul rounds through TF32 too.
    torch.set_float32_matmul_precision("high" if options.device == "cuda" else "highest")
    case = Case.parse(job.description, options.device)
    return case, twin_of(case), [random(operand, options.device) for operand in case.inputs]


def compile_case(job: Job, options: Options) -> None:
    torch.compiler.reset()
    case, twin, inputs = set_up(job, options)
    for version in compiled(twin, options) + from_library(case):
        for call in passes(version, case, inputs).values():
            call()


def batch(call: Callable[[], object], calls: int, head_start: float) -> tuple[float, float]:
    """The device's and the host's microseconds per call.

    The device first idles for `head_start` microseconds, so that the host is not what is timed.
    """
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(int(head_start * CYCLES_PER_MICROSECOND))
    start.record()
    began = time.perf_counter()
    for _ in range(calls):
        call()
    host = time.perf_counter() - began
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / calls, host * 1e6 / calls


def measure(call: Callable[[], object], device: str) -> tuple[float, int]:
    """The median time of a few batches, and the most memory that one call adds."""
    start = time.perf_counter()
    call()
    if device == "cpu":
        return (time.perf_counter() - start) * 1e6, 0
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    once, host = batch(call, 1, HEAD_START_MICROSECONDS)
    peak = torch.cuda.max_memory_allocated() - before
    if once > 2 * BATCH_MICROSECONDS:
        return once, peak
    calls = min(50, max(1, int(BATCH_MICROSECONDS / once)))
    head_start = min(1_000 + 1.5 * host * calls, 3 * HEAD_START_MICROSECONDS)
    return statistics.median(batch(call, calls, head_start)[0] for _ in range(BATCHES)), peak


def results_of(version: Version, case: Case, inputs: Tensors, gradients: bool) -> Tensors:
    """The outputs, and perhaps the gradients under incoming ones that are always the same."""
    # A version may work in place.
    results = list(as_tuple(version.op(*(x.clone() for x in inputs))))
    if gradients and version.has_backward and case.outputs[0].differentiable:
        leaves = [x.detach().requires_grad_() for x in inputs]
        y = as_tuple(version.op(*leaves))[0]
        incoming = torch.arange(y.numel(), device=y.device).view(y.shape).cos().to(y.dtype)
        results += torch.autograd.grad(y, leaves, incoming)
    return results


def is_right(found: Tensors, expected: Tensors, case: Case) -> bool:
    """By the Rust benchmark's limits, on the norm of the error over that of the result."""
    allowed = 5e-2 if case.dtype != torch.float32 else 1e-2 if case.multiplies else 1e-3
    pairs = zip(found, expected, strict=False)
    return all(
        float((ours.double() - right).norm() / right.norm()) <= allowed for ours, right in pairs
    )


def time_case(job: Job, options: Options) -> list[str]:
    """Fills in the job's rows. Gives a message for each version that raised an error."""
    case, twin, inputs = set_up(job, options)
    versions = [Version("torch_eager", name, op) for name, op in twin.versions.items()]
    versions += compiled(twin, options) if job.compiles else []
    versions += from_library(case)
    forward, failures = job.rows["forward"], []

    def attempt(version: Version, step: Callable[[Version], Any]) -> Any:
        try:
            return step(version)
        except Exception as failure:  # noqa: BLE001, as one version should not cost the rest
            failures.append(f"{job.label}: {version.label}: {failure!r}")
            forward["failed"] = sorted({*forward.get("failed", []), version.label})
            return None

    # Halves tie often, and versions may share a tied maximum's gradient out differently.
    gradients = options.tiny and case.dtype == torch.float32
    expected = results_of(versions[0], case, [x.double() for x in inputs], gradients)

    def check(version: Version) -> bool:
        right = is_right(results_of(version, case, inputs, gradients), expected, case)
        if not right:
            forward["wrong"] = sorted({*forward.get("wrong", []), version.label})
        return right

    def record(version: Version, names: list[str]) -> float:
        total, calls, column = 0.0, passes(version, case, inputs), version.column
        for name in names:
            if name not in calls:
                return float("inf")
            microseconds, peak = measure(calls[name], options.device)
            total += microseconds
            if row := job.rows.get(name):
                row.setdefault(f"{column}_versions", {})[version.name] = round(microseconds, 1)
                is_best = microseconds < row["us"].get(column, float("inf"))
                if is_best and version.name not in twin.unranked:
                    row["us"][column], row["peak_bytes"][column] = round(microseconds, 1), peak
        return total

    right = [version for version in versions if attempt(version, check)]
    expected.clear()
    apart = ["forward", "backward"] if len(job.rows) > 1 else ["forward"]
    totals = {version.label: attempt(version, partial(record, names=apart)) for version in right}
    # In each column, only the fastest over its two passes is trained, and any that is unranked.
    for column in dict.fromkeys(each.column for each in right) if "train" in job.rows else ():
        timed = [version for version in right if version.column == column and totals[version.label]]
        trained = [version for version in timed if version.name in twin.unranked]
        if ranked := [version for version in timed if version not in trained]:
            trained.append(min(ranked, key=lambda version: totals[version.label]))
        for version in trained:
            attempt(version, partial(record, names=["train"]))
    return failures
