"""What a service did with its load, in words."""

from statistics import median

from tlslab.base.text import plural
from tlslab.reports import format
from tlslab.results.model import CellResult, Driver, LoadResult, own_frame
from tlslab.spec.load_url import place_of


def answers(load: LoadResult) -> str:
    """Describe the answers, as in "status 500 to 3 requests, and no answer to 2 requests"."""
    parts = [f"{_answer(name)} to {plural(count, 'request')}" for name, count in load.answers.items()]
    return ", and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _answer(name: str) -> str:
    if name.isdigit():
        return f"status {name}"
    return name if name == "no answer" else f"no answer ({name})"


def sentence(cell: CellResult, load: LoadResult) -> str:
    """Say how the load went, after a verdict that is about the service's own requests."""
    if load.driver:
        took = "" if load.seconds is None else f" took {format.seconds(load.seconds)}"
        took = f" ran {load.rounds} times, and{took}" if took and load.rounds > 1 else took
        return f"Its driver{took}.{_latency(cell, load)}" if took else ""
    if not load.listened:
        return f"It never listened on {place_of(load.url)}."
    took = "" if load.seconds is None else f", in {format.seconds(load.seconds)}"
    repeated = f", sent {load.rounds} times," if load.rounds > 1 else ""
    return (
        f"Under the load{repeated} it gave {answers(load)}{took}.{_latency(cell, load)}"
        if load.answers
        else ""
    )


def _latency(cell: CellResult, load: LoadResult) -> str:
    if load.median_latency is None or load.worst_latency is None:
        return ""
    middle, worst = format.seconds(load.median_latency), format.seconds(load.worst_latency)
    upstream = [span.end - span.start for span in cell.server.spans if span.answered]
    beside = f"; the upstreams took {format.seconds(median(upstream))} a request" if upstream else ""
    return f" Callers waited {middle} at the median and {worst} at worst{beside}."


def _of_driver(cell: CellResult, driver: Driver, cause: str) -> str:
    if driver.status is None:
        return f"ended before its driver did.{cause or _ending(cell)}"
    said = format.first_line(driver.output.strip().rpartition("\n")[2])
    how = f"exit status {driver.status}" if driver.status > 0 else f"signal {-driver.status}"
    return f"fails its driver, which ended with {how}{format.full_stop(f': {said}') if said else '.'}{cause}"


def failure(cell: CellResult, load: LoadResult) -> str:
    """Return what follows the name of a service that failed its clients."""
    own = own_frame(cell.error_stack)
    error = format.full_stop(format.first_line(cell.error or ""))
    cause = f" It fails{f' at {own}' if own else ''} with {error}" if cell.error_stack else ""
    if load.driver:
        return _of_driver(cell, load.driver, cause)
    if load.answers:
        return f"fails under load: it gave {answers(load)}.{cause}"
    if load.listened:
        return f"ended before it got its load.{cause or _ending(cell)}"
    never = f"never listened on {place_of(load.url)}."
    if ports := ", ".join(map(str, load.other_ports)):
        return f"{never} It listens on port {ports}: give that to --load.{cause}"
    return never + (cause or _ending(cell))


def _ending(cell: CellResult) -> str:
    if cell.exit_status is None:
        return ""
    if cell.exit_status == 0:
        return " It ended normally. A service must stay in the foreground."
    said = format.first_line(cell.output.strip().rpartition("\n")[2])
    return f" It ended with exit status {cell.exit_status}" + (format.full_stop(f": {said}") if said else ".")
