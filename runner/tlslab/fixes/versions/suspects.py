"""How likely each installed package is to play a part in a fault."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from tlslab.fixes.candidate import FaultContext
from tlslab.results.model import CellResult, Frame, Verdict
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

_WORD = re.compile(r"[A-Za-z_]\w*(?:[.-]\w+)*")
_PREFIX = re.compile(r"(?<![\w/.-])/[^\s'\"]*/(?:site-packages|python\d\.\d+)/")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import\b|import[ \t]+([^#;\n]+))", re.MULTILINE)
# These describe a failure or a gap in the test, and lead to no edit of the source.
_WITHOUT_EDITS = ("handled-error", "http-status", "untested")


@dataclass(frozen=True)
class Suspect:
    package: Package
    weight: float
    """From 0 to 1. The package that raised has 1."""
    is_seen: bool
    """The run itself points at it: by a stack, the error or the output."""


def suspects_of(clues: FaultContext, installed: Mapping[str, Package]) -> dict[str, Suspect]:
    """Every installed package by name, the likeliest first."""
    result = clues.result
    seen: dict[str, float] = {}
    for package, weight in _sightings(result, list(installed.values())):
        seen[package.name] = max(weight, seen.get(package.name, 0))

    weights = dict.fromkeys(installed, _IMPORTED)
    weights |= dict.fromkeys(imported_by_user(clues, installed), _IMPORTED_BY_THE_USER)
    weights |= {name: _IN_A_CONFLICT for pair in conflicts_of(installed) for name in pair}
    weights |= {name: max(weight, weights[name]) for name, weight in seen.items()}
    for objector, refused in conflicts_of(installed):
        if not installed[objector].accepts(refused, installed[refused].version):
            weights[refused] = max(weights[refused], seen.get(objector, 0))
    # A crash leaves no list of modules, and a failed import takes its modules off the list.
    modules = set(result.modules)
    unused = {name for name, p in installed.items() if modules and p.modules and not p.modules & modules}
    unused -= seen.keys()
    links = [(p.name, n.name) for p in installed.values() for n in p.dependencies if not n.is_for_developers]
    links = [(dependent, dependency) for dependent, dependency in links if dependency in installed]
    weights |= dict.fromkeys(unused, _UNUSED)
    for _ in range(2):
        before = dict(weights)
        for dependent, dependency in links:
            for name, share in (
                (dependency, before[dependent] * _A_DEPENDENCY),
                (dependent, before[dependency] * _A_DEPENDENT),
            ):
                weights[name] = max(weights[name], share * (0.5 if name in unused else 1))
    ranked = sorted(installed, key=lambda name: (-weights[name], name))
    return {name: Suspect(installed[name], weights[name], name in seen) for name in ranked}


def conflicts_of(installed: Mapping[str, Package]) -> list[tuple[str, str]]:
    """Each package that declares it cannot work with an installed one, and that one."""
    return [
        (package.name, need.name)
        for package in installed.values()
        for need in package.dependencies
        if need.name in installed and not package.suits(need.name, installed[need.name].version)
    ]


def imported_by_user(clues: FaultContext, installed: Mapping[str, Package]) -> set[str]:
    modules = [
        words[0]
        for source in clues.sources.values()
        for found in _IMPORT.finditer(source.decode(errors="replace"))
        for part in (found[1] or found[2]).split(",")
        if (words := part.split())
    ]
    return {owner.name for module in modules if (owner := owner_of(module, installed.values()))}


def best_promise(result: CellResult) -> float:
    """The promise of the likeliest change of packages. It yields to the edits that a finding leads to."""
    leads_to_edits = any(not f.remark and f.kind not in _WITHOUT_EDITS for f in result.findings)
    return 0.9 if result.verdict in (Verdict.ERROR, Verdict.CRASH) and not leads_to_edits else 0.6


def said_by(result: CellResult) -> tuple[str, str, str]:
    """The error, the findings and the output, without the folders above site-packages."""
    findings = " ".join(finding.text for finding in result.findings if not finding.remark)
    error, findings, output = (
        _PREFIX.sub("", text) for text in (result.error or "", findings, result.output)
    )
    return error, findings, output


def words_of(text: str) -> set[str]:
    return set(_WORD.findall(text))


def _sightings(result: CellResult, packages: Sequence[Package]) -> Iterator[tuple[Package, float]]:
    findings = [finding for finding in result.findings if not finding.remark]
    stacks = [
        (result.error_stack, 1.0),
        *((finding.stack, _IN_A_FINDING) for finding in findings),
        *((stack, _IN_A_FINDING) for stack in result.hang_stacks),
        *((event.stack, _PATCHES) for event in result.timeline or ()),
        *((event.stack, _PATCHES) for event in result.unpatched),
    ]
    for stack, weight in stacks:
        for depth, package in enumerate(_owners(reversed(stack), packages)):
            yield package, weight * max(_EACH_CALLER**depth, 0.6)
    failing = [stack[-1].code for stack in (result.error_stack, *(f.stack for f in findings)) if stack]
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
        for word in words_of(text):
            if named := by_name.get(canonicalize_name(word)) or owner_of(word, packages):
                yield named, weight


def _owners(frames: Iterable[Frame], packages: Sequence[Package]) -> list[Package]:
    owners = (owner_of(frame.file, packages) for frame in frames if frame.owner == "package")
    return list({owner.name: owner for owner in owners if owner}.values())
