"""The two environments that a fix by version leads between."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Outcome
from tlslab.fixes.library_change.hunks import FAULTY, FIXED
from tlslab.fixes.trial import FixTrial
from tlslab.spec.cell import Cell
from tlslab.spec.change import FreezeLine, Pin, Removal
from tlslab.spec.pins import changed_pins


@dataclass(frozen=True)
class End:
    cell: Cell
    result: Judgement

    @property
    def versions(self) -> dict[str, str]:
        return {canonicalize_name(name): version for name, version in self.result.packages.items()}


Ends = tuple[End, End]
"""The faulty one, then the fixed one."""


def moved(ends: Ends) -> list[str]:
    """Return the packages of which the ends have different releases."""
    before, after = (end.versions for end in ends)
    return [name for name, version in changed_pins(before, after).items() if version and name in before]


def fix_by_version(fixes: Sequence[FixTrial]) -> FixTrial | None:
    """Return the best fix, if it pins a package. One that only removes a package gives way to the next."""
    for fix in fixes:
        if not all(isinstance(change, Removal) for change in fix.changes):
            has_a_pin = any(isinstance(change, Pin | FreezeLine) for change in fix.changes)
            return fix if has_a_pin and not fix.changes_interpreter else None
    return None


def ends_of(fix: FixTrial, others: Iterable[End]) -> Ends | None:
    """Return the nearest releases that are known to have and to lack the fault, if the fix moves any."""
    assert fix.result
    baseline = fix.baseline
    ends = End(baseline.cell, baseline.result), End(fix.cell, fix.result)
    is_steady = baseline.failures == len(baseline.unchanged)
    for other in others:
        if _lies_between(other, ends):
            if baseline.oracle.shows_all(other.result, baseline.result):
                ends = other, ends[FIXED]
            elif is_steady and baseline.oracle.judge(other.result).outcome == Outcome.CURED:
                ends = ends[FAULTY], other
    return ends if moved(ends) else None


def _lies_between(other: End, ends: Ends) -> bool:
    """Check for the same experiment, with each package at a release from one end's to the other's."""
    if any(other.cell.but(environment=end.cell.environment).key != end.cell.key for end in ends):
        return False
    versions, (before, after) = other.versions, (end.versions for end in ends)
    if versions in (before, after) or other.result.python != ends[FAULTY].result.python:
        return False
    names = versions.keys() | before.keys()
    return all(_is_within(versions.get(name), before.get(name), after.get(name)) for name in names)


def _is_within(version: str | None, first: str | None, last: str | None) -> bool:
    if version in (first, last) or not (version and first and last):
        return version in (first, last)
    low, high = sorted([Version(first), Version(last)])
    return low <= Version(version) <= high
