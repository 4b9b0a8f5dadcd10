"""Runs a cell under an injection again, sparing what has been tested, until a round finds a fault."""

import json
from collections.abc import Callable

from tlslab.analysis import findings
from tlslab.analysis.findings.untested import Untested
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import BROKEN, Injected

MOST_ROUNDS = 16


def _has_a_fault(run: Judgement) -> bool:
    return run.verdict in BROKEN or any(
        one.needs_fix and not one.WATCHERS for one in findings.typed(run.findings)
    )


def in_rounds(first: Judgement, run: Callable[[str], Judgement]) -> Judgement:
    """Return the round with a fault, or else the first, with the waits of all. `run` takes a round's JSON."""
    rounds = [first]
    while (last := rounds[-1].server.injected) and last.next_round and len(rounds) < MOST_ROUNDS:
        if _has_a_fault(rounds[-1]):
            break
        rounds.append(run(json.dumps(last.next_round, sort_keys=True)))
    if not (last and first.server.injected and rounds[1:]):
        return first
    if _has_a_fault(rounds[-1]):
        return _with(rounds[-1], last.model_copy(update={"rounds": len(rounds)}))
    waits = [wait for one in rounds if one.server.injected for wait in one.server.injected.waits]
    update = {"rounds": len(rounds), "waits": waits, "next_round": last.next_round}
    update["last_round"] = last.model_dump(exclude={"waits"}, exclude_defaults=True)
    if last.next_round or (rounds[-1].exit_status is None and first.exit_status is not None):
        why = f"the lab stops after {MOST_ROUNDS} rounds" if last.next_round else "the script did not end"
        gap = Untested(text=f"Later calls went untested: with the tested ones answered, {why}.")
        first = first.but(findings=[*first.findings, gap])
    assert first.server.injected
    return _with(first, first.server.injected.model_copy(update=update))


def _with(run: Judgement, injected: Injected) -> Judgement:
    return run.but(server=run.server.model_copy(update={"injected": injected}))
