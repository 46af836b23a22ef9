"""Compares Kindling's values and gradients with other libraries'. See docs/conformance.md."""

import argparse
import importlib
import sys
from contextlib import closing
from pathlib import Path

from arrays import reseed
from checks import Checks
from program import Program

# The PyTorch suites import the package `twins` from here.
sys.path.append(str(Path(__file__).resolve().parents[2] / "kindling-catalogue"))

# Imported only when asked for, since no one environment need have all the libraries.
SUITES = {
    "thinc": ["against_thinc"],
    "onnx": ["against_onnx"],
    "opencv": ["against_opencv"],
    "pyg": ["against_pyg"],
    "pytorch": ["against_torch_ops", "against_torch_edges", "against_torch_layers"],
    "transformers": ["against_transformers", "against_mamba"],
    "pretrained": ["against_pretrained"],
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", help=f"some of {','.join(SUITES)}")
    parser.add_argument(
        "program", nargs="+", help="the command that starts the example `conformance`"
    )
    arguments = parser.parse_args()
    libraries = arguments.libraries.split(",")
    if unknown := set(libraries) - set(SUITES):
        parser.error(f"unknown libraries: {', '.join(sorted(unknown))}")

    passed = True
    with closing(Program(arguments.program)) as kindling:
        if not kindling.accelerated:
            print("NO KERNEL IS COMPARED: on this device host code stands in for them")
        for library in libraries:
            checks = Checks(library)
            for suite in SUITES[library]:
                reseed()
                importlib.import_module(suite).run(checks, kindling)
            passed &= checks.conclude()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
