"""Train and time one PyTorch version of one case of the model benchmark.

`benches/models/coordinator.rs` writes the case's folder, starts this script and reads its record.
"""

import argparse
import itertools
import json
import math
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch_min_gru
import torch_tagger
from safetensors.torch import load_file  # type: ignore[import-not-found]

MODELS = {"tagger": torch_tagger, "min_gru": torch_min_gru}

Recipe = dict[str, Any]
Tensors = dict[str, torch.Tensor]
# From the weights, a batch and the dropout.
Loss = Callable[[Tensors, Any, float], torch.Tensor]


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


class Trainer:
    def __init__(
        self, loss: Loss, weights: Tensors, batches: Sequence[Any], recipe: Recipe, dropout: float
    ) -> None:
        self.loss, self.dropout, self.recipe = loss, dropout, recipe
        self.weights = {name: value.clone().requires_grad_() for name, value in weights.items()}
        self.batches = itertools.cycle(batches)
        self.device = next(iter(weights.values())).device
        self.optimizer = torch.optim.AdamW(
            self.weights.values(),
            lr=recipe["learning_rate"],
            eps=recipe["epsilon"],
            weight_decay=recipe["weight_decay"],
            fused=True,
        )

    def step(self) -> torch.Tensor:
        loss = self.loss(self.weights, next(self.batches), self.dropout)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    def loss_curve(self) -> list[float]:
        losses = torch.stack([self.step() for _ in range(self.recipe["curve_steps"])]).tolist()
        if not all(map(math.isfinite, losses)):
            raise FloatingPointError("the loss is not finite")
        return [round(loss, 6) for loss in losses]

    def step_microseconds(self, passes: int) -> float:
        """The wall time of a step, among `passes` over the batches that run back to back."""
        steps = passes * self.recipe["batches"]
        self.sync()
        started = time.perf_counter()
        for _ in range(steps):
            self.step()
        self.sync()
        return (time.perf_counter() - started) * 1e6 / steps

    def rounds(self, millis: int) -> list[float]:
        self.step_microseconds(1)
        pass_microseconds = self.step_microseconds(1) * self.recipe["batches"]
        passes = max(self.recipe["passes"], int(millis * 1e3 / pass_microseconds))
        return [self.step_microseconds(passes) for _ in range(self.recipe["rounds"])]

    def sync(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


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
    batches = [model.batch(saved, index, args.version) for index in range(recipe["batches"])]
    loss = model.loss_function(args.version, args.contestant == "torch_compile", recipe)

    connection.run["losses"] = Trainer(loss, weights, batches, recipe, 0.0).loss_curve()
    trainer = Trainer(loss, weights, batches, recipe, recipe["dropout"])
    trainer.step_microseconds(recipe["passes"])
    label = f"{case['model']}/{args.folder.name}: {args.contestant} ({args.version})"
    print(f"{label} is warm after {time.perf_counter() - started:.0f}s", file=sys.stderr)

    connection.wait_in("ready")
    with torch.compiler.set_stance("fail_on_recompile"):
        connection.run["rounds_us"] = trainer.rounds(case["millis"])
    connection.wait_in("timed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the case's weights, batches and recipe")
    parser.add_argument("contestant", choices=("torch_eager", "torch_compile"))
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
