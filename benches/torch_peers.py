"""Time PyTorch on the cases in a result file, and add its figures to that file.

python3 benches/torch_peers.py h100.json --workers 14

It times only the cases that have no PyTorch figures yet, so a run that is cut short can resume.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import torch
import torch_turns
from bench_program import ROOT, bench_program, label_of
from torch_timing import Job, Options, Row, compile_case, time_case


def listed_cases(command: str | None, tiny: bool) -> list[dict[str, Any]]:
    """The catalogue's cases, from the Rust benchmark."""
    program = bench_program(command)
    flags = ["--list", "--tiny"] if tiny else ["--list"]
    listing = subprocess.run(program + flags, cwd=ROOT, stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in listing.stdout.splitlines()]


def pending(results: dict[str, Any], cases: list[dict[str, Any]]) -> list[Job]:
    """The cases that the Rust benchmark has timed and PyTorch has not."""
    rows: dict[str, dict[str, Row]] = {}
    for row in results["cases"]:
        rows.setdefault(label_of(row), {})[row["pass"]] = row
    jobs = [Job(case, rows[label]) for case in cases if (label := label_of(case)) in rows]
    return [job for job in jobs if "torch_eager" not in job.rows["forward"]["us"]]


def precompile(jobs: list[Job], options: Options, workers: int) -> None:
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        futures = [(job, pool.submit(compile_case, job, options)) for job in jobs if job.compiles]
        for job, future in futures:
            # The timed run compiles whatever is missing.
            if failure := future.exception():
                print(f"{job.label} was not compiled: {failure!r}", flush=True)


def time_in_turn(job: Job, options: Options) -> tuple[dict[str, Row], list[str]]:
    """In a worker. Gives the job's rows with PyTorch's figures, and what failed."""
    torch.compiler.reset()
    with torch_turns.turn():
        failures = time_case(job, options)
    return job.rows, failures


def time_all(jobs: list[Job], options: Options, workers: int) -> Iterator[list[str]]:
    """Fills in the rows of one job after another, and yields what failed in each."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, context, torch_turns.join, (context.Lock(),)) as pool:
        futures = {pool.submit(time_in_turn, job, options): job for job in jobs}
        for future in as_completed(futures):
            job = futures[future]
            # One case should not cost the rest.
            if failure := future.exception():
                yield [f"{job.label}: {failure!r}"]
                continue
            rows, failures = future.result()
            for name, row in rows.items():
                job.rows[name].update(row)
            print(job.label, *(row["us"] for row in rows.values()), flush=True)
            yield failures


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("results", type=Path, help="the file that the Rust benchmark wrote")
    add("filters", nargs="*", help='time only the cases whose "op/case/dtype" has one of these')
    add("--skip", action="append", default=[], metavar="TEXT", help="leave out the cases with this")
    add("--workers", type=int, default=1, help="compile in this many processes, and time in turns")
    add("--precompile", type=int, metavar="WORKERS", help="only compile, several cases at a time")
    add("--bench", metavar="COMMAND", help="starts the Rust benchmark, which lists the cases")
    add(
        "--backend",
        default="inductor",
        help="torch.compile's; aot_eager is quick for --tiny results",
    )
    return parser.parse_intermixed_args()


def main() -> int:
    args = arguments()
    results = json.loads(args.results.read_text())
    tiny = results.get("tiny", False)
    if not tiny and not torch.cuda.is_available():
        sys.exit(
            "PyTorch has no CUDA device. Without one, it runs only the results of `bench --tiny`"
        )
    options = Options("cuda" if torch.cuda.is_available() else "cpu", args.backend, tiny)
    jobs = [
        job
        for job in pending(results, listed_cases(args.bench, tiny))
        if any(part in job.label for part in args.filters or [""])
        and not any(part in job.label for part in args.skip)
    ]
    if args.precompile:
        precompile(jobs, options, args.precompile)
        return 0

    results["torch"] = torch.__version__
    has_failed = False
    for failures in time_all(jobs, options, args.workers):
        for message in failures:
            has_failed = True
            print(f"FAILED {message:.400}", file=sys.stderr)
        # At a stroke, so that a run that is cut short leaves a whole file.
        draft = args.results.with_suffix(".part")
        draft.write_text(json.dumps(results, indent=1) + "\n")
        draft.replace(args.results)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
