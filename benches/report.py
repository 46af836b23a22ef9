"""Write the docs' tables and charts from the benchmarks' result file, or compare two such files."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from reporting.flex_tables import flex_tables
from reporting.loss_chart import loss_chart
from reporting.model_chart import model_chart
from reporting.model_results import ModelResults
from reporting.model_tables import model_tables
from reporting.op_charts import scan_length_chart, shares_chart
from reporting.op_tables import tables
from reporting.profile_tables import profile_tables
from reporting.regressions import compare, kindling_times
from reporting.results import Results
from reporting.wording import runtime_of

RESULTS_FOLDER = Path(__file__).resolve().parent.parent / "docs" / "results"

T = TypeVar("T")


def op_files(fields: dict[str, Any]) -> dict[str, str]:
    if "profiles" in fields:
        return {"profiles.md": profile_tables(fields)}
    if "cases" not in fields:
        return {}
    if fields.get("compiler") == "Flex":
        return {"tables-flex.md": flex_tables(fields)}
    results = Results.parse(fields)
    if runtime_of(fields) == "wgpu":
        return {"tables-wgpu.md": tables(results)}
    # A partial run would otherwise leave an earlier run's chart beside its own tables.
    if not (results.by_length and any(r.share_target for r in results.select("f32", "forward"))):
        raise ValueError("it lacks the rows of a chart; run the op benchmark on every case")
    return {
        "tables.md": tables(results),
        "scan-length.svg": scan_length_chart(results),
        "shares.svg": shares_chart(results),
    }


def model_files(fields: dict[str, Any]) -> dict[str, str]:
    results = ModelResults.parse(fields)
    files = {"models.md": model_tables(results)} if results.steps or results.calls else {}
    headlines = [case.headline for case in results.cases]
    if timed := [step for step in headlines if step.us]:
        files |= {"losses.svg": loss_chart(timed), "models.svg": model_chart(timed)}
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "results",
        nargs="?",
        type=Path,
        default=RESULTS_FOLDER / "h100.json",
        help="the result file (default: docs/results/h100.json)",
    )
    parser.add_argument(
        "--out", type=Path, default=RESULTS_FOLDER, help="where to write (default: docs/results)"
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="OLD",
        help="write nothing; list Kindling's rows that are more than 3%% slower than in OLD, "
        "and exit with 1 if there are any",
    )
    args = parser.parse_args()

    def read(path: Path, use: Callable[[dict[str, Any]], T]) -> T:
        try:
            return use(json.loads(path.read_bytes()))
        except KeyError as field:
            parser.error(f"{path} is not a result file: it lacks {field}")
        except (AttributeError, OSError, TypeError, ValueError) as cause:
            parser.error(f"cannot use {path}: {cause}")

    if args.against:
        old = read(args.against, kindling_times)
        text, any_slower = read(args.results, lambda fields: compare(old, kindling_times(fields)))
        print(text)
        sys.exit(any_slower)

    files = read(args.results, lambda fields: op_files(fields) | model_files(fields))
    if not files:
        parser.error(f"{args.results} holds no results")

    args.out.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (args.out / name).write_text(text, encoding="utf-8")
        print(f"wrote {args.out / name}")


if __name__ == "__main__":
    main()
