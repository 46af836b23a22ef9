"""The client of the example `conformance`, which runs Kindling's ops."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from arrays import Array


class Refused(Exception):
    """The program returned an error, or the op panicked."""


class MissingType(Exception):
    """The device lacks an input's type."""


class Program:
    """One process, which answers each line of JSON with another."""

    def __init__(self, command: list[str]) -> None:
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        greeting = self._read()
        self.runtime: str = greeting["runtime"]
        self.accelerated: bool = greeting["accelerated"]
        # The folder of the example programs, which are built beside this one.
        self.examples = Path(greeting["examples"])
        # The catalogue's cases for the PyTorch twins.
        self.cases: list[dict[str, Any]] = greeting["cases"]
        self._types: list[str] = greeting["types"]

    def close(self) -> None:
        self._process.communicate()

    def run(
        self,
        op: str,
        inputs: Mapping[str, Array],
        /,
        *incoming: Array,
        **settings: object,
    ) -> dict[str, Array]:
        """Gives each output and, with `incoming` gradients, `d_NAME` for each input.

        The `inputs` are in the op's order. For an op of the catalogue, the `settings` are the fields
        of its type there, and `shape` is the first input's unless it is given.
        """
        shapes = [array.shape for array in inputs.values()]
        request = {
            "op": op,
            "settings": {"shape": shapes[0] if shapes else None} | settings,
            "inputs": [(name, self._encode(array)) for name, array in inputs.items()],
            "incoming": [self._encode(grad) for grad in incoming],
        }
        assert self._process.stdin
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = self._read()
        if "error" in reply:
            raise Refused(reply["error"])
        if self.accelerated and not reply["done"]["launched"]:
            raise AssertionError(f"{op} ran none of Kindling's kernels")
        return {name: _decode(array) for name, array in reply["done"]["arrays"].items()}

    def _read(self) -> dict[str, Any]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            raise SystemExit(f"the program ended early, with status {self._process.wait()}")
        return json.loads(line)

    def _encode(self, array: Array) -> dict[str, object]:
        if array.dtype.name not in self._types:
            raise MissingType(f"{self.runtime} has no {array.dtype.name} here")
        bits = array.astype(np.float64).ravel().view(np.uint64)
        return {"dtype": array.dtype.name, "shape": array.shape, "bits": bits.tolist()}


def _decode(array: dict[str, Any]) -> Array:
    values = np.array(array["bits"], np.uint64).view(np.float64)
    return values.astype(array["dtype"]).reshape(array["shape"])
