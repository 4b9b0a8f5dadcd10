"""The wording of a result's parts, which every report shares."""

import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from tlslab.analysis.patch_authors import up_to_the_caller
from tlslab.base.text import plural
from tlslab.results.model import BROKEN, HEALTHY, NOT_RUN, SLOW, CellResult, Frame, Ratio, Rebinding

NONE = "-"
MOST_PACKAGES = 6
_LONGEST_LINE = 200


def short_paths(text: str) -> str:
    """Name library files as stacks do. Their folder was a run's own, and is gone."""
    return re.sub(r"(?<![\w./])~?/[^\s'\"(]{0,300}/lib/python[\d.]+t?/(site-packages/)?", "", text)


def first_line(text: str) -> str:
    line = short_paths(text).strip().partition("\n")[0]
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."


def ending(path: str, most: int) -> str:
    """Return a path, or as much of its end as fits."""
    return path if len(path) <= most else f"...{path[3 - most :]}"


def full_stop(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def as_sentence(clause: str) -> str:
    return full_stop(clause[:1].upper() + clause[1:])


def listed(names: Sequence[str], most: int, separator: str = ", ") -> str:
    more = [f"and {len(names) - most} more"] if names[most:] else []
    return separator.join([*names[:most], *more])


def kind(verdict: str) -> str:
    """Return the class that gives a verdict its colour and sign on the page."""
    kinds = {"good": HEALTHY, "slow": SLOW, "bad": BROKEN}
    return next((name for name, verdicts in kinds.items() if verdict in verdicts), "none")


def label(cell: CellResult) -> str:
    return "/".join(filter(None, [cell.stage or cell.id.partition("/")[0], cell.variant]))


def python(cell: CellResult) -> str:
    """Return the version that the process reported, or else what was asked for."""
    asked = next((part[2:] for part in cell.id.split("/")[1:2] if part.startswith("py")), NONE)
    return cell.python or asked


def openssl(cell: CellResult) -> str:
    words = (cell.openssl or NONE).split()
    return words[1] if words[:1] == ["OpenSSL"] and words[1:] else " ".join(words[:2])


def seconds(value: float | None) -> str:
    if value is None:
        return NONE
    return f"{value:.1f} s" if value >= 0.995 else f"{value:.2f} s" if value >= 0.0995 else f"{value:.3f} s"


def peak(cell: CellResult) -> str:
    if cell.verdict in NOT_RUN:
        return NONE
    declared = cell.settings.count if cell.settings.overlap else None
    return f"{cell.server.peak_in_flight}/{declared}" if declared else str(cell.server.peak_in_flight)


def is_gate_peak(cell: CellResult) -> bool:
    """Check whether the peak was reached only in the run where the server held its answers back."""
    return cell.server.timed_peak is not None and cell.server.peak_in_flight > cell.server.timed_peak


def peak_note(cell: CellResult) -> str | None:
    return f"peak from the gate run, {cell.server.timed_peak} when timed" if is_gate_peak(cell) else None


def expected(cell: CellResult) -> str:
    return NONE if cell.expected is None else "yes" if cell.as_expected else f"NO: {cell.expected}"


def times(value: float) -> str:
    return f"{value:.0f}x" if value >= 20 else f"{value:.1f}x" if value >= 2 else f"{value:.2f}x"


def ratio(value: Ratio | None) -> str:
    if value is None:
        return NONE
    if value.low is None or value.high is None:
        return f"{times(value.value)} (one sample, so no interval)"
    interval = f"({times(value.low)[:-1]} to {times(value.high)[:-1]})"
    return f"{times(value.value)} {interval}" if value.is_clear else f"no clear difference {interval}"


def tally(cell: CellResult) -> str | None:
    """Say how often each verdict came."""
    verdicts = [sample.verdict for sample in cell.samples]
    if len(verdicts) < 2:
        return None
    counts = (f"{verdict} {verdicts.count(verdict)}" for verdict in dict.fromkeys(verdicts))
    return f"{plural(len(verdicts), 'run')}: {', '.join(counts)}"


def server_names(cell: CellResult) -> str:
    return ", ".join(entry.name or "none" for entry in cell.server.sni) or NONE


def versions_in(cell: CellResult) -> dict[str, str]:
    """Return the versions of a cell's packages, by their canonical names."""
    return {canonicalize_name(name): version for name, version in cell.packages.items()}


def differing_packages(cells: Sequence[CellResult]) -> set[str]:
    rows = list(map(versions_in, cells))
    return {name for row in rows for name in row if len({other.get(name) for other in rows}) > 1}


def packages(cell: CellResult, among: Sequence[CellResult]) -> str:
    """Name the packages that set this cell apart, of those that the experiment is about."""
    about: set[str] = {canonicalize_name(name) for other in among for name in other.highlight}
    differing = differing_packages([other for other in among if other.packages])
    shown = (differing & about if cell.highlight else differing) or about
    names = [
        f"{name}=={version}" for name, version in cell.packages.items() if canonicalize_name(name) in shown
    ]
    more = [f"{len(names) - MOST_PACKAGES} more"] if len(names) > MOST_PACKAGES else []
    return ", ".join(names[:MOST_PACKAGES] + more) or NONE


def frame(at: Frame) -> str:
    return f"{at} in {at.function}" if at.function not in ("", "<module>") else str(at)


def line(at: Frame) -> str:
    return f"{at}: {at.code}" if at.code else str(at)


def author(stack: Sequence[Frame]) -> str:
    """Name the line that did something, and the line outside its package that asked for it."""
    if not stack:
        return "unknown code"
    caller = next(reversed(up_to_the_caller(stack)), None)
    return f"{stack[-1]}, called from {caller}" if caller and caller.owner != "script" else str(stack[-1])


def rebinding(step: Rebinding) -> str:
    return f"{step.name}: {step.old or 'nothing'} -> {step.new or 'removed'}"
