"""Train and time one PyTorch version of one case of the model benchmark.

`benches/models/coordinator.rs` writes the case's folder, starts this script and reads its record.
"""

import argparse
import gc
import json
import math
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch_llama
import torch_min_gru
import torch_tagger
from safetensors.torch import load_file  # type: ignore[import-not-found]
from torch_trainers import GraphedTrainer, Recipe, Trainer

MODELS = {"tagger": torch_tagger, "min_gru": torch_min_gru, "llama": torch_llama}
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


class Connection:
    """The worker's connection to the coordinator, as in `benches/models/connection.rs`."""

    def __init__(self, path: Path, run: dict[str, Any]) -> None:
        self.path, self.run = path, run
        self.go_ahead = threading.Semaphore(0)
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self) -> None:
        """Takes each byte of standard input as leave to go on, and its end as the run's end."""
        # Reading through `sys.stdin` would hold a lock that a forked child needs.
        while os.read(sys.stdin.fileno(), 1):
            self.go_ahead.release()
        os._exit(1)

    def wait_in(self, stage: str) -> None:
        draft = self.path.with_suffix(".part")
        draft.write_text(
            json.dumps({"stage": stage, "torch": torch.__version__, "runs": [self.run]})
        )
        draft.replace(self.path)
        self.go_ahead.acquire()


def loss_curve(trainer: Trainer, recipe: Recipe) -> list[float]:
    losses = torch.stack([trainer.step().clone() for _ in range(recipe["curve_steps"])]).tolist()
    if not all(map(math.isfinite, losses)):
        raise FloatingPointError("the loss is not finite")
    return [round(loss, 6) for loss in losses]


def rounds(trainer: Trainer, recipe: Recipe, millis: int) -> list[float]:
    """As in `benches/models/worker.rs`: the rounds start at the batch after the loss curve's."""
    least = recipe["least_steps"]
    trainer.next_batch = recipe["curve_steps"] - 2 * least
    trainer.step_microseconds(least)
    steps = max(least, int(millis * 1e3 / trainer.step_microseconds(least)))
    return [trainer.step_microseconds(steps) for _ in range(recipe["rounds"])]


@contextmanager
def peak_memory(device: str, run: dict[str, Any]) -> Iterator[None]:
    """Records the most that the block adds to the bytes in use."""
    if torch.device(device).type != "cuda":
        yield
        return
    gc.collect()
    # The other workers need the memory that the loss curve has left cached.
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    yield
    run["peak_bytes"] = torch.cuda.max_memory_allocated(device) - before


def measure(args: argparse.Namespace, connection: Connection) -> None:
    started = time.perf_counter()
    case = json.loads((args.folder / "case.json").read_text())
    model, recipe = MODELS[case["model"]], case["recipe"]
    if torch.device(args.device).type == "cuda":
        # Burn's f32 matmuls use TF32 wherever its tuner finds that faster.
        torch.set_float32_matmul_precision("high")
    weights, saved = (
        load_file(args.folder / f"{name}.safetensors", device=args.device)
        for name in ("weights", "batches")
    )
    weights = model.as_torch_stores(weights)
    dtype, graphed = DTYPES[case["dtype"]], args.contestant == "torch_graphs"
    batches = model.batches(saved, case["batches"], args.version, dtype, one_shape=graphed)
    del saved
    loss = model.loss_function(args.version, args.contestant != "torch_eager", recipe)

    def start(dropout: float) -> Trainer:
        kind = GraphedTrainer if graphed else Trainer
        return kind(loss, weights, batches, recipe, dropout, dtype)

    connection.run["losses"] = loss_curve(start(0.0), recipe)
    with peak_memory(args.device, connection.run):
        trainer = start(recipe["dropout"])
        trainer.step_microseconds(recipe["curve_steps"])
    label = f"{case['model']}/{args.folder.name}: {args.contestant} ({args.version})"
    print(f"{label} is warm after {time.perf_counter() - started:.0f}s", file=sys.stderr)

    connection.wait_in("ready")
    with torch.compiler.set_stance("fail_on_recompile"):
        connection.run["rounds_us"] = rounds(trainer, recipe, case["millis"])
    connection.wait_in("timed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the case's weights, batches and recipe")
    parser.add_argument("contestant", choices=("torch_eager", "torch_compile", "torch_graphs"))
    parser.add_argument("version", help="one of those in the model's file")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--record", type=Path, required=True, help="where to write the figures")
    args = parser.parse_args()
    # Many of these processes compile at once, and each would start a helper for every core.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
    connection = Connection(args.record, {"version": args.version})
    try:
        measure(args, connection)
    except Exception as failure:  # noqa: BLE001 (the compiler fails in many ways, all to be recorded)
        connection.run["error"] = f"{type(failure).__name__}: {failure}".splitlines()[0]
        traceback.print_exc()
    connection.wait_in("done")


if __name__ == "__main__":
    main()
