"""Adds TCP keepalive to a cure that idle-drop harms."""

import contextlib
import itertools
from dataclasses import replace

from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.problem import Problem
from tlslab.fixes.rules import tcp_keepalive
from tlslab.fixes.trial import FixTrial
from tlslab.search.proof import Prover
from tlslab.spec.change import Conflict

_MOST_EDITS = 2
_SEEN = "under idle-drop, the change without it lost a request"


def or_same(prover: Prover, problem: Problem, trial: FixTrial) -> FixTrial:
    """Return a screened cure with the further edit that saves it, or else the trial as it is."""
    if not (trial.is_cure and trial.dropped) or trial.is_users_own or trial.runs_code_first:
        return trial
    run = FaultyRun(problem.context_of(trial.cell, trial.dropped))
    for edit in itertools.islice(tcp_keepalive.edits(run), _MOST_EDITS):
        with contextlib.suppress(Conflict):
            longer = FixTrial.of(
                trial.baseline, [*trial.steps, replace(edit, observation=_SEEN)], trial.weight
            )
            if prover.screen(longer).is_cure and not (longer.dropped or longer.is_cut_short):
                return longer
    return trial
