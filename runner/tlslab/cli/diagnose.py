"""The commands for a user's own environment: repro and doctor."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tlslab.base.errors import UsageError
from tlslab.cli import environment_options as own
from tlslab.cli import options as shared

if TYPE_CHECKING:
    from tlslab.cli.printers import Form

_PID_HELP = "Sample a running process and its workers, for --timeout seconds. Default: 10."
_Compose = Annotated[
    str | None,
    Option(metavar="FILE:SERVICE", help="That service of a Compose file, with those that it depends on."),
]


def _form(fixing: own.SearchFlags, verbose: bool) -> "Form":
    from tlslab.cli.printers import Form

    return Form(not verbose, verdict_first=True, ideas=fixing.tries or (), wants_patch=bool(fixing.write_fix))


def repro(
    running: own.RunFlags,
    rebuilding: own.EnvironmentFlags,
    fixing: own.SearchFlags,
    words: own.Words = None,
    python: Annotated[str | None, Option(metavar="V", help=own.ANY_PYTHON)] = None,
    requirements: own.Requirements = None,
    image: Annotated[
        str | None, Option("--image", metavar="IMAGE", help="Your Docker image, instead of --python and -r.")
    ] = None,
    compose: _Compose = None,
    expect: own.Expect = None,
    fail_on: own.FailOn = None,
    save: Annotated[
        Path | None, Option(metavar="DIR", help="Write a stage folder that others can run.")
    ] = None,
    shrink: Annotated[bool, Option("--shrink", help="Save only the packages that the fault needs.")] = False,
    refresh: own.Refresh = False,
    backend: shared.Backend = "auto",
    json: shared.Json = None,
    verbose: shared.Verbose = False,
) -> None:
    """Rebuild an environment, run a script or a service in it, and search for the fix.

    Your code runs unsealed once at most, and only on the host's network. A sealed run keeps no writes,
    and reaches only the lab's server. That is at TLSLAB_URL and, under --network lab, at every host name.
    """
    from tlslab.analysis import status
    from tlslab.cli import printing
    from tlslab.commands.repro import ReproRequest, repro

    kinds = status.checked_kinds(fail_on, is_injected=running.inject is not None)
    environment = rebuilding.of(
        running.of(words, expect, has_grid=True), python, requirements, image, compose
    )
    with printing.open_session(backend, json, refresh, _form(fixing, verbose)) as session:
        results = repro(session, ReproRequest(environment, fixing.options(), save, shrink))
    printing.finish(results, kinds)


def doctor(
    running: own.RunFlags,
    fixing: own.SearchFlags,
    words: own.Words = None,
    interpreter: Annotated[
        str | None, Option(metavar="PATH", help="Default: the active environment's.")
    ] = None,
    pid: Annotated[int | None, Option("--pid", min=1, metavar="PID", help=_PID_HELP)] = None,
    compose: _Compose = None,
    expect: own.Expect = None,
    fail_on: own.FailOn = None,
    backend: Annotated[
        shared.BackendName, Option(help="Where a copy is rebuilt, for remedies that change packages.")
    ] = "auto",
    json: shared.Json = None,
    verbose: shared.Verbose = False,
) -> None:
    """Examine an existing environment in place, and change nothing in it.

    Runs the lab's fetch, a script, or a command: with --load until that is answered, else until it ends
    or Ctrl-C stops it. The first run has your rights, and every other is sealed.
    Requests to TLSLAB_URL need the CA in the file TLSLAB_CA. With --compose, it does what repro does.
    """
    from tlslab.analysis import status
    from tlslab.cli import printing

    kinds = status.checked_kinds(fail_on, is_injected=running.inject is not None)
    if compose is not None:
        from tlslab.commands.repro import ReproRequest, repro

        if interpreter or pid:
            raise UsageError("--compose runs the service's own image. Leave out --interpreter and --pid.")
        run = running.of(words, expect, has_grid=True)
        environment = own.EnvironmentFlags().of(run, None, None, compose=compose)
        with printing.open_session(backend, json, form=_form(fixing, verbose)) as session:
            results = repro(session, ReproRequest(environment, fixing.options()))
    elif pid is not None:
        from tlslab.commands.doctor_pid import doctor_pid

        count = running.count if running.load else None
        for_pid = own.RunFlags(load=running.load, count=count, timeout=running.timeout)
        for_pid = replace(for_pid, method=running.method, headers=running.headers, data=running.data)
        if words or interpreter or expect or fixing != own.SearchFlags() or running != for_pid:
            raise UsageError(
                "--pid runs nothing itself. "
                "It goes only with --load, -X, -H, -d, --count, --timeout, --fail-on, --json and --verbose."
            )
        with printing.open_session("local", json, form=_form(fixing, verbose)) as session:
            results = doctor_pid(session, pid, running.of(None).load, printing.stop_signal())
    else:
        from tlslab.commands.doctor import DoctorRequest, doctor

        run = running.of(words, expect, has_grid=True)
        request = DoctorRequest(run, interpreter, fixing.options(), printing.stop_signal)
        where = "local" if backend == "auto" else backend
        with printing.open_session(where, json, form=_form(fixing, verbose)) as session:
            results = doctor(session, request)
    printing.finish(results, kinds)
