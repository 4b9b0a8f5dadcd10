"""Puts a rule, and the values that it covers, into words."""

from collections.abc import Mapping, Sequence

from tlslab.base.text import joined
from tlslab.results.model import HEALTHY, GridAxis, GridRule
from tlslab.spec.axes import NONE, named

_MOST_EXCEPTIONS = 3


def sentence(rule: GridRule, axes: Sequence[GridAxis], is_exact: bool) -> str:
    """Return, for one, "serial when pyOpenSSL is installed, unless Python is 2.7"."""
    what = outcome_in_words(rule.verdict, rule.cause)
    if rule.ranges:
        text = f"{what} {'exactly ' if is_exact else ''}when {conditions(rule.ranges, axes)}"
    else:
        text = f"{what} in every {'other ' if rule.rest else 'possible '}cell"
    exceptions = [conditions(ranges, axes) for ranges in rule.unless]
    if more := exceptions[_MOST_EXCEPTIONS:]:
        exceptions[_MOST_EXCEPTIONS:] = [f"one of {len(more)} more exceptions applies"] if more[1:] else more
    return f"{text}, unless {'; or '.join(exceptions)}" if exceptions else text


def outcome_in_words(verdict: str, cause: str | None) -> str:
    if not cause:
        return verdict
    return f"{verdict} with {cause}" if verdict in HEALTHY else f"{verdict} ({cause})"


def conditions(ranges: Mapping[str, Sequence[str]], axes: Sequence[GridAxis]) -> str:
    return joined([_condition(axis, ranges[axis.name]) for axis in axes if axis.name in ranges])


def _condition(axis: GridAxis, values: Sequence[str]) -> str:
    if not named(axis.name).is_ordered:
        others = [value for value in axis.values if value not in values]
        is_most = len(others) < len(values)
        return f"{axis.title} is {'not ' if is_most else ''}{joined(others if is_most else values, 'or')}"
    versions = [value for value in values if value != NONE]
    if not versions:
        return f"{axis.title} is not installed"
    if NONE in values:
        return f"{axis.title} is not installed or is {span(axis, versions)}"
    is_every_release = NONE in axis.values and len(versions) == len(axis.values) - 1
    return f"{axis.title} is {'installed' if is_every_release else span(axis, versions)}"


def span(axis: GridAxis, versions: Sequence[str]) -> str:
    """Name consecutive releases of an axis by their ends. It says nothing of those that are not listed."""
    releases = [value for value in axis.values if value != NONE]
    if not versions[1:]:
        return versions[0]
    if versions[0] == releases[0]:
        return f"{versions[-1]} or earlier"
    if versions[-1] == releases[-1]:
        return f"{versions[0]} or later"
    return f"{versions[0]} {'to' if versions[2:] else 'or'} {versions[-1]}"


def value_in_words(axis: GridAxis, value: str) -> str:
    is_absent = value == NONE and named(axis.name).is_package
    return f"no {axis.title}" if is_absent else f"{axis.title} {value}"
