"""Finds a new switch while a task holds a lock that blocks its thread, or a setting of the process."""

from collections.abc import Iterator, Sequence

from tlslab.fixes.state.places import starts_with
from tlslab.fixes.state.steps import DRAWN, PROCESS, THREAD_LOCK, Action, Step


def among(steps: Sequence[Step], is_a_task: bool) -> Iterator[tuple[object, str]]:
    """Yield what is at risk, as a key, with a sentence. `is_a_task` if several may take these steps."""
    for index, step in enumerate(steps):
        if step.action not in (Action.TAKE, Action.BORROW) or not (is_a_task or step.place[0] == THREAD_LOCK):
            continue
        later = [one for one in steps[index + 1 :] if one.can_run_with(step)]
        if step.place[0] == PROCESS:
            yield from _setting(step, later)
        elif step.place[0] != DRAWN and not step.scope.thread and (switch := _switch_under(step, later)):
            held = f"{step.label} taken at {step.site} is held while {switch.site} now lets others run"
            yield step.site, f"{held}, so the next to want it would stop them all"


def keeps_a_drawn_connection(steps: Sequence[Step]) -> bool:
    """Check that a connection is now kept while other tasks run, or is drawn in a new thread."""
    drawn = (at for at, step in enumerate(steps) if step.action is Action.TAKE and step.place == (DRAWN,))
    return any(steps[at].scope.thread or _switch_under(steps[at], steps[at + 1 :]) for at in drawn)


def _setting(step: Step, later: Sequence[Step]) -> Iterator[tuple[object, str]]:
    start = f"{step.label} holds for the whole process, and is set at {step.site}"
    if step.scope.thread:
        if not step.locks and (step.action is Action.TAKE or any(_ends(one, step) for one in later)):
            yield step.place[1:4], f"{start} by code that now runs in several threads at once"
    elif (switch := _switch_under(step, later)) and not step.locks & switch.locks:
        yield step.place[1:4], f"{start}, before {switch.site} now lets others use or change it"


def _switch_under(taken: Step, later: Sequence[Step]) -> Step | None:
    """Return the first new switch that some way reaches with no release."""
    releases = [index for index, step in enumerate(later) if _ends(step, taken)]
    for index, switch in enumerate(later):
        if switch.action is Action.NEW_SWITCH:
            way = taken.scope.branches | switch.scope.branches
            is_released = any(one < index and _is_sure(later[one], way, taken) for one in releases)
            if not is_released and (taken.action is Action.TAKE or any(one > index for one in releases)):
                return switch
    return None


def _is_sure(release: Step, way: frozenset[tuple[int, bool]], taken: Step) -> bool:
    """Check that a release is on the way. A setting is often restored in either arm of a test."""
    return release.scope.branches <= way or taken.place[0] == PROCESS


def _ends(step: Step, taken: Step) -> bool:
    return step.action is Action.RELEASE and (
        starts_with(taken.place, step.place) or starts_with(step.place, taken.place)
    )
