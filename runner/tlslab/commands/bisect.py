"""`tlslab bisect`: the releases between two ends, and the cells that try them."""

from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tlslab.analysis import ends
from tlslab.analysis.ends import Criterion
from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.growth import LEAST_REQUESTS
from tlslab.analysis.judgement import Judgement
from tlslab.base.errors import LabError, UsageError
from tlslab.base.text import plural
from tlslab.engine.builder import Builder
from tlslab.engine.scheduler import build_all, run_cells
from tlslab.engine.session import Session
from tlslab.engine.user_environment import UserEnvironment
from tlslab.environments import conda
from tlslab.environments.grids.values import offered_release
from tlslab.results.model import BROKEN, NOT_RUN, Bisection, Results, Step
from tlslab.search.boundary import first_change, search
from tlslab.search.runner import Run, Watch
from tlslab.spec.cell import MEASURED_SAMPLES, Cell, Recipe, Sampling
from tlslab.spec.release import VERSION_SHAPES

Row = dict[str, Recipe]
"""The environment for each release, from the good end to the bad end."""


@dataclass(frozen=True)
class BisectRequest:
    subject: Cell | UserEnvironment
    name: str
    good: str
    bad: str
    exhaustive: bool = False
    keeps_delay: bool = False


def bisect(session: Session, request: BisectRequest) -> Results:
    """Find the first bad release. The results have no `bisection` if the ends do not differ."""
    subject = request.subject
    cell = subject if isinstance(subject, Cell) else subject.rebuilt(session)
    assert isinstance(cell.environment, Recipe)
    row = _row_of(session.builder, cell.environment, request.name, request.good, request.bad)
    cell = cell if request.keeps_delay else cell.with_short_delay()
    _Bisect(session, cell, request.name, row).run(request.exhaustive)
    return session.log.results


def is_script(subject: str) -> bool:
    return (subject.endswith(".py") or Path(subject).is_file()) and Path(subject).name != "stage.toml"


def checked_name(name: str, *versions: str) -> str:
    if name.lower() not in VERSION_SHAPES:
        try:
            canonicalize_name(name, validate=True)
        except ValueError:
            raise UsageError(f"{name!r} is not the name of a package, nor python or openssl") from None
        return name
    pattern, example = VERSION_SHAPES[name.lower()]
    for end in versions:
        if not pattern.fullmatch(end):
            raise UsageError(f"{end!r} is not a version of {name}; one looks like {example}")
    return name.lower()


def _between(everything: list[str], good: str, bad: str) -> list[str]:
    if good == bad:
        raise UsageError(f"--good and --bad are both {good}. Give two different releases.")
    first, last = everything.index(good), everything.index(bad)
    return everything[first : last + 1] if first < last else everything[last : first + 1][::-1]


def _package_row(builder: Builder, base: Recipe, name: str, good: str, bad: str) -> Row:
    index = builder.downloads.index(base.indexes)
    offered = {dist.version for dist in index.distributions(name)}
    if not offered:
        raise UsageError(f"the package index has no project {name!r}. Give a package, python or openssl.")
    releases = index.releases(name)
    found = []
    for text in (good, bad):
        try:
            version = Version(text)
        except InvalidVersion:
            raise UsageError(f"{text!r} is not a version of {name}; one looks like {max(offered)}") from None
        found.append(offered_release(version, name, offered, releases))
    everything = [str(version) for version in sorted({*releases, *found})]
    return {v: replace(base, install=(f"{name}=={v}",)) for v in _between(everything, *map(str, found))}


def _row_of(builder: Builder, base: Recipe, name: str, good: str, bad: str) -> Row:
    if name == "python":
        found = [builder.locker.interpreter(end, base.openssl).python for end in (good, bad)]
        versions = _between(conda.versions(builder.downloads, name), *found)
        return {version: replace(base, python=version, locks=None) for version in versions}
    if name == "openssl":
        lock = builder.locker.lock(base)
        pins = tuple(file.pin for file in lock.pypi)
        fixed = replace(base, python=lock.python, requirements=pins, constraints=(), locks=None)
        found = [builder.locker.interpreter(lock.python, end).conda_version(name) for end in (good, bad)]
        versions = _between(conda.versions(builder.downloads, name), *found)
        return {version: replace(fixed, openssl=version) for version in versions}
    return _package_row(builder, base, name, good, bad)


class _Bisect:
    def __init__(self, session: Session, cell: Cell, name: str, row: Row) -> None:
        self._session = session
        self._name = name
        self._versions = list(row)
        plain = cell.but(remarks=cell.remarks.but(highlight=(*cell.remarks.highlight, name)))
        self._cells = [
            plain.derived(f"{name}=={version}", "subject", f"{name}=={version}").but(
                environment=recipe,
                sampling=Sampling(1 if cell.sampling.measure else cell.sampling.samples),
            )
            for version, recipe in row.items()
        ]
        self._results: dict[int, Judgement] = {}
        self._by_cpu = self._is_watched = False
        measure = "fastest" if cell.sampling.measure == "fastest" else "cpu"
        self._timing = Sampling(max(cell.sampling.samples, MEASURED_SAMPLES), measure)

    def run(self, exhaustive: bool) -> None:
        last = len(self._cells) - 1
        self._session.log.plan(self._cells)
        self._session.progress.say(
            f"{plural(last + 1, 'release')} from {self._versions[0]} to {self._versions[-1]}; both ends first"
        )
        criterion = self._criterion(last)
        if criterion is None:
            return
        self._session.progress.say(f"the ends differ in {criterion.name}")

        def side_of(index: int) -> str:
            if index not in self._results:
                self._try([index])
            return criterion.side(self._results[index])

        if exhaustive:
            self._try(list(range(1, last)))
            good, bad = first_change([side_of(index) for index in range(last + 1)])
        else:
            good, bad = search(last + 1, side_of)
        results = self._session.log.results
        results.last_good, results.first_bad = self._versions[good], self._versions[bad]
        steps = [
            Step(version=self._versions[index], side=criterion.side(run), outcome=criterion.outcome(run))
            for index, run in sorted(self._results.items())
        ]
        undecided = self._versions[good + 1 : bad]
        results.bisection = Bisection(
            name=self._name, criterion=criterion.name, steps=steps, undecided=undecided, exhaustive=exhaustive
        )

    def _criterion(self, last: int) -> Criterion | None:
        """Run both ends, and return what differs. They are timed only if nothing else does."""
        self._try([0, last])
        for index, end in ((0, "good"), (last, "bad")):
            if (run := self._results[index]).verdict in NOT_RUN:
                raise LabError(f"the {end} end, {self._versions[index]}, did not run: {run.error}")
        good, bad = self._results[0], self._results[last]
        if good.verdict == bad.verdict not in BROKEN and (criterion := self._by_a_leak(last)):
            return criterion
        if (criterion := ends.criterion_of(good, bad)) or good.verdict in BROKEN:
            return criterion
        self._by_cpu = True
        self._try([last])
        comparison = self._results[last].comparison
        return ends.cpu_criterion(good, comparison.cpu if comparison else None)

    def _by_a_leak(self, last: int) -> Criterion | None:
        """Watch both ends if they send enough requests to show a leak, and go on so if only one has it."""
        timed = dict(self._results)
        if min(run.server.requests for run in timed.values()) < LEAST_REQUESTS:
            return None
        self._is_watched = True
        self._try([0, last])
        if Leak.count_in(self._results[0]) != Leak.count_in(self._results[last]):
            return ends.criterion_of(self._results[0], self._results[last])
        self._is_watched, self._results = False, timed
        return None

    def _try(self, indexes: list[int]) -> None:
        cells = [self._cells[index] for index in indexes]
        if self._by_cpu and cells:
            good = self._cells[0].but(sampling=self._timing)
            sides = [good, *(cell.but(sampling=self._timing.but(baseline=good.id)) for cell in cells)]
            build_all(self._session, sides)
            for index, side, result in zip([0, *indexes], sides, self._session.timed(sides), strict=True):
                self._results[index] = result
                self._session.log.keep(side, result)
        elif self._is_watched:
            runs = self._session.results(Run(cell, watch=Watch.FINDINGS) for cell in cells)
            for index, cell, result in zip(indexes, cells, runs, strict=True):
                self._results[index] = result
                self._session.log.keep(cell, result)
        else:
            self._results |= zip(indexes, run_cells(self._session, cells), strict=True)
        self._session.builder.check_servers()
