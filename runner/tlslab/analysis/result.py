"""Turns a cell, and what was seen of it, into its entry in the result file."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Any

from tlslab.analysis import service_load, tracebacks
from tlslab.analysis.verdict import UNGATED, Held, judge
from tlslab.execution import events
from tlslab.execution.observation import Observation
from tlslab.results.model import BROKEN, NOT_RUN, CellResult, Sample, Settings, Timing, Verdict
from tlslab.spec.cell import Cell

KEPT_OUTPUT = 8000
MOST_STACKS = 20
NO_TRAFFIC = (
    "No request reached the lab's server. Point the script's requests at os.environ[\"TLSLAB_URL\"] + "
    '"/delay/1", with verify=os.environ["TLSLAB_CA"]. Or, under --network lab, call any host by name.'
)


def labels_of(cell: Cell) -> dict[str, Any]:
    """Return the keys of a result that come from the cell's label and remarks, and not from a run."""
    label, remarks = cell.label, cell.remarks
    return {
        "id": label.id,
        "stage": label.subject if label.is_stage else None,
        "variant": label.change or label.variant,
        "role": label.role,
        "expected": remarks.expect,
        "skipped_packages": list(remarks.skipped),
        "highlight": list(remarks.highlight),
        "note": remarks.note,
        "published": remarks.published,
    }


def not_run(cell: Cell, verdict: Verdict, reason: str | None = None) -> CellResult:
    load = cell.load
    settings = Settings(
        count=load.count,
        overlap=load.overlap,
        delay=load.delay,
        proto=cell.server.proto,
        timeout=cell.time_limit,
        server=cell.server.name,
        network=cell.server.network,
        env=[name for name, _ in cell.workload.settings],
    )
    return CellResult(**labels_of(cell), verdict=verdict.value, error=reason, settings=settings)


def result_of(cell: Cell, seen: Observation, held: Held = UNGATED) -> CellResult:
    judgement = judge(cell, seen, held)
    result = not_run(cell, judgement.verdict, judgement.error)
    result.error_stack, result.error_source = judgement.stack, judgement.source
    peak = seen.ledger.peak_in_flight
    gated = {"timed_peak": peak, "gate_peak": held.peak, "stayed_alone": held.stayed_alone}
    result.server = seen.ledger.model_copy(update=gated | {"peak_in_flight": max(peak, held.peak or 0)})
    result.load = service_load.load_of(cell.load, seen)
    _add_ending(result, seen)
    _add_probes_reports(result, seen)
    _add_timings(result, seen)

    result.warnings = list(dict.fromkeys(event.text for event in seen.of(events.ProbeWarning)))
    is_users_script = not (cell.label.is_stage or cell.workload.program or cell.workload.command)
    if judgement.verdict == Verdict.INCONCLUSIVE:
        late = f"It was still making progress after {cell.time_limit or 0:g} s. Raise --timeout."
        result.warnings.append(late if seen.timed_out and seen.ledger.requests else _no_traffic(cell, result))
    elif result.verdict == Verdict.HANG and not cell.load.url and (ports := _ports(seen)):
        result.warnings.append(f"It was listening on {ports[0]}. To load a service, give --load URL.")
    elif is_users_script and not (seen.ledger.connections or result.attempts) and _failed_to_connect(result):
        result.warnings += [] if seen.ledger.uncalled else [NO_TRAFFIC]  # its names did lead to the lab
    return result


def _no_traffic(cell: Cell, result: CellResult) -> str:
    if not (cell.load.url or cell.workload.command):
        return NO_TRAFFIC
    if cell.server.network != "lab" and not cell.server.routes:
        return "No request reached the lab's server. With --network lab, every host name leads to it."
    where = "a path whose handler calls another host" if result.load else "the URL at which it listens"
    return f"No request reached the lab's server. For a service, give --load {where}."


def _add_ending(result: CellResult, seen: Observation) -> None:
    result.output = seen.output[-KEPT_OUTPUT:]
    result.exit_status = None if seen.timed_out or seen.stopped else seen.ending.status
    if result.verdict == Verdict.CRASH:
        result.last_words = tracebacks.last_words(seen)
    for dump in seen.of(events.Stacks):
        process = "" if dump.pid == seen.ending.pid else f" of child process {dump.pid}"
        result.hang_stacks += dump.stacks
        result.hang_owners += [owner + process for owner in dump.owners]
    del result.hang_stacks[MOST_STACKS:], result.hang_owners[MOST_STACKS:]


def _add_probes_reports(result: CellResult, seen: Observation) -> None:
    if start := seen.first(events.Start):
        result.python = start.python
        result.ca_loads = len(seen.counted(events.CaLoad))
        result.contexts = len(seen.counted(events.NewContext))
        result.attempts = sum({event.pid: event.count for event in seen.of(events.Attempts)}.values())
    if openssl := seen.first(events.OpenSSL):
        result.openssl = openssl.version
    if bundled := seen.first(events.CryptographyOpenSSL):
        result.cryptography_openssl = bundled.version
    for event in seen.of(events.ClassesInUse)[-1:]:
        result.classes = event.classes
    result.unverified = bool(seen.of(events.Unverified))
    result.notes = {note.name: note.value for note in seen.of(events.Note)}
    for line in seen.of(events.Line):
        result.profiles.setdefault(line.section, []).append(line.text)


def _ports(seen: Observation) -> list[str]:
    return [event.what for event in seen.of(events.Holds)]


def _failed_to_connect(result: CellResult) -> bool:
    """True for the errors of a script that still names its production host."""
    return any(word in (result.error or "") for word in ("Connect", "URLError", "gaierror"))


def _add_timings(result: CellResult, seen: Observation) -> None:
    for work in seen.of(events.Work):
        part = result.parts.setdefault(work.name or "", Timing(seconds=0, cpu_seconds=0))
        part.seconds += work.seconds
        part.cpu_seconds += work.cpu_seconds
    marked = result.parts.pop("", Timing(seconds=seen.ending.seconds, cpu_seconds=seen.ending.cpu_seconds))
    result.seconds, result.cpu_seconds = round(marked.seconds, 6), round(marked.cpu_seconds, 6)
    result.fastest_cpu_seconds = min(seen.marked_cpu, default=result.cpu_seconds)


def combined(runs: Sequence[CellResult]) -> CellResult:
    """Join repeats into one cell. A race that shows once is a fault, so the commonest failure stands."""
    if unbuilt := [run for run in runs if run.verdict in NOT_RUN]:
        return unbuilt[0]
    tally = Counter(run.verdict for run in runs)
    verdict = max(tally, key=lambda verdict: (verdict in BROKEN, tally[verdict]))
    alike = [run for run in runs if run.verdict == verdict]
    error = Counter(run.error for run in alike).most_common(1)[0][0]
    result = next(run for run in alike if run.error == error).model_copy(deep=True)
    result.samples = [Sample(**{key: getattr(run, key) for key in Sample.model_fields}) for run in runs]
    result.reached = sorted({what for run in runs for what in run.reached})
    result.seconds = median(run.seconds or 0 for run in runs)
    result.cpu_seconds = median(run.cpu_seconds or 0 for run in runs)
    result.fastest_cpu_seconds = median(run.fastest_cpu_seconds or 0 for run in runs)
    for name in result.parts:
        timings = [run.parts[name] for run in runs if name in run.parts]
        result.parts[name] = Timing(
            seconds=median(timing.seconds for timing in timings),
            cpu_seconds=median(timing.cpu_seconds for timing in timings),
        )
    for name in result.notes:
        if numbers := [value for run in runs if isinstance(value := run.notes.get(name), int | float)]:
            result.notes[name] = median(numbers)
    return result
