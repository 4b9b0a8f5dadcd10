"""Chooses mixtures of two releases to run, to find the fewest hunks that make a fault come or go."""

import ast
import contextlib
from collections.abc import Iterator, Mapping, Sequence

from tlslab.fixes.library_change.hunks import Hunk, Unit, units_of
from tlslab.fixes.library_change.mixing import Place
from tlslab.fixes.library_change.mixture_runs import MixtureRuns, TimeIsUp
from tlslab.fixes.library_change.relevance import Clues
from tlslab.search.reduction import needed

_MOST_SIDE_BY_SIDE = 5
_MANY_UNITS = 8


class Experiments:
    """Widens a choice of hunks until it holds, and then reduces it: by files, by units and by hunks."""

    def __init__(self, runs: MixtureRuns, hunks: Sequence[Hunk], clues: Clues) -> None:
        self._runs = runs
        self._hunks = hunks
        self._clues = clues
        self.is_reduced = False
        """Each unit of the least mixture is needed."""

    def run(self) -> None:
        with contextlib.suppress(TimeIsUp), contextlib.closing(self._runs) as runs:
            if runs.bases and any(runs.any_holds(runs.bases, choices) for choices in self._choices()):
                self._reduce()

    def _choices(self) -> Iterator[list[list[Unit]]]:
        """Yield ever wider choices of units: those that the run points at, those that ran, and all."""
        weights = self._clues.weights(self._hunks)
        units = units_of(sorted(self._hunks, key=lambda hunk: -weights[hunk]))
        pointed_at = [unit for unit in units if weights[unit[0]]]
        yield [pointed_at[:1]]
        others = [unit for unit in units if not weights[unit[0]]]
        if len(pointed_at) <= _MANY_UNITS:
            yield [pointed_at]
        if others[1:]:
            # A module whose import failed has not reached its mark.
            modules = (hunk.module for hunk in self._hunks if self._clues.is_on_a_stack(hunk.module.name))
            turns: dict[Place, int] = {**dict.fromkeys(modules, 1), **self._runs.reached()}
            others.sort(key=lambda unit: (_only_names(unit), -_turn_of(unit, turns)))
            yield [[*pointed_at, *(one for one in others if _turn_of(one, turns) and not _only_names(one))]]
        yield [[*pointed_at, *others]]

    def _reduce(self) -> None:
        runs = self._runs
        assert runs.least
        base, units = runs.least.base, units_of(runs.least.hunks)

        def holds(chosen: list[Unit]) -> bool:
            return runs.any_holds([base], [chosen])

        if len(units) > _MANY_UNITS:  # what changed in one file tends to work only together
            files = dict.fromkeys(unit[0].module for unit in units)
            by_file = [tuple(hunk for hunk in runs.least.hunks if hunk.module is one) for one in files]
            units = units_of([hunk for file in needed(by_file, holds) for hunk in file])
        units = needed(units, holds)
        self.is_reduced = True
        singles: list[Unit] = [(hunk,) for unit in units for hunk in unit]
        if not runs.is_quick and len(singles) <= _MOST_SIDE_BY_SIDE:  # those that fail only wait
            runs.any_holds([base], [[single] for single in singles])
        else:
            needed(singles, holds)


def _turn_of(unit: Unit, turns: Mapping[Place, int]) -> int:
    """Return how late a unit was first reached, or 0 if it was not."""
    hunk = unit[0]
    places: list[Place] = [part.function for part in hunk.parts if part.function]
    return max(turns.get(place, 0) for place in places or [hunk.module])


def _only_names(unit: Unit) -> bool:
    """Check for an import, or a class or a file of one side only. What uses one brings it as a helper."""
    hunk = unit[0]
    nodes = [node for part in hunk.parts for node in part.nodes]
    return hunk.is_import or (len(nodes) == 1 and isinstance(nodes[0], ast.ClassDef | ast.Module))
