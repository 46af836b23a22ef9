"""Profile the kernels behind each row that misses a target on CUDA, with Nsight Compute.

python3 benches/profile_misses.py h100.json --out h100-profiles.json
"""

import argparse
import csv
import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench_program import ROOT, bench_program, label_of
from reporting.results import Results, Row

# Each counter, by its key in the file. Those of no unit are percentages of the hardware's peak.
METRICS = {
    "ns": "gpu__time_duration.sum",
    "bytes": "dram__bytes.sum",
    "memory": "dram__throughput.avg.pct_of_peak_sustained_elapsed",
    "l2": "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "l1": "l1tex__throughput.avg.pct_of_peak_sustained_elapsed",
    "issue": "sm__issue_active.avg.pct_of_peak_sustained_elapsed",
    "special": "sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_elapsed",
    "tensor": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "warps": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "registers": "launch__registers_per_thread",
}
NCU = [
    "ncu",
    "--nvtx",
    # As when the call was timed.
    *("--clock-control", "none", "--cache-control", "none"),
    *("--csv", "--page", "raw", "--print-units", "base"),
    *("--metrics", ",".join(METRICS.values())),
]
RANGES = "Id:Domain:Start/Stop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg"

Launch = dict[str, str]


def range_of(row: Row) -> str:
    """The NVTX range in which the benchmark's `--profile` makes one call of this row."""
    return re.sub("[^A-Za-z0-9]", "_", f"{label_of(vars(row))}/{row.pass_name}/kindling")


def launches(program: list[str], rows: list[Row]) -> list[Launch]:
    """Nsight's record of each kernel that one call of each row launches."""
    ncu = NCU + [word for row in rows for word in ("--nvtx-include", range_of(row))]
    labels = dict.fromkeys(label_of(vars(row)) for row in rows)
    flags = ["--no-stock", "--profile", "--millis=1", *labels]
    with TemporaryDirectory() as folder:
        log = Path(folder, "ncu.csv")
        subprocess.run([*ncu, f"--log-file={log}", *program, *flags], cwd=ROOT, check=True)
        # Nsight's own messages are in the same file.
        lines = [line for line in log.read_text().splitlines() if not line.startswith("==")]
    return list(csv.DictReader(lines))


def kernels_of(row: Row, all_launches: Iterable[Launch]) -> Iterator[dict[str, Any]]:
    name = f":{range_of(row)}:"
    for launch in all_launches:
        if name in launch[RANGES]:
            counts = {key: float(launch[it].replace(",", "")) for key, it in METRICS.items()}
            yield {"name": launch["Kernel Name"], **counts}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("results", type=Path, help="the benchmark's file, with its peers' figures")
    parser.add_argument("--out", type=Path, required=True, help="the file to write")
    parser.add_argument("--bench", metavar="COMMAND", help="starts the Rust benchmark")
    args = parser.parse_args()

    fields = json.loads(args.results.read_bytes())
    results = Results.parse(fields)
    if results.runtime != "CUDA":
        parser.error(f"{args.results} is of {results.runtime}, and Nsight profiles only CUDA")
    missed = [row for row in results.rows if row.misses()]
    found = launches(bench_program(args.bench), missed) if missed else []
    profiles = []
    for row in missed:
        if not (kernels := list(kernels_of(row, found))):
            sys.exit(f"Nsight saw no kernel of {label_of(vars(row))}/{row.pass_name}")
        names = {"op": row.op, "case": row.case, "dtype": row.dtype, "pass": row.pass_name}
        figures = {"us": row.us["kindling"], "bytes": row.bytes_moved}
        profiles.append({**names, **figures, "kernels": kernels})
    machine = {key: fields[key] for key in ("gpu", "commit", "compiler")}
    args.out.write_text(json.dumps({**machine, "profiles": profiles}, indent=1) + "\n")


if __name__ == "__main__":
    main()
