"""Says how often the user's code ran on the real system, and why no more runs were made."""

from tlslab.base.text import plural
from tlslab.reports import format
from tlslab.results.model import CellResult, Sealing

_MOST_NAMED = 5
_FLAG = "--allow-side-effects"
NO_SEAL = f"Without a seal, each further run could repeat its side effects, so none is made without {_FLAG}."


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"


def counts(sealing: Sealing) -> str:
    if not sealing.unsealed_runs:
        return f"Your code ran unsealed 0 times, and sealed {_times(sealing.sealed_runs)}."
    sealed = f", and sealed {_times(sealing.sealed_runs)}" if sealing.sealed_runs else ""
    return f"Your code ran unsealed {_times(sealing.unsealed_runs)}{sealed}."


def paragraph(sealing: Sealing | None) -> str:
    if not (sealing and (sealing.sealed_runs or sealing.unsealed_runs)):
        return ""
    sentences = [counts(sealing)]
    if sealing.sealed_runs:
        sentences.append("A sealed run keeps none of its writes, and reaches only the lab's server.")
    if sealing.obstacle:
        sentences.append(
            f"This system cannot seal a run ({sealing.obstacle}), so the lab did not repeat it. "
            f"For more runs, use Docker (tlslab repro --backend docker) or, if they are harmless, {_FLAG}."
        )
    return " ".join(sentences)


def _likely_cause(cell: CellResult) -> str:
    if cell.reached:
        reached = format.listed(cell.reached, _MOST_NAMED, ", ")
        return f"The first run reached {reached}, which sealed runs cannot."
    if cell.server.connections and "certificate verify failed" in (cell.error or ""):
        return "Sealed runs trust the lab's CA. Your own Python needs the file that TLSLAB_CA names."
    return "It may need a real host or socket, or files as they were before the first run."


def not_reproduced(cell: CellResult, sealed: list[CellResult]) -> str:
    """Say that the real run's fault showed in none of these runs, and what they showed."""
    errors = [run.error for run in sealed if run.error]
    verdicts = " or ".join(dict.fromkeys(run.verdict for run in sealed))
    ending = f": {format.first_line(errors[0]).rstrip('.')}" if errors else ""
    return (
        f"The first run's fault showed in none of {plural(len(sealed), 'sealed run')}, so the lab stopped "
        f"(their verdict was {verdicts}{ending}). {_likely_cause(cell)} "
        f"If repeating the real run is harmless, pass {_FLAG}."
    )
