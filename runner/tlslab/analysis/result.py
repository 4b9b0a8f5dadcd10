"""From a cell and what was seen of it to its entry in the result file."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from tlslab.analysis import costs
from tlslab.analysis.verdict import judge
from tlslab.execution.observation import Observation, frames
from tlslab.results.model import BROKEN, CellResult, Classes, Sample, Settings, Timing, Verdict
from tlslab.spec.cell import Cell

KEPT_OUTPUT = 8000
NO_TRAFFIC = (
    'The script sent nothing to the lab\'s server. Point its requests at os.environ["TLSLAB_URL"] + '
    '"/delay/1", with verify=os.environ["TLSLAB_CA"].'
)


def not_run(cell: Cell, verdict: Verdict, reason: str | None = None) -> CellResult:
    return CellResult(
        id=cell.id,
        stage=cell.stage,
        variant=cell.variant,
        role=cell.role,
        verdict=verdict.value,
        error=reason,
        expected=cell.expect,
        settings=Settings(
            count=cell.count,
            overlap=cell.overlap,
            delay=cell.delay,
            proto=cell.proto,
            timeout=cell.time_limit,
        ),
        skipped_packages=list(cell.skipped),
        highlight=list(cell.highlight),
        note=cell.note,
        published=cell.published,
    )


def result_of(cell: Cell, seen: Observation, gate_peak: int | None = None) -> CellResult:
    judgement = judge(cell, seen, gate_peak)
    result = not_run(cell, judgement.verdict, judgement.error)
    result.error_stack = judgement.stack
    result.python = seen.first("start", "python")
    result.openssl = seen.first("openssl", "version")
    result.cryptography_openssl = seen.first("cryptography-openssl", "version")
    result.server = seen.ledger.model_copy(
        update={"gate_peak": gate_peak, "peak_in_flight": max(seen.ledger.peak_in_flight, gate_peak or 0)}
    )
    for event in seen.of("classes")[-1:]:
        result.classes = Classes(**event["classes"])
    result.unverified = bool(seen.of("unverified"))
    result.output = seen.output[-KEPT_OUTPUT:]
    result.hang_stacks = [frames(stack) for event in seen.of("stacks") for stack in event["stacks"]][:20]
    result.notes = {event["name"]: event["value"] for event in seen.of("note")}
    for event in seen.of("line"):
        result.profiles.setdefault(event["section"], []).append(event["text"])

    parts = _timings(seen)
    whole = Timing(seconds=seen.ending.seconds, cpu_seconds=seen.ending.cpu_seconds)
    marked = parts.pop("", whole)
    result.seconds, result.cpu_seconds = round(marked.seconds, 6), round(marked.cpu_seconds, 6)
    result.parts = parts
    result.fastest_cpu_seconds = min(seen.marked_cpu, default=result.cpu_seconds)
    if result.python:
        result.ca_loads = len(costs.counted(seen, "ca-load"))
        result.contexts = len(costs.counted(seen, "context"))

    result.warnings = list(dict.fromkeys(event["text"] for event in seen.of("probe-warning")))
    if judgement.verdict == Verdict.INCONCLUSIVE:
        late = f"It was still making progress after {cell.time_limit or 0:g} s. Raise --timeout."
        result.warnings.append(late if seen.timed_out else NO_TRAFFIC)
    elif (
        cell.stage is None and not cell.program and not seen.ledger.connections and _failed_to_connect(result)
    ):
        result.warnings.append(NO_TRAFFIC)
    return result


def _failed_to_connect(result: CellResult) -> bool:
    """As a script does that still names its production host."""
    return any(word in (result.error or "") for word in ("Connect", "URLError", "gaierror"))


def _timings(seen: Observation) -> dict[str, Timing]:
    parts: dict[str, Timing] = {}
    for event in seen.of("work"):
        part = parts.setdefault(event.get("name") or "", Timing(seconds=0, cpu_seconds=0))
        part.seconds += event["seconds"]
        part.cpu_seconds += event["cpu_seconds"]
    return parts


def combined(runs: Sequence[CellResult]) -> CellResult:
    """Repeats as one cell. A race that shows once is a fault, so the commonest failure outranks a pass."""
    tally = Counter(run.verdict for run in runs)
    verdict = max(tally, key=lambda verdict: (verdict in BROKEN, tally[verdict]))
    alike = [run for run in runs if run.verdict == verdict]
    error = Counter(run.error for run in alike).most_common(1)[0][0]
    result = next(run for run in alike if run.error == error).model_copy(deep=True)
    result.samples = [Sample(**{key: getattr(run, key) for key in Sample.model_fields}) for run in runs]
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
