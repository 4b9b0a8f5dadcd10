"""The entry point: the list of commands, and every way for one to end."""

import contextlib
import io
import itertools
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from tlslab.backends.docker import endpoint
from tlslab.backends.local.server_process import started_early
from tlslab.base.errors import Exit, Failure, from_os_error
from tlslab.base.progress import say
from tlslab.base.python_path import ignore_pythonpath
from tlslab.cli import comparing, diagnose, matrix, stages, upkeep
from tlslab.cli.groups import GroupedHelp, flattened
from tlslab.version import version

_COMMANDS: dict[str, Callable[..., None]] = {
    "run": stages.run,
    "explain": stages.explain,
    "repro": diagnose.repro,
    "doctor": diagnose.doctor,
    "matrix": matrix.matrix,
    "bisect": comparing.bisect,
    "blame": comparing.blame,
    "report": upkeep.report,
    "list": stages.list_stages,
    "shell": stages.shell,
    "serve": upkeep.serve,
    "lock": upkeep.lock,
    "build": upkeep.build,
    "compose": upkeep.compose,
    "clean": upkeep.clean,
}
_WITH_A_SERVER = ("run", "explain", "repro", "doctor", "matrix", "bisect", "blame", "shell")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"tlslab {version()}")
        raise typer.Exit


def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Why is HTTPS slow, or broken, in this Python environment, and what fixes it?

    Start with `tlslab run 2`, then `tlslab explain 2`.
    """


def _app(words: list[str]) -> typer.Typer:
    """Return the command line's parser. If the words name a command, it knows that one alone."""
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback()(_about)
    for name in words[:1] if words and words[0] in _COMMANDS else _COMMANDS:
        # Without a summary of its own, a command's first line is cut to fit.
        summary = (_COMMANDS[name].__doc__ or "").partition("\n")[0]
        app.command(name, cls=GroupedHelp, short_help=summary)(flattened(_COMMANDS[name]))
    return app


def _expects_local_server(words: list[str]) -> bool:
    """Guess, before the options are parsed. A wrong guess costs only time."""
    if not words or words[0] not in _WITH_A_SERVER or "--help" in words:
        return False
    options = [part for word in words for part in word.split("=", 1)]
    backend = dict(itertools.pairwise(options)).get("--backend", "auto")
    if words[0] == "doctor":
        return "--pid" not in options
    return backend == "local" or (backend == "auto" and endpoint.has_no_socket())


def _with_default_flame(words: list[str]) -> list[str]:
    """Give a bare --flame its default. typer has no option whose value may be left out."""
    following = [*words[1:], "--"]
    return [
        "--flame=flame.svg"
        if words[0] == "explain" and word == "--flame" and after.startswith("--")
        else word
        for word, after in zip(words, following, strict=False)
    ]


def _status() -> int:
    try:
        words = _with_default_flame(sys.argv[1:])
        _app(words)(words, prog_name="tlslab")
    except SystemExit as done:
        return int(done.code or 0)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except (Failure, OSError) as error:
        failure = from_os_error(error) if isinstance(error, OSError) else error
        say(f"tlslab: {failure}")
        return failure.status
    return Exit.DONE


def main() -> None:
    ignore_pythonpath()
    sys.excepthook = lambda *raised: say("".join(traceback.format_exception(*raised)).rstrip())
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with started_early() if _expects_local_server(sys.argv[1:]) else contextlib.nullcontext():
        status = _status()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)  # threads that were cut off in mid-download must not hold up the end, or speak
