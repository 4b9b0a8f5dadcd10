"""Leads from the files that differ between two ends to the change that matters."""

import contextlib
from collections.abc import Mapping

from tlslab.environments.release_files import Differences
from tlslab.fixes.library_change.ends import Ends
from tlslab.fixes.library_change.experiments import Experiments
from tlslab.fixes.library_change.hunks import FAULTY, Hunk, Module, hunks_of, units_of
from tlslab.fixes.library_change.mixture_runs import MixtureRuns
from tlslab.fixes.library_change.relevance import Clues
from tlslab.fixes.library_change.wording import MOST_NAMED, Wording
from tlslab.fixes.source.source_file import SourceFile, Unsuitable
from tlslab.results.model import LibraryChange
from tlslab.search.runner import Runner
from tlslab.search.trials import Baseline

_MOST_BYTES = 3_000_000
_MOST_BYTES_WITHOUT_RUNS = 400_000
_SHARE_FOR_READING = 0.25


class ReleaseComparison:
    def __init__(
        self, runner: Runner, baseline: Baseline, ends: Ends, differences: Mapping[str, Differences]
    ) -> None:
        """Read the releases. `differences` has those of each package that moved."""
        self._runner = runner
        self._ends = ends
        self._differences = differences
        self._clues = Clues(ends[FAULTY].result)
        self._hunks = self._read()
        self._runs = MixtureRuns(runner, baseline, ends, self._hunks)
        self._experiments = Experiments(self._runs, self._hunks, self._clues)

    def _read(self) -> list[Hunk]:
        """Compare the files, those that the run points at first, for a share of the time."""
        budget, differences = self._runner.budget, self._differences
        files = [(package, *file) for package, one in differences.items() for file in one.python.items()]
        room = _MOST_BYTES_WITHOUT_RUNS if budget.is_spent else _MOST_BYTES
        kept_for_runs = budget.left * (1 - _SHARE_FOR_READING)
        hunks: list[Hunk] = []
        for package, path, contents in sorted(files, key=lambda file: -self._clues.weight_of_file(*file[1:])):
            room -= sum(len(content or b"") for content in contents)
            if hunks and (room < 0 or budget.left < kept_for_runs):
                break
            with contextlib.suppress(Unsuitable, RecursionError):
                sources = (None if content is None else SourceFile(path, content) for content in contents)
                hunks += hunks_of(Module(package, path, tuple(sources)))
        return hunks

    def confirm(self) -> None:
        """Run mixtures, for as long as the runner's budget lasts."""
        if self._hunks and not self._runner.budget.is_spent:
            self._experiments.run()

    @property
    def result(self) -> LibraryChange:
        """What is known so far."""
        wording, least = Wording(self._ends), self._runs.least
        if least and (self._experiments.is_reduced or len(units_of(least.hunks)) <= MOST_NAMED):
            return wording.confirmed(least)
        possible = [hunk for hunk in self._hunks if hunk not in self._runs.without_effect]
        if plain := self._clues.plainly_on_the_path(least.hunks if least else possible):
            return wording.unconfirmed(*plain)
        compiled = [name for name, one in self._differences.items() if one.has_compiled and not least]
        package = least.hunks[0].module.package if least else next(iter(self._differences))
        return wording.unknown(package, compiled)
