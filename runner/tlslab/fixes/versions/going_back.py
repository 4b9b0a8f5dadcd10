"""Tells whether a release is too old to go back to."""

from collections.abc import Sequence
from datetime import date, timedelta

from packaging.version import Version

from tlslab.spec.release import Listing

GRACE = timedelta(days=183)
"""How long before the installed release came out an older one may have been superseded."""


def caution(name: str, history: Sequence[Listing], installed: Version, target: Version) -> str:
    """Say why the move goes too far back, or return "" if it does not."""
    if target >= installed:
        return ""
    days = {one.version: one.day for one in history}
    higher = [one for one in history if one.version > target and _supersedes(one, target)]
    move = f"it takes {name} back from {installed} to {target}"
    came_out, installed_on = days.get(target), days.get(installed)
    if not (came_out and installed_on):
        is_previous = {target, installed} <= days.keys() and all(one.version >= installed for one in higher)
        return "" if is_previous else f"{move}, and the index gives no dates to show how far back that is"
    superseded = _superseded_on(higher, came_out)
    if not superseded or installed_on - superseded <= GRACE:
        return ""
    age = _in_words(installed_on - superseded)
    return f"{move}, which had been superseded for {age} when {installed} came out, so later repairs are lost"


def _supersedes(release: Listing, older: Version) -> bool:
    """Check for a final release that still stands, and is more than the same one packaged again."""
    is_final = not (release.version.is_prerelease or release.is_withdrawn)
    return is_final and (older.is_prerelease or release.version.base_version != older.base_version)


def _superseded_on(higher: Sequence[Listing], came_out: date) -> date | None:
    """Return the day of the next higher release. One from before does not count: a series may be kept up."""
    return min((one.day for one in higher if one.day and one.day >= came_out), default=None)


def _in_words(time: timedelta) -> str:
    months = round(time.days / 30.44)
    return f"{months // 12} years" if months >= 24 else f"{months} months" if months > 6 else "over 6 months"
