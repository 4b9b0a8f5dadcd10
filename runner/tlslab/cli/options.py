"""Options that several commands share, each with its check."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, CallbackParam, Option

from tlslab.base import outputs
from tlslab.base.limits import MAX_COUNT, MAX_SAMPLES, MAX_SECONDS


def number(kind: type[int] | type[float], low: float, high: float) -> Callable[[str], float]:
    """Return a parser of numbers in a range. Its message names the value, as typer's own does not."""

    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if low <= kind(text) <= high:
                return kind(text)
        noun = "whole number" if kind is int else "number"
        raise BadParameter(f"{text!r} is not a {noun} from {low} to {high}")

    return parse


def writable(path: Path | None, param: CallbackParam) -> Path | None:
    """Check and declare an output before the command begins, so that a long run is not lost at its end."""
    if not path:
        return None
    if path.is_dir():
        raise BadParameter(f"{path} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise BadParameter(f"{path} cannot be written: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BadParameter(f"{path} cannot be written: permission denied")
    outputs.declare(param.opts[0], path)
    return path


def result_file(path: Path | None, param: CallbackParam) -> Path | None:
    if str(path).lstrip().startswith(("{", "[", "@")):  # curl's --json, whose value may hold secrets
        raise BadParameter("it names the result file. To send JSON, give it with -d.")
    return writable(path, param)


seconds = number(float, 0, MAX_SECONDS)
BackendName = Literal["auto", "docker", "local"]
Stage = Annotated[str, Argument(metavar="STAGE", help="A number, a name or a folder.")]
Stages = Annotated[list[str] | None, Argument(metavar="[STAGE]...", help="Numbers, names, folders, or all.")]
Pythons = Annotated[
    str | None, Option("--python", metavar="V", help="Such as 2.7,3.7, or all. Default: the stage's.")
]
Variant = Annotated[str | None, Option(metavar="NAME", help="One of the stage's variants.")]
Count = Annotated[
    int | None, Option(parser=number(int, 1, MAX_COUNT), metavar="N", help="How many requests, or CA loads.")
]
Delay = Annotated[float | None, Option(parser=seconds, metavar="S", help="How long each answer takes.")]
Proto = Annotated[
    Literal["https", "http", "http2"] | None,
    Option(case_sensitive=False, help="The protocol of TLSLAB_URL. http2 is HTTPS that offers HTTP/2."),
]
Server = Annotated[
    str | None,
    Option(metavar="PROFILE|all", help="How the server behaves. `tlslab list --servers` has the names."),
]
Inject = Annotated[
    str | None,
    Option(
        metavar="KIND[=TIME]|all",
        help="A fault of the network: latency, slow-dns, dead-ipv6, stall, drip, reset, idle-drop, "
        "rate-limit or outage.",
    ),
]
Untrusted = Annotated[
    bool, Option("--untrusted", help="A stranger's stage: run it in Docker alone, or refuse.")
]
StageEnv = Annotated[
    list[str] | None, Option(metavar="NAME[=VALUE]", help="Set a variable. Its value is kept secret.")
]
Samples = Annotated[
    int | None, Option(parser=number(int, 1, MAX_SAMPLES), metavar="N", help="Runs of each cell.")
]
Backend = Annotated[
    BackendName, Option(case_sensitive=False, help="auto is docker if an engine answers, else local.")
]
Timeout = Annotated[
    float | None, Option(parser=number(float, 0.001, MAX_SECONDS), metavar="S", help="The limit for one run.")
]
Json = Annotated[
    Path | None, Option("--json", metavar="FILE", callback=result_file, help="Write the result file.")
]
Verbose = Annotated[bool, Option("--verbose", help="Print the whole account, and not one screen of it.")]
Budget = Annotated[
    float | None,
    Option(
        parser=seconds,
        metavar="SECONDS",
        help="How long to search beyond the listed remedies. Default: 120. 0 is no search.",
    ),
]
SideEffects = Annotated[
    bool, Option("--allow-side-effects", help="Seal no run: each may act on your files and services.")
]
