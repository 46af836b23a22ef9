"""Finding the Rust benchmark of ops."""

import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def bench_program(command: str | None) -> list[str]:
    """The words that start it in `ROOT`: those given, the GPU archive's, or else the checkout's."""
    if command:
        return shlex.split(command)
    if (ROOT / "run").exists():
        return [str(ROOT / "run"), "bench"]
    return ["cargo", "bench", "--quiet", "--bench=ops", "--"]
