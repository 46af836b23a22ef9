"""The table of what Nsight Compute counted in the rows that miss a target."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .markdown import GENERATED, LEFT, Column, show_megabytes, show_time, table
from .wording import provenance

# A kernel with less of its row's time on the device than this gets no line.
SLIGHT = 0.05
# CubeCL ends a kernel's name with each generic's letter and value, and a hash.
VARIANT = re.compile(r"_[a-z]_(b?f|[iu])\d+_.*|_[0-9a-f]{8}$")

KEY = f"""\
Times are in microseconds. A kernel has a line if it takes at least {SLIGHT:.0%} of its row's \
time on the device. Nsight runs each kernel alone, so its time can differ a little from the row's.

| Term | Meaning |
|---|---|
| call | This is Kindling's time in that run of the op benchmark, with the host's cost. |
| device | This is the time of all the call's kernels. Where it is far less, the host is the limit. |
| fewest MB, MB | These are the fewest bytes that the pass can move, and those that the kernel moved. |
| memory, L2, L1 | Each is how busy the device's memory or that cache was, in percent of its peak. |
| issue | This is the percentage of cycles in which an instruction was issued. |
| special, tensor | Each is how busy those units were. The special ones take exponentials and convert types. |
| warps | This is the percentage of the most warps that were resident. Few warps hide few waits. |
| registers | These are each thread's. With more of them, fewer warps are resident. |"""


@dataclass(frozen=True)
class Kernel:
    """All the launches of one kernel in one row."""

    name: str
    launches: list[dict[str, Any]]
    row: dict[str, Any]
    is_longest: bool

    def total(self, counter: str) -> float:
        return float(sum(launch[counter] for launch in self.launches))

    def mean(self, counter: str) -> float:
        return float(sum(it[counter] * it["ns"] for it in self.launches)) / self.total("ns")


def device_ns(launches: list[dict[str, Any]]) -> float:
    return float(sum(launch["ns"] for launch in launches))


def kernels_of(row: dict[str, Any]) -> Iterator[Kernel]:
    by_name: dict[str, list[dict[str, Any]]] = {}
    for launch in row["kernels"]:
        by_name.setdefault(launch["name"], []).append(launch)
    ranked = sorted(by_name.items(), key=lambda named: device_ns(named[1]), reverse=True)
    for rank, (name, launches) in enumerate(ranked):
        if device_ns(launches) >= SLIGHT * device_ns(row["kernels"]):
            yield Kernel(name, launches, row, rank == 0)


def of_row(cell: Callable[[dict[str, Any]], str]) -> Callable[[Kernel], str]:
    """A cell that only the row's first line fills."""
    return lambda kernel: cell(kernel.row) if kernel.is_longest else ""


def mean_of(heading: str) -> Column[Kernel]:
    return Column(heading, lambda kernel: f"{kernel.mean(heading.lower()):.0f}")


def show_kernel(kernel: Kernel) -> str:
    name, count = VARIANT.sub("", kernel.name), len(kernel.launches)
    return f"`{name}`{f', {count} launches' if count > 1 else ''}"


COLUMNS = [
    Column("op", of_row(lambda row: f"`{row['op']}`"), LEFT),
    Column("case", of_row(lambda row: row["case"]), LEFT),
    Column("pass", of_row(lambda row: f"{row['dtype']} {row['pass']}"), LEFT),
    Column("call", of_row(lambda row: show_time(row["us"]))),
    Column("device", of_row(lambda row: show_time(device_ns(row["kernels"]) / 1e3))),
    Column("fewest MB", of_row(lambda row: show_megabytes(row["bytes"]))),
    Column[Kernel]("kernel", show_kernel, LEFT),
    Column[Kernel]("time", lambda kernel: show_time(kernel.total("ns") / 1e3)),
    Column[Kernel]("MB", lambda kernel: show_megabytes(int(kernel.total("bytes")))),
    *map(mean_of, ("memory", "L2", "L1", "issue", "special", "tensor", "warps", "registers")),
]


def profile_tables(fields: dict[str, Any]) -> str:
    kernels = [kernel for row in fields["profiles"] for kernel in kernels_of(row)]
    blocks = [
        "# Profiles of the rows that miss a target",
        GENERATED,
        (
            f"{provenance(fields)} They are Nsight Compute's counts for each row that missed "
            "[a target](tables.md#targets) when it was timed at that commit. "
            "[Op benchmarks](../benchmarks/ops.md#what-falls-short-and-why) says what they show."
        ),
        KEY,
        table(kernels, COLUMNS),
    ]
    return "\n\n".join(blocks) + "\n"
