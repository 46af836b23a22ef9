"""Time PyTorch on the cases in a result file, and add its figures to that file.

python3 benches/torch_peers.py docs/results/h100.json --precompile 8  # optional: fills the compile cache
python3 benches/torch_peers.py docs/results/h100.json
"""

import argparse
import contextlib
import json
import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from torch_cases import contest_for
from torch_contest import Case, Contest, Op

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
# The same limits as the Rust benchmark's, on the norm of the error over that of the result.
ALLOWED_ERROR = {"f32": 1e-3, "bf16": 5e-2}
BATCHES = 3
BATCH_MICROSECONDS = 10_000
HEAD_START_CYCLES = 20_000_000

Row = dict[str, Any]
# A case, a dtype, and its row for each pass.
Job = tuple[Case, str, dict[str, Row]]


def batch_microseconds(call: Callable[[], object], calls: int) -> float:
    """Device time per call. The device first idles, so that the host is never what is timed."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(HEAD_START_CYCLES)
    start.record()
    for _ in range(calls):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / calls


def measure(call: Callable[[], object]) -> tuple[float, int]:
    """The median time of a few batches, and the most memory that one call adds."""
    call()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    once = batch_microseconds(call, 1)
    peak = torch.cuda.max_memory_allocated() - before
    if once > 10 * BATCH_MICROSECONDS:
        return once, peak
    calls = min(50, max(1, int(BATCH_MICROSECONDS / once)))
    return statistics.median(batch_microseconds(call, calls) for _ in range(BATCHES)), peak


@dataclass
class Contestant:
    column: str
    name: str
    op: Op
    has_backward: bool = True

    def passes(self, inputs: list[torch.Tensor]) -> dict[str, Callable[[], Any]]:
        calls: dict[str, Callable[[], Any]] = {"forward": lambda: self.op(*inputs)}
        if self.has_backward:
            leaves = [tensor.detach().requires_grad_() for tensor in inputs]
            output = self.op(*leaves)
            grad = torch.randn_like(output)
            calls["backward"] = lambda: torch.autograd.grad(output, leaves, grad, retain_graph=True)
        return calls


def compiled(contest: Contest) -> list[Contestant]:
    torch.compiler.reset()
    # Lets one compiled backward graph run many times.
    torch._functorch.config.donated_buffer = False
    # Tuning done while precompiling, on a shared device, would often pick slow kernels.
    torch._inductor.config.autotune_local_cache = False
    ops = {name: contest.versions[name] for name in contest.compiled} | contest.forward_only
    return [
        Contestant(
            "torch_compile", name, torch.compile(op, dynamic=False), name in contest.compiled
        )
        for name, op in ops.items()
    ]


def time_contestant(
    contestant: Contestant, inputs: list[torch.Tensor], rows: dict[str, Row]
) -> None:
    column = contestant.column
    for pass_name, call in contestant.passes(inputs).items():
        if row := rows.get(pass_name):
            microseconds, peak = measure(call)
            row.setdefault(f"{column}_versions", {})[contestant.name] = round(microseconds, 1)
            if microseconds < row["us"].get(column, float("inf")):
                row["us"][column], row["peak_bytes"][column] = round(microseconds, 1), peak


def time_case(case: Case, dtype: str, rows: dict[str, Row]) -> None:
    """Fill in `rows`, which holds this case's row for each pass."""
    contest = contest_for(case, DTYPES[dtype])
    eager = [Contestant("torch_eager", name, op) for name, op in contest.versions.items()]
    expected = eager[0].op(*(x.double() for x in contest.inputs))
    for contestant in eager + compiled(contest):
        label = f"{contestant.column} {contestant.name}"
        try:
            error = (contestant.op(*contest.inputs).double() - expected).norm() / expected.norm()
            if float(error) <= ALLOWED_ERROR[dtype]:
                time_contestant(contestant, contest.inputs, rows)
            else:
                rows["forward"].setdefault("wrong", []).append(label)
        except RuntimeError as failure:
            print(f"{label} failed: {str(failure)[:200]}")
            rows["forward"].setdefault("failed", []).append(label)


def compile_case(case: Case, dtype: str) -> None:
    contest = contest_for(case, DTYPES[dtype])
    for contestant in compiled(contest):
        # The timed run meets the same failure, and records it.
        with contextlib.suppress(RuntimeError):
            for call in contestant.passes(contest.inputs).values():
                call()
    torch.cuda.empty_cache()


def precompile(jobs: list[Job], workers: int) -> None:
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        compiling = [(case, dtype) for case, dtype, _ in jobs if case["class"] != "chart"]
        for future in [pool.submit(compile_case, case, dtype) for case, dtype in compiling]:
            future.result()


def pending(results: dict[str, Any]) -> list[Job]:
    """The cases that the Rust benchmark has timed and PyTorch has not, so that a run can resume."""
    jobs = []
    for case in json.loads(Path(__file__).with_name("cases.json").read_text()):
        for dtype in DTYPES:
            key = (case["op"], case["case"], dtype)
            rows = {
                r["pass"]: r for r in results["cases"] if (r["op"], r["case"], r["dtype"]) == key
            }
            if rows and "torch_eager" not in rows["forward"]["us"]:
                jobs.append((case, dtype, rows))
    return jobs


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("results", type=Path, help="the file that the Rust benchmark wrote")
    parser.add_argument(
        "--precompile", type=int, metavar="WORKERS", help="only compile, several cases at a time"
    )
    args = parser.parse_args()
    results = json.loads(args.results.read_text())
    if args.precompile:
        precompile(pending(results), args.precompile)
        return
    results["torch"] = torch.__version__
    for case, dtype, rows in pending(results):
        time_case(case, dtype, rows)
        print(case["op"], case["case"], dtype, *(row["us"] for row in rows.values()), flush=True)
        # At a stroke, so that a run that is cut short leaves a whole file.
        draft = args.results.with_suffix(".part")
        draft.write_text(json.dumps(results, indent=1) + "\n")
        draft.replace(args.results)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
