"""How likely each installed package is to play a part in a fault."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.findings.http_status import HttpStatus
from tlslab.analysis.findings.untested import Untested
from tlslab.analysis.judgement import Judgement
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.priority import Priority, Tier
from tlslab.results.model import Frame, Verdict
from tlslab.spec.release import Package, owner_of

_IN_THE_ERROR = 0.95
_IN_THE_FAILING_LINE = 0.9
_IN_A_FINDING = 0.9
_IN_THE_OUTPUT = 0.65
_PATCHES = 0.65
_IN_A_CONFLICT = 0.6
_IMPORTED_BY_THE_USER = 0.5
_IMPORTED = 0.2
_UNUSED = 0.05
_EACH_CALLER = 0.85
_A_DEPENDENCY = 0.65
_A_DEPENDENT = 0.55

WORD = re.compile(r"[A-Za-z_]\w*(?:[.-]\w+)*")
_PREFIX = re.compile(r"(?<![\w/.-])/[^\s'\"]*/(?:site-packages|python\d\.\d+)/")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import\b|import[ \t]+([^#;\n]+))", re.MULTILINE)
# These describe a failure or a gap in the test, and lead to no edit of the source.
_WITHOUT_EDITS = (HandledError.KIND, HttpStatus.KIND, Untested.KIND)


@dataclass(frozen=True)
class Suspect:
    package: Package
    weight: float
    """From 0 to 1. The package that raised has 1."""
    is_seen: bool
    """The run itself points at it: by a stack, the error or the output."""


def suspects_of(context: FaultContext, installed: Mapping[str, Package]) -> dict[str, Suspect]:
    """Return every installed package by name, the likeliest first."""
    result, packages = context.result, list(installed.values())
    seen: dict[str, float] = {}
    for package, weight in (*_on_stacks(result, packages), *_in_texts(result, packages)):
        seen[package.name] = max(weight, seen.get(package.name, 0))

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
    ranked = sorted(installed, key=lambda name: (-weights[name], name))
    return {name: Suspect(installed[name], weights[name], name in seen) for name in ranked}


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


def said_by(result: Judgement) -> tuple[str, str, str]:
    """Return the error, the findings and the output, without the folders above site-packages."""
    findings = " ".join(finding.text for finding in result.findings if not finding.remark)
    return _PREFIX.sub("", result.error or ""), _PREFIX.sub("", findings), _PREFIX.sub("", result.output)


def _on_stacks(result: Judgement, packages: Sequence[Package]) -> Iterator[tuple[Package, float]]:
    stacks = [
        (result.error_stack, 1.0),
        *((finding.stack, _IN_A_FINDING) for finding in result.findings if not finding.remark),
        *((stack, _IN_A_FINDING) for stack in result.hang_stacks),
        *((event.stack, _PATCHES) for event in result.timeline or ()),
        *((event.stack, _PATCHES) for event in result.unpatched),
    ]
    for stack, weight in stacks:
        for depth, package in enumerate(_owners(reversed(stack), packages)):
            yield package, weight * max(_EACH_CALLER**depth, 0.6)


def _in_texts(result: Judgement, packages: Sequence[Package]) -> Iterator[tuple[Package, float]]:
    stacks = [result.error_stack, *(finding.stack for finding in result.findings if not finding.remark)]
    failing = [stack[-1].code for stack in stacks if stack]
    error, found, output = said_by(result)
    texts = [
        (error, _IN_THE_ERROR),
        (" ".join(failing), _IN_THE_FAILING_LINE),
        (found, _IN_THE_OUTPUT),
        (output, _IN_THE_OUTPUT),
        (" ".join(value for _, value in result.classes if isinstance(value, str)), _PATCHES),
    ]
    by_name = {package.name: package for package in packages}
    for text, weight in texts:
        for word in WORD.findall(text):
            if named := by_name.get(canonicalize_name(word)) or owner_of(word, packages):
                yield named, weight


def _owners(frames: Iterable[Frame], packages: Sequence[Package]) -> list[Package]:
    owners = (owner_of(frame.file, packages) for frame in frames if frame.owner == "package")
    return list({owner.name: owner for owner in owners if owner}.values())
