"""Says how often the user's code ran on the real system, and why no more runs were made."""

from tlslab.analysis.judgement import Judgement
from tlslab.base.text import plural
from tlslab.reports import format
from tlslab.results.model import BROKEN, Sealing

_MOST_NAMED = 5
_FLAG = "--allow-side-effects"
SEALS_OWN_ERROR = f"That error comes from the seal, so no fix was sought. {_FLAG} runs it unsealed."
NO_SEAL = f"Without a seal, each further run could repeat its side effects, so none is made without {_FLAG}."


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"


def paragraph(sealing: Sealing | None, is_brief: bool = False) -> str:
    if not (sealing and (sealing.sealed_runs or sealing.unsealed_runs)):
        return ""
    sealed = f", and sealed {_times(sealing.sealed_runs)}" if sealing.sealed_runs else ""
    sentences = [f"Your code ran unsealed {_times(sealing.unsealed_runs)}{sealed}."]
    if sealing.sealed_runs and not is_brief:
        sentences.append("A sealed run keeps none of its writes, and reaches only the lab's server.")
    if sealing.obstacle:
        sentences.append(
            f"This system cannot seal a run ({sealing.obstacle}), so the lab did not repeat it. "
            f"For more runs, use Docker (tlslab repro --backend docker) or, if they are harmless, {_FLAG}."
        )
    return " ".join(sentences)


def repeats_left_out(runs: list[Judgement]) -> str:
    """Say why these sealed runs are left out of the real run's samples."""
    difference = _outcome(runs[0]) if runs[0].verdict in BROKEN else "fewer requests"
    return (
        f"{plural(len(runs), 'sealed repeat')} did not count, for a difference that the seal may have "
        f"caused: {difference}. {_FLAG} repeats it unsealed."
    )


def _outcome(run: Judgement) -> str:
    return format.first_line(run.error).rstrip(".") if run.error else f"the verdict {run.verdict}"


def _likely_cause(cell: Judgement) -> str:
    if cell.reached:
        return f"The first run reached {format.listed(cell.reached, _MOST_NAMED)}, which sealed runs cannot."
    if cell.server.connections and "certificate verify failed" in (cell.error or ""):
        return "Sealed runs trust the lab's CA. Your own Python needs the file that TLSLAB_CA names."
    return (
        "It may need a real host or socket, or files as they were before the first run. For the files, put "
        "them back and use `tlslab repro --network lab`, which seals the first run too."
    )


def not_reproduced(cell: Judgement, sealed: list[Judgement]) -> str:
    """Say that no sealed run reproduced the real run's fault, and what they showed."""
    example = next((run for run in sealed if run.error), sealed[0])
    return (
        f"The first run's fault was reproduced in none of {plural(len(sealed), 'sealed run')}, which ended "
        f"in {_outcome(example)}, so the lab stopped. {_likely_cause(cell)} "
        f"If repeating the real run is harmless, pass {_FLAG}."
    )
