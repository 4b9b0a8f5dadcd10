"""All that a run did to the world outside it: its requests, its answers, its output and its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tlslab.execution.driver import DriverEnd
from tlslab.execution.events import Event, Start
from tlslab.execution.observation import Observation
from tlslab.execution.service import Answer
from tlslab.execution.transcript import Transcript
from tlslab.execution.written_files import written_in


class LibraryLog(Event):
    """A message that code other than the user's has logged."""

    KIND = "library-log"
    text: str
    is_format: bool = False
    is_error: bool = False
    """It was logged as one, after the first request."""


@dataclass(frozen=True, repr=False)
class Behaviour:
    transcript: Transcript = field(default_factory=Transcript)
    answers: Sequence[Answer] = ()
    output: str = ""
    library_logs: Sequence[LibraryLog] = ()
    files: Mapping[str, str] | None = None
    """The content of each that it wrote. None if that could not be seen."""
    folder: str = ""
    """Its working folder, whose path may differ from run to run."""


def behaviour_of(seen: Observation) -> Behaviour | None:
    if seen.transcript is None:
        return None
    start = seen.first(Start)
    return Behaviour(
        seen.transcript,
        seen.of(Answer),
        "\n".join([seen.output[: seen.stopped_at], *(end.output for end in seen.of(DriverEnd))]),
        seen.of(LibraryLog),
        written_in(seen),
        start.folder if start else "",
    )
