"""Finding the Rust benchmark of ops, and naming its cases."""

import shlex
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def bench_program(command: str | None) -> list[str]:
    """The words that start it in `ROOT`: those given, the GPU archive's, or else the checkout's."""
    if command:
        return shlex.split(command)
    if (ROOT / "run").exists():
        return [str(ROOT / "run"), "bench"]
    return ["cargo", "bench", "--quiet", "--bench=ops", "--"]


def label_of(fields: dict[str, Any]) -> str:
    """The label of a case or of one of its rows, which the benchmark's filters match."""
    return "/".join(fields[key] for key in ("op", "case", "dtype"))
