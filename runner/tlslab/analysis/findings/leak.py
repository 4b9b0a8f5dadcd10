"""Descriptors, threads, tasks, greenlets, pool slots or memory that grow with each request."""

from collections.abc import Iterator, Sequence

from pydantic import Field

from tlslab.analysis import sites
from tlslab.analysis.growth import UNITS, Growth, Holder, growths_in
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.patch_authors import top_folder
from tlslab.analysis.typed_finding import CostFinding, Evidence
from tlslab.base.text import joined
from tlslab.results.model import Frame, own_frame

_SCHEDULERS = {"gevent", "eventlet", "anyio", "trio", "uvloop"}
_COUNTED = {"slot": "the slots in use", "descriptor": "its open descriptors"}
_VERBS = {"slot": "taken", "descriptor": "opened"}


class Leak(CostFinding):
    KIND = "leak"
    RANK = 55
    WATCHERS = ("queues",)
    QUOTES_ONLY_CODE = True
    NOUN = "leaks"
    COST_NAME = KIND

    resource: str = ""
    """What leaks, and brings the rest with it: slot, thread, task, greenlet, descriptor or memory."""
    rates: dict[str, float] = Field({}, title="for each request")
    """Of each resource. Memory is in bytes."""
    holder: str = Field("", title="kept by")
    is_own: bool = False
    """The user's own code keeps it, or never ends it, so no release of a package can help."""
    processes: int = 1
    made_stack: list[Frame] = Field([], title="Where they are made")
    waiting_stack: list[Frame] = Field([], title="Where they wait")

    @property
    def figures(self) -> dict[str, object]:
        """Its sentence has the rates."""
        return {name: value for name, value in super().figures.items() if name not in ("resource", "rates")}

    @classmethod
    def count_in(cls, run: Judgement) -> int:
        """Say whether there is any. A slower leak is no cure."""
        return int(bool(cls.faults_among(run.findings)))

    @classmethod
    def find(cls, evidence: Evidence) -> list["Leak"]:
        alike: dict[tuple[str, str], list[list[Growth]]] = {}
        for growths in growths_in(evidence.seen, evidence.cell.load.is_service):
            for group in _by_cause(growths):
                alike.setdefault((group[0].resource, str(sites.line_of(_stack(group)))), []).append(group)
        return [
            cls._of(max(groups, key=lambda one: one[0].last.requests), len(groups))
            for groups in alike.values()
        ]

    @classmethod
    def _of(cls, group: Sequence[Growth], processes: int) -> "Leak":
        lead, holder, stack = group[0], _holder(group), _stack(group)
        found = cls(
            text=" ".join([_rates(group, processes), *_causes(lead, holder)]),
            stack=stack,
            resource=lead.resource,
            rates={one.resource: round(one.rate, 2) for one in reversed(group)},
            is_own=_is_own(lead, holder),
            processes=processes,
        )
        if holder:
            found.holder = holder.name
        if lead.suspect.is_made_there and lead.suspect.stack != stack:
            found.made_stack = lead.suspect.stack
        if lead.suspect.wait:
            found.waiting_stack = lead.suspect.wait.stack
        return found


def _by_cause(growths: Sequence[Growth]) -> list[list[Growth]]:
    """Group what leaks together. A growth is a leak of its own only if the user keeps it somewhere else."""
    groups: list[list[Growth]] = []
    for growth in growths:
        name = growth.holder.name if growth.holder and growth.holder.is_the_users else None
        fitting = (
            one for one in groups if not name or name in [each.holder and each.holder.name for each in one]
        )
        if group := next(fitting, None):
            group.append(growth)
        else:
            groups.append([growth])
    return groups


def _holder(group: Sequence[Growth]) -> Holder | None:
    """Return what keeps the first of them. A thread or a task stays because it waits, whoever knows of it."""
    lead = group[0]
    is_telling = lead.holder and (
        lead.holder.is_the_users or (lead.holder.keeping and lead.resource not in UNITS)
    )
    return lead.holder if is_telling else None


def _stack(group: Sequence[Growth]) -> list[Frame]:
    """Return the user's lines that make the things, and then the line that keeps them."""
    made, holder = group[0].suspect.stack, _holder(group)
    if not holder or group[0].resource in UNITS:
        return made
    kept = set(map(str, holder.keeping))
    return [*(frame for frame in made if frame.owner == "script" and str(frame) not in kept), *holder.keeping]


def _is_own(lead: Growth, holder: Holder | None) -> bool:
    if wait := lead.suspect.wait:
        starters = {top_folder(frame) for frame in lead.suspect.stack if frame.owner == "package"}
        return bool(own_frame(wait.stack)) or (lead.suspect.is_made_there and starters <= _SCHEDULERS)
    if holder:
        return holder.is_the_users
    made = lead.suspect.stack
    return lead.resource == "slot" or (
        lead.suspect.is_made_there and all(at.owner != "package" for at in made)
    )


def _size(count: float) -> str:
    if count < 1000:
        return f"{count:.0f} bytes"
    amount, unit = (count / 1e6, "MB") if count >= 1e6 else (count / 1e3, "KB")
    return f"{amount:.{int(amount < 9.95)}f} {unit}"


def _amount(growth: Growth) -> str:
    if growth.resource == "memory":
        return f"{_size(growth.rate)} of memory"
    noun = "pool slot" if growth.resource == "slot" else growth.suspect.sort or growth.resource
    noun = noun if noun in ("socket", "file", "pipe") or not growth.suspect.sort else f"{noun} descriptor"
    number = f"{round(growth.rate, 1 if growth.rate >= 0.1 else 2):g}"
    return f"{number} {noun}" + ("" if number == "1" else "s")


def _rates(group: Sequence[Growth], processes: int) -> str:
    lead = group[0]
    amounts = {one.resource: _amount(one) for one in reversed(group)}
    who = "The process leaks" if processes == 1 else f"Each of {processes} processes leaks"
    said = f"{who} {joined(list(amounts.values())[::-1])} with each request"
    span = f"between requests {lead.first.requests} and {lead.last.requests}"
    if lead.resource == "memory":
        return f"{said}, measured {span}."
    first, last = (one.counts[lead.resource] for one in (lead.first, lead.last))
    return (
        f"{said}: {_COUNTED.get(lead.resource, f'its {lead.resource}s')} rose from {first} to {last} {span}."
    )


def _causes(lead: Growth, holder: Holder | None) -> Iterator[str]:
    suspect = lead.suspect
    made = f"{_VERBS.get(lead.resource, 'started')} at {sites.quoted(suspect.stack)}"
    made = made if suspect.is_made_there else ""
    if suspect.wait:
        started = f"are {made}, and " if made else ""
        seconds = suspect.wait.is_once and suspect.wait.seconds
        stay = f"stay for {seconds:.0f} s" if seconds else "never end"
        yield f"They {started}{stay}: they wait at {sites.quoted(suspect.wait.stack)}."
    elif lead.resource == "slot":
        yield f"They are {made or 'taken'} by responses that are never closed or read to their end."
    elif holder:
        yield _keeping(holder)
        if made and str(own_frame(suspect.stack)) != str(own_frame(holder.keeping)):
            yield f"They are {made}."
    elif lead.resource == "memory":
        yield "No Python object accounts for it, so code in C keeps it."
    else:
        yield f"They are {f'{made}, and ' if made else ''}never closed."


def _keeping(holder: Holder) -> str:
    is_local = holder.function and not holder.name.startswith("self.")
    name = f"`{holder.name}`" + (f" of {holder.function}()" if is_local else "")
    line = sites.quoted(holder.keeping[-1:])
    if holder.is_a_traceback:
        is_reached = own_frame(holder.keeping) not in (None, holder.keeping[-1])
        reached = f", reached from {sites.quoted(holder.keeping)}," if is_reached else ""
        return (
            f"{line}{reached} raises one exception object again and again, and its traceback, {name}, "
            "keeps the frames and variables of every time."
        )
    call = f", called at {sites.quoted(holder.keeping[:1])}," if holder.keeping[1:] else ""
    if holder.is_chain:
        return f"{line}{call} keeps it, by making {name} longer."
    member = holder.member.rpartition(".")[2].replace("bytes", "bytes object") or "object"
    uncalled = f" Nothing calls {holder.uncalled}(), which would remove them." if holder.uncalled else ""
    return f"{line}{call} keeps each {member} in {name}, which has no limit.{uncalled}"
