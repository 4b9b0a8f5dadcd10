"""What in a run points at a package: a stack, the error, the failing line, the output or a patch."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from tlslab.analysis import findings
from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.typed_finding import CostFinding, TypedFinding
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.source import callees
from tlslab.fixes.source.codebase import Codebase
from tlslab.results.model import BROKEN, SLOW, Frame, Verdict
from tlslab.spec.release import Package, owner_of

_IN_THE_ERROR = 0.95
_IN_THE_FAILING_LINE = 0.9
_IN_A_FINDING = 0.9
_IN_THE_OUTPUT = 0.65
_PATCHES = 0.65
_EACH_CALLER = 0.85

WORD = re.compile(r"[A-Za-z_]\w*(?:[.-]\w+)*")
_PREFIX = re.compile(r"(?<![\w/.-])/[^\s'\"]*/(?:site-packages|python\d\.\d+)/")
_COMPLAINT = re.compile(r"error|warning|exception|fatal|fail|\.py\b|\.so\b", re.IGNORECASE)


@dataclass(frozen=True)
class Clue:
    name: str
    """The package's."""
    weight: float
    text: str
    """What was seen, as a clause."""


def clues_in(context: FaultContext, packages: Sequence[Package]) -> Iterator[Clue]:
    yield from _on_stacks(context.result, packages)
    yield from _in_texts(context, packages)


def said_by(result: Judgement) -> tuple[str, str, str]:
    """Return the error, the findings and the output, without the folders above site-packages."""
    found = " ".join(finding.text for finding in result.findings if not finding.remark)
    return _PREFIX.sub("", result.error or ""), _PREFIX.sub("", found), _PREFIX.sub("", result.output)


def complaints_in(result: Judgement) -> str:
    """Return the errors that were caught, and the output's lines of errors, warnings and tracebacks."""
    caught = [one.error for one in HandledError.faults_among(result.findings)]
    caught += [one.text for one in result.earlier_exceptions]
    printed = filter(_COMPLAINT.search, result.output.splitlines())
    return _PREFIX.sub("", "\n".join([*caught, *printed]))


def _faults(result: Judgement) -> list[TypedFinding]:
    """Return the findings that may bear on the fault. The costs of a run that fails do not."""
    found = [one for one in findings.typed(result.findings) if not one.remark]
    return [one for one in found if not (isinstance(one, CostFinding) and result.verdict in BROKEN)]


def _is_only_a_cost(result: Judgement) -> bool:
    found = _faults(result)
    return result.verdict not in (*BROKEN, *SLOW) and all(isinstance(one, CostFinding) for one in found)


def _on_stacks(result: Judgement, packages: Sequence[Package]) -> Iterator[Clue]:
    failure = "crash" if result.verdict == Verdict.CRASH else "error"
    may_be_a_patch = result.verdict in BROKEN or Blocking.faults_among(result.findings)
    patches = [one.stack for one in result.timeline or ()] + [one.stack for one in result.unpatched]
    stacks = [
        (result.error_stack, 1.0, f"is on the stack of the {failure}"),
        *(
            (one.stack, _IN_A_FINDING, f"is on the stack of the {one.kind} finding")
            for one in _faults(result)
        ),
        *(
            (one.stack, _IN_THE_ERROR, "is on the stack of an earlier exception")
            for one in result.earlier_exceptions
        ),
        *((stack, _IN_A_FINDING, "is on a stack of the hang") for stack in result.hang_stacks),
        *((stack, _PATCHES, "took part in a monkey patch") for stack in patches if may_be_a_patch),
    ]
    if failure == "error" and (raisers := _owners(result.error_stack[-1:], packages)):
        yield Clue(raisers[0].name, 1.0, f"{raisers[0].name} raised the error")
    for other in _owners(_other_sides(result), packages):
        yield Clue(other.name, _IN_THE_ERROR, f"{other.name} is the other side of the failing call")
    for stack, weight, text in stacks:
        for depth, package in enumerate(_owners(reversed(stack), packages)):
            yield Clue(package.name, weight * max(_EACH_CALLER**depth, 0.6), f"{package.name} {text}")


def _other_sides(result: Judgement) -> list[Frame]:
    """Return where the function that was called, or the object that lacks a name, is defined."""
    error = result.failure.named(result.error) if result.failure else None
    swallowed = result.failure.swallowed_before(error) if result.failure and error else None
    sides = (one.other_side for one in (error, swallowed) if one)
    return [side.place for side in sides if side and side.place]


def _in_texts(context: FaultContext, packages: Sequence[Package]) -> Iterator[Clue]:
    result = context.result
    if _is_only_a_cost(result):
        return
    stacks = [result.error_stack, *(finding.stack for finding in _faults(result))]
    failing = [stack[-1].code for stack in stacks if stack]
    error, found, _ = said_by(result)
    texts = [
        (error, _IN_THE_ERROR, "the error names"),
        (" ".join(failing), _IN_THE_FAILING_LINE, "the line of the fault names"),
        (" ".join(_used_by_own_lines(context, stacks)), _IN_THE_FAILING_LINE, "the line of the fault uses"),
        (" ".join(re.findall(r"`([^`]+)`", found)), _IN_THE_OUTPUT, "a finding names"),
        (complaints_in(result), _IN_THE_OUTPUT, "an error or a warning of the run names"),
        (" ".join(v for _, v in result.classes if isinstance(v, str)), _PATCHES, "a socket class is from"),
    ]
    by_name = {package.name: package for package in packages}
    for text, weight, verb in texts:
        for word in WORD.findall(text):
            if named := by_name.get(canonicalize_name(word)) or owner_of(word, packages):
                yield Clue(named.name, weight, f"{verb} {named.name}")


def _used_by_own_lines(context: FaultContext, stacks: Sequence[list[Frame]]) -> Iterator[str]:
    """Yield what made the objects on each line of the user's that ends a stack, as at a call into C."""
    project = Codebase(context.sources)
    ends = [stack[-1] for stack in (*stacks, *context.result.hang_stacks) if stack]
    for position in project.positions(ends):
        source, statement = position.source, position.statement
        for node in source.find(ast.expr, statement) if statement else ():
            if isinstance(node, ast.Name | ast.Attribute) and node.lineno == position.line:
                yield from callees.library_names(project, source, node)


def _owners(frames: Iterable[Frame], packages: Sequence[Package]) -> list[Package]:
    owners = (owner_of(frame.file, packages) for frame in frames if frame.owner == "package")
    return list({owner.name: owner for owner in owners if owner}.values())
