"""Turns the observation of a run into its judgement, and joins the judgements of repeated runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median, mode

from tlslab.analysis import findings, growth, patches, profile_notes, service_load, tracebacks
from tlslab.analysis.activity import activity_in
from tlslab.analysis.awaited import awaited_in
from tlslab.analysis.failure import failure_in
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.stuck_calls import unmoved_programs
from tlslab.analysis.typed_finding import Evidence
from tlslab.analysis.verdict import UNGATED, Held, judge
from tlslab.execution import events
from tlslab.execution.behaviour import behaviour_of
from tlslab.execution.observation import Observation
from tlslab.results.model import BROKEN, NOT_RUN, Sample, Settings, Timing, Verdict
from tlslab.spec.cell import Cell

KEPT_OUTPUT = 8000
MOST_STACKS = 20
_TIMES = ("seconds", "cpu_seconds", "fastest_cpu_seconds")
NO_TRAFFIC = (
    "No request reached the lab's server. Point the script's requests at os.environ[\"TLSLAB_URL\"] + "
    '"/delay/1", with verify=os.environ["TLSLAB_CA"]. Or, under --network lab, call any host by name.'
)


def not_run(cell: Cell, verdict: Verdict, reason: str | None = None) -> Judgement:
    return Judgement(verdict=verdict.value, error=reason, settings=_settings(cell))


def _settings(cell: Cell) -> Settings:
    return Settings(
        count=cell.load.count,
        overlap=cell.load.overlap,
        delay=cell.load.delay,
        proto=cell.server.proto,
        timeout=cell.time_limit,
        server=cell.server.name,
        inject=str(cell.server.inject) if cell.server.inject else None,
        soak=cell.load.soak,
        network=cell.server.network,
        env=[name for name, _ in cell.workload.settings],
        services=list(map(str, cell.workload.services)),
    )


def result_of(cell: Cell, seen: Observation, held: Held = UNGATED) -> Judgement:
    """Judge a run, as far as its own observation goes. `with_findings` completes that."""
    run = judge(cell, seen, held)
    peak = seen.ledger.peak_in_flight
    gated = {"timed_peak": peak, "gate_peak": held.peak, "stayed_alone": held.stayed_alone}
    run = run.but(
        verdict=str(run.verdict),
        settings=_settings(cell),
        server=seen.ledger.model_copy(update=gated | {"peak_in_flight": max(peak, held.peak or 0)}),
        load=service_load.load_of(cell.load, seen),
        behaviour=behaviour_of(seen),
    )
    for add in (_with_ending, _with_probes_reports, _with_timings):
        run = add(run, seen)
    warnings = dict.fromkeys(event.text for event in seen.of(events.ProbeWarning))
    return run.but(warnings=[*warnings, *_advice(cell, run, seen)])


def with_findings(
    cell: Cell, run: Judgement, seen: Observation, is_watched: bool, patching: Observation | None = None
) -> Judgement:
    """Add a run's findings, and the warnings that rest on them. `patching` had the timeline watcher."""
    if patching:
        run = patches.with_timeline(run, patching)
    activity = activity_in(seen, patching) if is_watched and not seen.has_moved_clock else None
    run = run.but(failure=failure_in(seen, patching), awaited=awaited_in(seen), activity=activity)
    run = run.but(leaks_judged=growth.is_judged(seen))
    run = run.but(findings=findings.find(Evidence(cell, run, seen, patching), is_watched))
    return run.with_warnings(*profile_notes.warnings(run))


def _advice(cell: Cell, run: Judgement, seen: Observation) -> Iterator[str]:
    """Yield what to change in a run that could not show much."""
    if unmoved_programs(seen):
        return
    if run.verdict == Verdict.INCONCLUSIVE and seen.timed_out and seen.ledger.requests:
        yield f"It was still making progress after {cell.time_limit or 0:g} s. Raise --timeout."
    elif run.verdict == Verdict.INCONCLUSIVE:
        yield _no_traffic(cell, run)
    elif run.verdict == Verdict.HANG and not cell.load.is_service and (port := seen.first(events.Holds)):
        yield f"It was listening on {port.what}. To load a service, give --load URL."
    elif _called_another_host(cell, run):
        yield NO_TRAFFIC


def _called_another_host(cell: Cell, run: Judgement) -> bool:
    """Check whether a user's script failed as one does that still names its production host."""
    is_users_script = not (cell.label.is_stage or cell.workload.program or cell.workload.command)
    found_the_lab = run.server.connections or run.attempts or run.server.uncalled
    failed_to_connect = any(word in (run.error or "") for word in ("Connect", "URLError", "gaierror"))
    return is_users_script and failed_to_connect and not found_the_lab


def _no_traffic(cell: Cell, run: Judgement) -> str:
    if not (cell.load.is_service or cell.workload.command):
        return NO_TRAFFIC
    if cell.server.network != "lab" and not cell.server.routes:
        return "No request reached the lab's server. With --network lab, every host name leads to it."
    if cell.load.drive:
        return "No request reached the lab's server. Have the driver ask for work that calls another host."
    where = "a path whose handler calls another host" if run.load else "the URL at which it listens"
    return f"No request reached the lab's server. For a service, give --load {where}."


def _with_ending(run: Judgement, seen: Observation) -> Judgement:
    stacks, owners = [], []
    for dump in seen.of(events.Stacks):
        process = "" if dump.pid == seen.ending.pid else f" of child process {dump.pid}"
        stacks += dump.stacks
        owners += [owner + process for owner in dump.owners]
    return run.but(
        output=seen.output[-KEPT_OUTPUT:],
        exit_status=None if seen.timed_out or seen.stopped else seen.ending.status,
        last_words=tracebacks.last_words(seen) if run.verdict == Verdict.CRASH else [],
        hang_stacks=stacks[:MOST_STACKS],
        hang_owners=owners[:MOST_STACKS],
    )


def _with_probes_reports(run: Judgement, seen: Observation) -> Judgement:
    if start := seen.first(events.Start):  # without a probe the counts are unknown, and not 0
        run = run.but(
            python=start.python,
            ca_loads=len(seen.counted(events.CaLoad)),
            contexts=len(seen.counted(events.NewContext)),
            attempts=sum({event.pid: event.count for event in seen.of(events.Attempts)}.values()),
        )
    openssl, bundled = seen.first(events.OpenSSL), seen.first(events.CryptographyOpenSSL)
    profiles: dict[str, list[str]] = {}
    for line in seen.of(events.Line):
        profiles.setdefault(line.section, []).append(line.text)
    return run.but(
        openssl=openssl and openssl.version,
        cryptography_openssl=bundled and bundled.version,
        classes=next((event.classes for event in reversed(seen.of(events.ClassesInUse))), run.classes),
        unverified=bool(seen.of(events.Unverified)),
        notes={note.name: note.value for note in seen.of(events.Note)},
        profiles=profiles,
    )


def _with_timings(run: Judgement, seen: Observation) -> Judgement:
    parts: dict[str, Timing] = {}
    for work in seen.of(events.Work):
        part = parts.setdefault(work.name or "", Timing(seconds=0, cpu_seconds=0))
        part.seconds += work.seconds
        part.cpu_seconds += work.cpu_seconds
    marked = parts.pop("", seen.ending)
    cpu_seconds = round(marked.cpu_seconds, 6)
    return run.but(
        parts=parts,
        seconds=round(marked.seconds, 6),
        cpu_seconds=cpu_seconds,
        fastest_cpu_seconds=min(seen.marked_cpu, default=cpu_seconds),
    )


def combined(runs: Sequence[Judgement]) -> Judgement:
    """Join repeated runs into one judgement, with the medians of their figures."""
    if unbuilt := [run for run in runs if run.verdict in NOT_RUN]:
        return unbuilt[0]
    typical = _typical(runs)
    return typical.but(
        samples=[Sample(**{key: getattr(run, key) for key in Sample.model_fields}) for run in runs],
        reached=sorted({what for run in runs for what in run.reached}),
        **{key: median(getattr(run, key) or 0 for run in runs) for key in _TIMES},
        parts={name: _median_part(runs, name) for name in typical.parts},
        notes={name: _median_note(runs, name, value) for name, value in typical.notes.items()},
    )


def _typical(runs: Sequence[Judgement]) -> Judgement:
    """Return a run with the commonest failure if any failed, since a race that shows once is a fault."""
    tally = Counter(run.verdict for run in runs)
    verdict = max(tally, key=lambda verdict: (verdict in BROKEN, tally[verdict]))
    alike = [run for run in runs if run.verdict == verdict]
    error = mode(run.error for run in alike)
    return next(run for run in alike if run.error == error)


def _median_part(runs: Sequence[Judgement], name: str) -> Timing:
    timings = [run.parts[name] for run in runs if name in run.parts]
    return Timing(
        seconds=median(timing.seconds for timing in timings),
        cpu_seconds=median(timing.cpu_seconds for timing in timings),
    )


def _median_note(runs: Sequence[Judgement], name: str, otherwise: float | str) -> float | str:
    numbers = [value for run in runs if isinstance(value := run.notes.get(name), int | float)]
    return median(numbers) if numbers else otherwise
