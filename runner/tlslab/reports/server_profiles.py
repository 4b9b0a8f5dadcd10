"""Server profiles in reports: the catalog, how handshakes ended, and the grid of who breaks against which."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from tlslab.analysis.profile_notes import PASSED, unexercised
from tlslab.analysis.traffic import failed_handshakes
from tlslab.reports import format, grid
from tlslab.results.model import NOT_RUN, CellResult, Verdict, own_frame
from tlslab.spec.servers import GROUPS, PROFILES

_MOST_PACKAGES = 4
_LONGEST_ERROR = 160
_LONGEST_LINE = 200


def listing() -> str:
    lines = []
    indent = max(map(len, PROFILES)) + 4
    for group, profiles in GROUPS.items():
        lines.append(f"{group.capitalize()}:")
        for profile in profiles:
            texts = [f"The server {profile.does}.", f"Users see: {profile.error}"]
            texts += [f"The client is given {variable}." for variable in profile.variables]
            first, *rest = [line for text in texts for line in grid.wrapped(text, indent, 2)]
            lines += [f"  {profile.name}".ljust(indent) + first.lstrip(), *rest]
        lines.append("")
    return "\n".join([*lines, "Choose one with --server PROFILE, or run against each with --server all."])


def handshakes(cell: CellResult) -> str | None:
    """Return how the handshakes ended, unless all were completed."""
    if not failed_handshakes(cell.server):
        return None
    return "; ".join(f"{how} ({count})" for how, count in cell.server.handshake_ends.items())


@dataclass(frozen=True)
class Grid:
    """Profiles down, and environments across."""

    title: str
    headings: dict[str, list[str]]
    """What sets the columns apart, such as Python, with a value for each column."""
    rows: dict[str, list[CellResult | None]]

    @property
    def caption(self) -> str:
        return f"{self.title}, against {len(self.rows)} server profiles"

    @property
    def marks(self) -> list[list[str]]:
        """The headings and then the verdicts, as rows of text. A ! marks a verdict that was not expected."""
        rows = [[name, *values] for name, values in self.headings.items()]
        for name, row in self.rows.items():
            marks = (f"{mark(cell)}!" if cell and cell.as_expected is False else mark(cell) for cell in row)
            rows.append([name, *marks])
        return rows

    @property
    def cells(self) -> list[CellResult]:
        return [cell for row in self.rows.values() for cell in row if cell]

    @property
    def surprises(self) -> list[CellResult]:
        """The cells that did not run, or not as expected."""
        return [cell for cell in self.cells if cell.verdict in NOT_RUN or cell.as_expected is False]

    @property
    def reasons(self) -> dict[str, list[str]]:
        """For each profile, the different things that went wrong, and what went untested."""
        found = {name: _reasons([cell for cell in row if cell]) for name, row in self.rows.items()}
        return {name: reasons for name, reasons in found.items() if reasons}

    @property
    def shared_failure(self) -> str | None:
        """A sentence on the failure that every cell has, which is then no profile's doing."""
        first, *others = map(_reason, self.cells)
        if first and len(self.rows) == len(PROFILES) and all(other == first for other in others):
            return f"It is the same against every profile, so none is the cause: {first}"
        return None


def grids(cells: Sequence[CellResult]) -> list[Grid]:
    """Return a grid for each stage or script that ran against several profiles."""
    subjects: dict[str, list[CellResult]] = {}
    for cell in cells:
        if cell.role == "subject" and cell.settings.server and cell.timeline is None and not cell.search:
            subjects.setdefault(cell.stage or cell.id.partition("/")[0], []).append(cell)
    return [
        _grid(title, group)
        for title, group in subjects.items()
        if len({cell.settings.server for cell in group}) > 1
    ]


def outside(cells: Sequence[CellResult], found: Sequence[Grid]) -> list[CellResult]:
    inside = {id(cell) for each in found for cell in each.cells}
    return [cell for cell in cells if id(cell) not in inside]


def _grid(title: str, cells: Sequence[CellResult]) -> Grid:
    columns: dict[Hashable, dict[str, CellResult]] = {}
    for cell in cells:
        name = cell.settings.server or ""
        key: Hashable = (cell.id.removesuffix(f"/{name}"), cell.backend, *cell.packages.items(), cell.lock)
        while name in columns.setdefault(key, {}):  # another run of the same cell
            key = (key,)
        columns[key][name] = cell
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = {name: [column.get(name) for column in columns.values()] for name in names}
    firsts = [max(column.values(), key=lambda cell: bool(cell.openssl)) for column in columns.values()]
    return Grid(title, _headings(firsts), rows)


def _headings(cells: Sequence[CellResult]) -> dict[str, list[str]]:
    headings = {"Python": list(map(format.python, cells)), "OpenSSL": list(map(format.openssl, cells))}
    names = {name for cell in cells for name in cell.highlight} or format.differing_packages(cells)
    installed = list(map(format.versions_in, cells))
    for name in sorted(names)[:_MOST_PACKAGES]:
        headings[name] = [versions.get(canonicalize_name(name), format.NONE) for versions in installed]
    if len(set(zip(*headings.values(), strict=True))) < len(cells):
        headings["variant"] = [cell.variant or format.NONE for cell in cells]
    return {name: values for name, values in headings.items() if set(values) != {format.NONE}}


def _statuses(cell: CellResult) -> list[str]:
    return sorted({error.partition(" ")[0] for error in cell.server.errors if error[:3].isdecimal()})


def mark(cell: CellResult | None) -> str:
    """Return the verdict, or the error statuses that a script got without failing."""
    if not cell:
        return format.NONE
    return (cell.verdict in PASSED and ",".join(_statuses(cell))) or cell.verdict


def short_error(text: str) -> str:
    """Return the innermost error, without the layers that HTTP clients wrap around it."""
    line = re.sub(r" ?\(_ssl\.c:\d+\)", "", format.short_paths(text).strip().partition("\n")[0])
    if inner := re.search(r"\[SSL(: \w+)?\] .*", line):
        line = inner[0].rstrip("\"',)]")
    elif cause := re.search(r"\(Caused by (.*)\)$", line):
        line = cause[1]
    return line if len(line) <= _LONGEST_ERROR else f"{line[:_LONGEST_ERROR]}..."


def _reason(cell: CellResult) -> str | None:
    if cell.verdict == Verdict.HANG and (stack := next(filter(None, cell.hang_stacks), None)):
        own = own_frame(stack)
        return f"hangs at {format.frame(stack[-1])}" + (f", called from {own}" if own else "")
    if cell.error:
        return short_error(cell.error)
    if cell.verdict in PASSED and _statuses(cell):
        return f"answered with {', '.join(_statuses(cell))}, and the script went on"
    return None


def _reasons(cells: Sequence[CellResult]) -> list[str]:
    ran = [cell for cell in cells if cell.verdict not in NOT_RUN]
    ends = dict.fromkeys(how for cell in ran for how in failed_handshakes(cell.server))
    seen = [f"handshakes: {'; '.join(ends)}"] if ends else []
    untested = dict.fromkeys(filter(None, map(unexercised, ran)))
    return [*dict.fromkeys(filter(None, map(_reason, ran))), *seen, *untested]


def lines(found: Grid, width: int | None) -> list[list[str]]:
    """Return the grid's paragraphs. Columns that do not fit go in a further table."""
    parts = [grid.wrapped(f"{found.caption}:"), *grid.folded(found.marks, width)]
    if any(cell.as_expected is False for cell in found.cells):
        parts.append(["A verdict with a ! is not the one that was expected."])
    if failure := found.shared_failure:
        return [*parts, grid.wrapped(failure)]
    reasons = []
    for name, texts in found.reasons.items():
        reasons += grid.wrapped(name)
        reasons += [line for text in texts for line in grid.wrapped(text, 2, 2, width or _LONGEST_LINE)]
    hint = "`--server PROFILE` on repro, doctor or explain diagnoses one, and searches for its fix."
    return [*parts, reasons, grid.wrapped(hint)] if reasons else parts
