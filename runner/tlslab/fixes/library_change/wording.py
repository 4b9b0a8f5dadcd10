"""Says which change between two releases did it, and writes that change as a diff."""

from collections.abc import Collection, Iterator, Sequence

from packaging.version import Version

from tlslab.base.text import joined
from tlslab.fixes.library_change.ends import Ends, moved
from tlslab.fixes.library_change.helpers import Mixture
from tlslab.fixes.library_change.hunks import FAULTY, FIXED, SIDES, Hunk, Unit, units_of
from tlslab.fixes.library_change.listing import diff_lines
from tlslab.results.model import LibraryChange

MOST_NAMED = 3
_MOST_LINES = 200


class Wording:
    def __init__(self, ends: Ends) -> None:
        self._ends = ends

    def confirmed(self, mixture: Mixture) -> LibraryChange:
        units = units_of(mixture.hunks)
        packages = list(dict.fromkeys(hunk.module.package for hunk in mixture.hunks))
        changes = [
            self._changes(name, [u for u in units if u[0].module.package == name]) for name in packages
        ]
        helpers = [hunk for hunk in mixture.helpers if not hunk.is_import]
        ran = joined([f"{name} {self._version(name, mixture.base)}" for name in packages])
        what = "those changes" if units[1:] else "that change"
        ways = {"made" if mixture.base == self._older(name) else "undone" for name in packages}
        how = ways.pop() if len(ways) == 1 else "swapped"
        how += " (with the definitions that this needs)" if helpers else ""
        effect = "was gone" if mixture.base == FAULTY else "appeared"
        text = f"Between {'; and between '.join(changes)}. "
        text += f"In a run of {ran} with only {what} {how}, the fault {effect}."
        return self._change(packages[0], text, [*units, *units_of(helpers)], is_confirmed=True)

    def unconfirmed(self, hunk: Hunk, evidence: str) -> LibraryChange:
        package = hunk.module.package
        text = f"Between {self._changes(package, [(hunk,)])}. "
        text += f"That change {evidence}, but no run confirmed that it matters."
        return self._change(package, text, [(hunk,)])

    def unknown(self, package: str, compiled: Collection[str]) -> LibraryChange:
        """Say that nothing was found. `compiled` has the packages whose compiled code differs."""
        names = moved(self._ends)
        where = f"between {self._span(package)}" if len(names) == 1 else f"in {joined(names)}"
        text = f"The lab did not find which change {where} matters."
        if compiled:
            whose = (
                "Their compiled code"
                if len(names) == 1
                else f"The compiled code of {joined(sorted(compiled))}"
            )
            text += f" {whose} differs, and the lab compares only Python."
        return self._change(package, text, [])

    def _change(
        self, package: str, text: str, units: Sequence[Unit], is_confirmed: bool = False
    ) -> LibraryChange:
        faulty, fixed = (self._version(package, side) for side in SIDES)
        lines = list(self._diff(units))
        left_out = [f"... {len(lines) - _MOST_LINES} more lines"] if lines[_MOST_LINES:] else []
        diff = "\n".join([*lines[:_MOST_LINES], *left_out]).encode(errors="replace").decode()
        return LibraryChange(
            package=package, faulty=faulty, fixed=fixed, text=text, diff=diff, confirmed=is_confirmed
        )

    def _version(self, package: str, side: int) -> str:
        return self._ends[side].versions[package]

    def _older(self, package: str) -> int:
        return min(SIDES, key=lambda side: Version(self._version(package, side)))

    def _span(self, package: str) -> str:
        older = self._older(package)
        return f"{package} {self._version(package, older)} and {self._version(package, 1 - older)}"

    def _changes(self, package: str, units: Sequence[Unit]) -> str:
        said = list(dict.fromkeys(_what_changed(unit, self._older(package)) for unit in units))
        more = [f"{len(said) - MOST_NAMED} more changed"] if said[MOST_NAMED:] else []
        return f"{self._span(package)}, {joined([*said[:MOST_NAMED], *more])}"

    def _diff(self, units: Sequence[Unit]) -> Iterator[str]:
        """Yield each unit as a change to the older release."""
        previous = None
        for unit in units:
            module = unit[0].module
            older = self._older(module.package)
            if module is not previous:
                yield from (
                    f"{sign} {module.name} ({self._version(module.package, side)})"
                    for sign, side in (("---", older), ("+++", 1 - older))
                )
            yield from map(str.rstrip, diff_lines(unit, older))
            previous = module


def _what_changed(unit: Unit, older: int) -> str:
    hunk = unit[0]
    has = [any(one.is_inside or one.parts[side].nodes for one in unit) for side in (FAULTY, FIXED)]
    verb = "changed" if all(has) else "was removed" if has[older] else "was added"
    if hunk.unit:
        return f"`{hunk.unit}` in {hunk.module.name} {verb}"
    if not hunk.module.is_in_both:
        return f"{hunk.module.name} {verb}"
    return f"{'the imports' if hunk.is_import else 'the top-level code'} of {hunk.module.name} changed"
