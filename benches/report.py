"""Write the docs' tables and charts from the benchmarks' result file."""

import argparse
import json
from pathlib import Path
from typing import Any

from reporting.loss_chart import loss_chart
from reporting.model_results import ModelResults
from reporting.model_tables import model_tables
from reporting.op_charts import scan_length_chart, shares_chart
from reporting.op_tables import tables
from reporting.results import Results

RESULTS_FOLDER = Path(__file__).resolve().parent.parent / "docs" / "results"


def op_files(fields: dict[str, Any]) -> dict[str, str]:
    if "cases" not in fields:
        return {}
    results = Results.parse(fields)
    # A partial run would otherwise leave an earlier run's chart beside its own tables.
    if not (results.by_length and results.select("f32", "forward")):
        raise ValueError("it lacks the rows of a chart; run the op benchmark on every case")
    return {
        "tables.md": tables(results),
        "scan-length.svg": scan_length_chart(results),
        "shares.svg": shares_chart(results),
    }


def model_files(fields: dict[str, Any]) -> dict[str, str]:
    results = ModelResults.parse(fields)
    files = {"models.md": model_tables(results)} if results.steps or results.calls else {}
    return files | ({"losses.svg": loss_chart(results.steps)} if results.steps else {})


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
    args = parser.parse_args()
    try:
        fields = json.loads(args.results.read_text(encoding="utf-8"))
        files = op_files(fields) | model_files(fields)
    except KeyError as field:
        parser.error(f"{args.results} is not a result file: it lacks {field}")
    except (OSError, TypeError, ValueError) as cause:
        parser.error(f"cannot use {args.results}: {cause}")
    if not files:
        parser.error(f"{args.results} holds no results")

    args.out.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (args.out / name).write_text(text, encoding="utf-8")
        print(f"wrote {args.out / name}")


if __name__ == "__main__":
    main()
