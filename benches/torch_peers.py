"""Time PyTorch on the cases in a result file, and add its figures to that file.

    python3 benches/torch_peers.py --precompile          # optional: fills the compile cache
    python3 benches/torch_peers.py docs/results/h100.json
"""

import argparse
import json
import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch_cases import Case, Contest, Op, contest_for

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
# The same limits as the Rust benchmark's, on the norm of the error over that of the result.
ALLOWED_ERROR = {"f32": 1e-3, "bf16": 5e-2}
BATCHES = 3
BATCH_MICROSECONDS = 10_000
HEAD_START_CYCLES = 20_000_000

Row = dict[str, Any]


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


def passes(op: Op, inputs: list[torch.Tensor]) -> dict[str, Callable[[], Any]]:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    output = op(*leaves)
    grad = torch.randn_like(output)
    return {
        "forward": lambda: op(*inputs),
        "backward": lambda: torch.autograd.grad(output, leaves, grad, retain_graph=True),
    }


def contestants(contest: Contest) -> list[tuple[str, str, Op]]:
    """Each version, as (column of the result file, name, function)."""
    torch.compiler.reset()
    # Lets one compiled backward graph run many times.
    torch._functorch.config.donated_buffer = False
    eager = [("torch_eager", name, op) for name, op in contest.versions.items()]
    compiled = [
        ("torch_compile", name, torch.compile(contest.versions[name], dynamic=False))
        for name in contest.compiled
    ]
    return eager + compiled


def time_case(case: Case, dtype: str, rows: dict[str, Row]) -> None:
    """Fill in `rows`, which holds this case's row for each pass."""
    contest = contest_for(case, DTYPES[dtype])
    if not contest.versions:
        return
    expected = next(iter(contest.versions.values()))(*(x.double() for x in contest.inputs))
    for column, name, op in contestants(contest):
        calls = passes(op, contest.inputs)
        error = float((calls["forward"]().double() - expected).norm() / expected.norm())
        if not error <= ALLOWED_ERROR[dtype]:
            rows["forward"].setdefault("wrong", []).append(f"{column} {name}")
            continue
        for pass_name, call in calls.items():
            row = rows[pass_name]
            microseconds, peak = measure(call)
            row.setdefault(f"{column}_versions", {})[name] = round(microseconds, 1)
            if microseconds < row["us"].get(column, float("inf")):
                row["us"][column], row["peak_bytes"][column] = round(microseconds, 1), peak


def compile_case(case: Case, dtype: str) -> None:
    contest = contest_for(case, DTYPES[dtype])
    for column, _, op in contestants(contest):
        if column == "torch_compile":
            for call in passes(op, contest.inputs).values():
                call()
    torch.cuda.empty_cache()


def precompile(cases: list[Case], workers: int) -> None:
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for job in [pool.submit(compile_case, case, dtype) for case in cases for dtype in DTYPES]:
            job.result()


def complete(path: Path, cases: list[Case]) -> None:
    results = json.loads(path.read_text())
    results["torch"] = torch.__version__
    for case in cases:
        for dtype in DTYPES:
            key = (case["op"], case["case"], dtype)
            rows = {r["pass"]: r for r in results["cases"] if (r["op"], r["case"], r["dtype"]) == key}
            if rows:
                time_case(case, dtype, rows)
                print(*key, rows["forward"]["us"], rows["backward"]["us"], flush=True)
                path.write_text(json.dumps(results, indent=1) + "\n")
                torch.cuda.empty_cache()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("results", nargs="?", type=Path, help="the file that the Rust benchmark wrote")
    task.add_argument("--precompile", type=int, nargs="?", const=8, metavar="WORKERS",
                      help="only compile, several cases at a time")
    args = parser.parse_args()
    cases = json.loads(Path(__file__).with_name("cases.json").read_text())
    if args.precompile:
        precompile(cases, args.precompile)
    else:
        complete(args.results, cases)


if __name__ == "__main__":
    main()
