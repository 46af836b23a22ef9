"""Making inputs and comparing results."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray

# The error allowed, as a share of each value plus the same share of the largest.
TOLERANCES = {"float16": 1e-3, "float32": 1e-5, "float64": 1e-12}

_generator = np.random.default_rng(0)


def reseed() -> None:
    """Starts the draws again, so that a new case in one suite leaves the others' data alone."""
    _generator.bit_generator.state = np.random.default_rng(0).bit_generator.state


def distinct(*shape: int) -> Array:
    """Values in -2..2 that never tie, so that every maximum has one right gradient."""
    count = int(np.prod(shape))
    steps = _generator.permutation(count) + _generator.uniform(0.25, 0.75, count)
    return (4 * steps / count - 2).astype(np.float32).reshape(shape)


def tying(*shape: int) -> Array:
    """Few values, so that most maxima tie."""
    return _generator.integers(-1, 2, shape).astype(np.float32)


def floats(values: object) -> Array:
    return np.array(values, np.float32)


def expect(actual: Array, expected: object, name: str = "", tolerance: float | None = None) -> None:
    """Shapes, integers, infinities and NaNs must match exactly."""
    wanted = np.asarray(expected, np.float64)
    if actual.shape != wanted.shape:
        raise AssertionError(f"{name} has shape {actual.shape}, not {wanted.shape}")
    if tolerance is None:
        tolerance = TOLERANCES.get(actual.dtype.name, 0.0)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(actual, wanted, tolerance, tolerance * largest, err_msg=name)


def expect_all(
    ours: Mapping[str, Array], theirs: Mapping[str, object], tolerance: float | None = None
) -> None:
    """Compares every result; one that only one side has is a mismatch."""
    if ours.keys() != theirs.keys():
        raise AssertionError(f"the results are {sorted(ours)}, not {sorted(theirs)}")
    for name, expected in theirs.items():
        expect(ours[name], expected, name, tolerance)
