"""A training step in PyTorch, op by op or as one CUDA graph, the same for every model."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

Recipe = dict[str, Any]
Tensors = dict[str, torch.Tensor]
# From the weights, a batch and the dropout. A batch is a tuple of tensors.
Loss = Callable[[Tensors, Any, float], torch.Tensor]

# The steps that run before a graph is recorded, as PyTorch's manual advises.
STEPS_BEFORE_RECORDING = 3


class Trainer:
    """Trains f32 weights, under autocast unless `dtype` is f32."""

    capturable = False

    def __init__(
        self,
        loss: Loss,
        weights: Tensors,
        batches: Sequence[Any],
        recipe: Recipe,
        dropout: float,
        dtype: torch.dtype,
    ) -> None:
        self.loss, self.batches, self.dropout, self.dtype = loss, batches, dropout, dtype
        self.weights = {name: value.clone().requires_grad_() for name, value in weights.items()}
        self.device = next(iter(weights.values())).device
        self.next_batch = 0
        self.optimizer = torch.optim.AdamW(
            self.weights.values(),
            lr=recipe["learning_rate"],
            eps=recipe["epsilon"],
            weight_decay=recipe["weight_decay"],
            fused=True,
            capturable=self.capturable and self.device.type == "cuda",
        )

    def step(self) -> torch.Tensor:
        """Learns from the next batch. A later step may write over the loss that this returns."""
        batch = self.batches[self.next_batch % len(self.batches)]
        self.next_batch += 1
        return self.learn(batch)

    def learn(self, batch: Any) -> torch.Tensor:
        is_mixed = self.dtype != torch.float32
        # Each weight is cast once anyway, and a graph cannot hold autocast's cache.
        with torch.autocast(self.device.type, torch.bfloat16, is_mixed, cache_enabled=False):
            loss = self.loss(self.weights, batch, self.dropout)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    def step_microseconds(self, steps: int) -> float:
        """The wall time of a step, among `steps` that run back to back."""
        self.sync()
        started = time.perf_counter()
        for _ in range(steps):
            self.step()
        self.sync()
        return (time.perf_counter() - started) * 1e6 / steps

    def sync(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


class GraphedTrainer(Trainer):
    """Copies each batch into the same tensors, and replays the whole step on them.

    The batches must have one shape. Only CUDA has graphs, so elsewhere it runs the step again.
    """

    capturable = True
    inputs: Any = None
    recording: tuple[torch.cuda.CUDAGraph, torch.Tensor] | None = None
    side: torch.cuda.Stream | None = None
    plain_steps = 0

    def learn(self, batch: Any) -> torch.Tensor:
        if self.inputs is None:
            # Rebuilds a named tuple or a plain one.
            self.inputs = getattr(batch, "_make", tuple)(tensor.clone() for tensor in batch)
        torch._foreach_copy_(list(self.inputs), list(batch))
        if self.device.type != "cuda":
            return super().learn(self.inputs)
        if self.plain_steps < STEPS_BEFORE_RECORDING:
            self.plain_steps += 1
            return self.learn_on_a_side_stream()
        if self.recording is None:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self.recording = graph, super().learn(self.inputs)
        graph, loss = self.recording
        graph.replay()
        return loss

    def learn_on_a_side_stream(self) -> torch.Tensor:
        """Autograd remembers a step's stream, and a graph cannot wait for the default one."""
        # Each stream would cache memory of its own.
        side = self.side = self.side or torch.cuda.Stream(self.device)
        side.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(side):
            loss = super().learn(self.inputs)
        torch.cuda.current_stream(self.device).wait_stream(side)
        return loss
