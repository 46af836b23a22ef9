"""Sharing one GPU between processes that time PyTorch.

Compiling takes a core and little else, and is most of the work. So a process has the GPU to itself
while it checks, tunes and times, and hands it on while it compiles.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.synchronize import Lock

import torch
import torch._inductor.config
from torch._dynamo.callback import CallbackArgs, CallbackTrigger, callback_handler

# The other triggers run kernels.
_COMPILING = (CallbackTrigger.DYNAMO, CallbackTrigger.LAZY_BACKWARD)

_gpu: Lock


def join(gpu: Lock) -> None:
    """Makes this process one of those that share `gpu`."""
    global _gpu
    _gpu = gpu
    torch._inductor.config.compile_threads = 1


def _hand_on() -> None:
    try:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
    finally:
        _gpu.release()


def _before(event: CallbackArgs) -> None:
    if event.callback_trigger in _COMPILING:
        _hand_on()


def _after(event: CallbackArgs) -> None:
    if event.callback_trigger in _COMPILING:
        _gpu.acquire()


@contextmanager
def turn() -> Iterator[None]:
    """Holds the GPU, except while compiling. `torch.compiler.reset` must not be called within."""
    callback_handler.register_start_callback(_before)
    callback_handler.register_end_callback(_after)
    _gpu.acquire()
    try:
        yield
    finally:
        callback_handler.clear()
        _hand_on()
