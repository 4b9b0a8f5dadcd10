"""A fault that a finding explains, with what set that up."""

import re
from collections.abc import Iterator

from tlslab.analysis import findings, sites
from tlslab.analysis.causes.stale_name import order_of
from tlslab.analysis.findings.blocking import GREEN, Blocking
from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.analysis.findings.connections import Connections
from tlslab.analysis.findings.stale_reference import StaleReference
from tlslab.analysis.findings.untested import Untested
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.made import Role
from tlslab.analysis.patch_authors import top_folder
from tlslab.analysis.typed_finding import CostFinding, OverlapFinding, TypedFinding
from tlslab.results.model import BROKEN, SLOW, Cause, Finding, Frame, Verdict, own_frame

RANK = 60
_INNERMOST = 3


def explain(run: Judgement) -> Cause | None:
    found = _leading(run)
    return Cause(text=" ".join([found.text, *_set_up(found, run)]), stack=found.stack) if found else None


def _leading(run: Judgement) -> TypedFinding | None:
    """Return the worst finding that can account for the verdict."""
    faults = [one for one in findings.typed(run.findings) if not one.remark and not isinstance(one, Untested)]
    waits = [one for one in faults if isinstance(one, OverlapFinding)]
    if run.verdict in BROKEN:
        return next(iter(waits), None) if run.verdict == Verdict.HANG else None
    costs = [one for one in faults if isinstance(one, CostFinding)]
    return next(iter((waits or costs) if run.verdict in SLOW else faults), None)


def _set_up(found: TypedFinding, run: Judgement) -> Iterator[str]:
    if isinstance(found, Blocking) and found.waiting:
        yield from _why_it_blocks(found, run)
    elif isinstance(found, CaLoads):
        yield from _made_anew(found, run, "context", "a new SSL context, which reads and keeps its own CAs")
    elif isinstance(found, Connections) and not found.discarded:
        yield from _made_anew(found, run, "pool", "a new pool, whose connections no later call can use")


def _why_it_blocks(found: Blocking, run: Judgement) -> Iterator[str]:
    if found.scheduler not in GREEN:
        if coroutine := _innermost_coroutine(found.stack):
            yield f"The wait is in a call that `async def {coroutine.function}` makes without `await`."
        return
    yield from why_it_holds_the_hub(found.stack, run)


def why_it_holds_the_hub(stack: list[Frame], run: Judgement) -> Iterator[str]:
    place = str(sites.line_of(stack))
    stale = (one for one in StaleReference.among(run.findings) if str(sites.line_of(one.used_stack)) == place)
    yield from map(order_of, list(stale)[:1])
    yield from _put_in_the_way(stack, run)
    yield from _left_unpatched(stack, run)


def _innermost_coroutine(stack: list[Frame]) -> Frame | None:
    return next((at for at in reversed(stack) if getattr(at, "coroutine", False)), None)


def _put_in_the_way(stack: list[Frame], run: Judgement) -> Iterator[str]:
    """Name a patch, other than the green library's, whose module the blocked call went through."""
    files = {at.file.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for at in stack}
    for step in run.timeline or ():
        module = (step.new or "").rpartition(".")[0]
        if module in files and not module.startswith(GREEN) and step.stack:
            asker = next(
                (at for at in reversed(step.stack) if top_folder(at) != top_folder(step.stack[-1])), None
            )
            yield f"The call goes through {module}, which {asker or step.stack[-1]} put in."
            return


def _left_unpatched(stack: list[Frame], run: Judgement) -> Iterator[str]:
    """Name what the innermost frames use and no patch replaced, with the argument that decided so."""
    words = set(re.findall(r"[A-Za-z]+", " ".join(f"{at.file} {at.code}" for at in stack[-_INNERMOST:])))
    used = [item for item in run.unpatched if words & set(item.name.split("."))]
    if chosen := next((item for item in used if item.option and item.stack), None):
        names = " and ".join(item.name for item in run.unpatched if item.option == chosen.option)
        yield f"{names} stayed unpatched: {chosen.stack[-1]} passes {chosen.option}."
    elif used:
        yield f"Nothing patched {' or '.join(item.name for item in used)}, so the wait is the system's own."


def _made_anew(found: Finding, run: Judgement, role: Role, what: str) -> Iterator[str]:
    """Name the call at the finding's line that builds such an object each time."""
    line = own_frame(found.stack)
    for making in run.makings if line else ():
        is_there = any(str(own_frame(stack)) == str(line) for stack in making.stacks)
        if is_there and any(one.role == role and one.count >= making.count > 1 for one in making.built):
            package, name = making.callee.partition(".")[0], making.callee.rpartition(".")[2]
            yield f"Each call of {package}'s {name} there makes {what}."
            return
