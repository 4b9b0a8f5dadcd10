"""How likely each installed package is to play a part in a fault."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.findings.http_status import HttpStatus
from tlslab.analysis.findings.untested import Untested
from tlslab.analysis.judgement import Judgement
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.versions.clues import Clue, clues_in
from tlslab.results.model import Verdict
from tlslab.spec.release import Package, owner_of

_IN_A_CONFLICT = 0.6
_IMPORTED_BY_THE_USER = 0.5
_IMPORTED = 0.2
_UNUSED = 0.05
_A_DEPENDENCY = 0.65
_A_DEPENDENT = 0.55

_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import\b|import[ \t]+([^#;\n]+))", re.MULTILINE)
# These describe a failure or a gap in the test, and lead to no edit of the source.
_WITHOUT_EDITS = (HandledError.KIND, HttpStatus.KIND, Untested.KIND)


@dataclass(frozen=True)
class Suspect:
    package: Package
    weight: float
    """From 0 to 1. The package that raised has 1."""
    seen: str = ""
    """How the run itself points at it, as a clause: by a stack, the error, the failing line or a patch."""
    conflict: str = ""
    """The declared conflict that it has a part in, as a clause."""

    @property
    def is_seen(self) -> bool:
        return bool(self.seen)

    @property
    def observation(self) -> str:
        return self.seen or self.conflict


def suspects_of(context: FaultContext, installed: Mapping[str, Package]) -> dict[str, Suspect]:
    """Return every installed package by name, the likeliest first."""
    result, packages = context.result, list(installed.values())
    clues: dict[str, Clue] = {}
    for clue in sorted(clues_in(context, packages), key=lambda clue: -clue.weight):
        clues.setdefault(clue.name, clue)
    seen = {name: clue.weight for name, clue in clues.items()}

    conflicts = _conflicts(installed)
    weights = dict.fromkeys(installed, _IMPORTED)
    weights |= dict.fromkeys(imported_by_user(context, installed), _IMPORTED_BY_THE_USER)
    weights |= {name: _IN_A_CONFLICT for pair in conflicts for name in pair}
    weights |= {name: max(weight, weights[name]) for name, weight in seen.items()}
    for objector, refused in conflicts:
        if not installed[objector].accepts(refused, installed[refused].version):
            weights[refused] = max(weights[refused], seen.get(objector, 0))
    # A crash leaves no list of modules, and a failed import takes its modules off the list.
    modules = set(result.modules)
    unused = {p.name for p in packages if modules and p.modules and not p.modules & modules} - seen.keys()
    weights |= dict.fromkeys(unused, _UNUSED)
    weights = _spread(_spread(weights, packages, unused), packages, unused)
    in_conflict = {
        name: f"{objector} declares a range that leaves out {refused} {installed[refused].version}"
        for objector, refused in conflicts
        for name in (objector, refused)
        if objector in seen or unused.isdisjoint((objector, refused))
    }
    return {
        name: Suspect(
            installed[name],
            weights[name],
            clues[name].text if name in clues else "",
            in_conflict.get(name, ""),
        )
        for name in sorted(installed, key=lambda name: (-weights[name], name))
    }


def seen_link(suspect: Suspect, suspects: Mapping[str, Suspect]) -> Suspect | None:
    """Return the likeliest package that the run points at, and that has a declared link to this one."""
    package = suspect.package
    seen = (other for other in suspects.values() if other.is_seen and other is not suspect)
    return next((one for one in seen if are_linked(package, one.package)), None)


def are_linked(one: Package, other: Package) -> bool:
    return one.declares(other.name) or other.declares(one.name)


def _spread(weights: dict[str, float], packages: Sequence[Package], unused: set[str]) -> dict[str, float]:
    """Pass a share of each package's weight to those that it requires, and to those that require it."""
    spread = dict(weights)
    for package in packages:
        needs = (need for need in package.dependencies if need.name in weights and not need.is_for_developers)
        for need in needs:
            down, up = weights[package.name] * _A_DEPENDENCY, weights[need.name] * _A_DEPENDENT
            for name, share in ((need.name, down), (package.name, up)):
                spread[name] = max(spread[name], share / 2 if name in unused else share)
    return spread


def _conflicts(installed: Mapping[str, Package]) -> list[tuple[str, str]]:
    """Return each package that declares it cannot work with an installed one, and that one."""
    return [
        (package.name, need.name)
        for package in installed.values()
        for need in package.dependencies
        if need.name in installed and not package.suits(need.name, installed[need.name].version)
    ]


def imported_by_user(context: FaultContext, installed: Mapping[str, Package]) -> set[str]:
    modules = [
        words[0]
        for source in context.sources.values()
        for found in _IMPORT.finditer(source.decode(errors="replace"))
        for part in (found[1] or found[2]).split(",")
        if (words := part.split())
    ]
    return {owner.name for module in modules if (owner := owner_of(module, installed.values()))}


def best_priority(result: Judgement) -> Priority:
    """Return the priority of the likeliest change of packages. The edits that a finding leads to go first."""
    leads_to_edits = any(not f.remark and f.kind not in _WITHOUT_EDITS for f in result.findings)
    is_unexplained = result.verdict in (Verdict.ERROR, Verdict.CRASH) and not leads_to_edits
    return Priority(Tier.LIKELY if is_unexplained else Tier.POSSIBLE)
