"""The commands for a user's own environment: repro and doctor."""

import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tlslab.base.errors import UsageError
from tlslab.cli import environment as own
from tlslab.cli import options as shared
from tlslab.cli.options import BackendName


def repro(
    python: own.AnyPython,
    script: Annotated[Path | None, Argument(help="Default: the lab's concurrent fetch.")] = None,
    requirements: own.Requirements = None,
    openssl: own.OpenSSL = None,
    as_of: own.AsOf = None,
    require_sni: own.RequireSni = False,
    expect: own.Expect = None,
    fail_on: own.FailOn = None,
    budget: shared.Budget = None,
    tries: own.Try = None,
    write_fix: own.WriteFix = None,
    allow_side_effects: shared.SideEffects = False,
    repeat: own.Repeat = 1,
    extras: own.With = None,
    save: Annotated[
        Path | None, Option(metavar="DIR", help="Write a stage folder that others can run.")
    ] = None,
    shrink: Annotated[bool, Option("--shrink", help="Save only the packages that the fault needs.")] = False,
    skip: own.Skip = None,
    skip_unavailable: own.SkipUnavailable = False,
    refresh: own.Refresh = False,
    count: shared.Count = None,
    delay: shared.Delay = None,
    proto: shared.Proto = None,
    backend: shared.Backend = BackendName.AUTO,
    timeout: shared.Timeout = None,
    json: shared.Json = None,
) -> None:
    """Rebuild an environment from its freeze, run a script in it, and search for the fix.

    The script is your code. The local backend runs it with your rights; docker gives it no
    network but the lab's. It finds the lab's server in TLSLAB_URL.
    """
    from tlslab.cli import session
    from tlslab.commands import status
    from tlslab.commands.environment import UserEnvironment
    from tlslab.commands.ideas import FixOptions
    from tlslab.commands.repro import ReproRequest, repro
    from tlslab.spec.expand import Choices

    kinds = status.checked_kinds(fail_on)
    environment = UserEnvironment(
        python=python,
        script=script,
        requirements=requirements or (),
        choices=Choices(count=count, delay=delay, proto=proto and proto.value, timeout=timeout),
        openssl=openssl,
        as_of=as_of.date() if as_of else None,
        require_sni=require_sni,
        repeat=repeat,
        extras=extras or (),
        skip=skip or (),
        skip_unavailable=skip_unavailable,
        expect=status.checked_verdict(expect),
    )
    fixing = FixOptions(budget, tries or (), write_fix, allow_side_effects)
    with session.opened(backend, json, refresh, verdict_first=True) as opened:
        results = repro(opened, ReproRequest(environment, fixing, save, shrink))
    session.finish(results, kinds)


def doctor(
    words: Annotated[list[str] | None, Argument(metavar="[SCRIPT | -- COMMAND...]")] = None,
    interpreter: Annotated[
        str | None, Option(metavar="PATH", help="Default: the active environment's.")
    ] = None,
    pid: Annotated[
        int | None,
        Option(
            "--pid",
            min=1,
            metavar="PID",
            help="Sample a running process and its workers, for --timeout seconds. Default: 10.",
        ),
    ] = None,
    require_sni: own.RequireSni = False,
    expect: own.Expect = None,
    fail_on: own.FailOn = None,
    budget: shared.Budget = None,
    tries: own.Try = None,
    write_fix: own.WriteFix = None,
    allow_side_effects: shared.SideEffects = False,
    count: shared.Count = None,
    delay: shared.Delay = None,
    backend: Annotated[
        BackendName, Option(help="Where a copy is rebuilt, for remedies that change packages.")
    ] = BackendName.AUTO,
    timeout: shared.Timeout = None,
    json: shared.Json = None,
) -> None:
    """Examine an existing environment in place, and change nothing in it.

    Runs the lab's fetch, a script, or a command until it ends or Ctrl-C stops it. They run with
    your rights. Requests to TLSLAB_URL need the CA in the file TLSLAB_CA.
    """
    if pid is not None:
        for_a_run = (words, interpreter, require_sni, budget, tries, write_fix, count, delay, expect)
        _attach(pid, timeout, json, fail_on, any(for_a_run) or allow_side_effects)

    from tlslab.cli import session
    from tlslab.commands import status
    from tlslab.commands.doctor import DoctorRequest, doctor
    from tlslab.commands.ideas import FixOptions
    from tlslab.spec.expand import Choices

    kinds = status.checked_kinds(fail_on)
    request = DoctorRequest(
        words=words or (),
        is_command=bool(words) and sys.argv[-len(words or []) - 1] == "--",
        interpreter=interpreter,
        choices=Choices(count=count, delay=delay, timeout=timeout),
        require_sni=require_sni,
        expect=status.checked_verdict(expect),
        fixing=FixOptions(budget, tries or (), write_fix, allow_side_effects),
    )
    with session.opened(
        "local" if backend == BackendName.AUTO else backend, json, verdict_first=True
    ) as opened:
        for number in (signal.SIGINT, signal.SIGTERM) if request.is_command else ():
            signal.signal(number, lambda *_: request.stop.set())
        results = doctor(opened, request)
    session.finish(results, kinds)


def _attach(pid: int, seconds: float | None, json: Path | None, fail_on: str | None, has_more: bool) -> None:
    from tlslab.cli import session
    from tlslab.commands import status
    from tlslab.commands.attach import attach

    if has_more:
        raise UsageError("--pid runs nothing itself. It goes only with --timeout, --fail-on and --json.")
    kinds, stop = status.checked_kinds(fail_on), threading.Event()
    with session.opened("local", json) as opened:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        results = attach(opened, pid, seconds, stop)
    session.finish(results, kinds)
