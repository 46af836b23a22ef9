"""The tally of one library's cases."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from program import MissingType, Refused

PAGE = Path(__file__).resolve().parents[3] / "docs" / "conformance.md"


class Inexpressible(Exception):
    """Kindling's API has no way to ask for the case."""


class Checks:
    def __init__(self, library: str) -> None:
        self._library = library
        self._agreed = 0
        self._failed = 0
        self._left_out = 0
        self._differences: set[str] = set()

    @contextmanager
    def case(self, name: str) -> Iterator[None]:
        """A case in which both sides should agree. A failure does not stop the others."""
        try:
            yield
        except (Inexpressible, MissingType) as error:
            self.leave_out(name, str(error))
        except (AssertionError, Refused) as error:
            self._fail(name, error)
        else:
            self._agreed += 1

    @contextmanager
    def difference(self, name: str) -> Iterator[None]:
        """A deliberate difference. Its body pins what each side does."""
        self._differences.add(name)
        try:
            yield
        except (AssertionError, Refused) as error:
            self._fail(f"the difference {name}", error)

    def leave_out(self, name: str, reason: str) -> None:
        self._left_out += 1
        print(f"{self._library}: CANNOT EXPRESS {name}: {reason}", flush=True)

    def conclude(self) -> bool:
        """Prints the tally, and says whether all is well."""
        listed = set(re.findall(rf"^\| `{self._library}/([\w-]+)`", PAGE.read_text(), re.MULTILINE))
        if stray := listed ^ self._differences:
            self._fail(PAGE.name, f"listed but not pinned, or the reverse: {sorted(stray)}")
        if not self._agreed:
            self._fail("the suite", "no case agreed")
        print(
            f"{self._library}: {self._agreed} agree, {len(self._differences)} deliberate "
            f"differences, {self._left_out} cannot be expressed, {self._failed} failed",
            flush=True,
        )
        return not self._failed

    def _fail(self, name: str, reason: object) -> None:
        self._failed += 1
        detail = textwrap.indent(str(reason).strip(), "    ")
        print(f"{self._library}: FAILED {name}\n{detail}", flush=True)


@contextmanager
def raises(kind: type[Exception], part: str) -> Iterator[None]:
    """The body must raise `kind`, with `part` in its message."""
    try:
        yield
    except kind as error:
        if part not in str(error):
            raise AssertionError(f"{str(error)!r} lacks {part!r}") from error
    else:
        raise AssertionError(f"no {kind.__name__} was raised")
