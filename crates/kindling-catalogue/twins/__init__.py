"""Each op of the catalogue in PyTorch, for conformance and for the op benchmark.

An op's twin is a function in this package that has the op's name. It takes a `Case`, and gives a
`Twin`. The cases come from the catalogue, so nothing here lists them.
"""

import importlib
import pkgutil

from .twin import Case, Op, Operand, Twin, as_tuple

__all__ = ["Case", "Op", "Operand", "Twin", "as_tuple", "twin_of"]


def twin_of(case: Case) -> Twin:
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        if build := getattr(module, case.op, None):
            return build(case)
    raise LookupError(f"no module of {__name__} has a function `{case.op}`")
