"""The options of the commands that take a user's own script and environment."""

import sys
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from tlslab.base.errors import UsageError
from tlslab.base.limits import MAX_SAMPLES
from tlslab.base.masking import secrets
from tlslab.base.progress import say
from tlslab.cli import options as shared
from tlslab.cli.options import number, writable

if TYPE_CHECKING:
    from tlslab.engine.fix_options import FixOptions
    from tlslab.engine.user_environment import UserEnvironment
    from tlslab.spec.cell import Request, Service
    from tlslab.spec.user_script import UserRun

Words = Annotated[
    list[str] | None,
    Argument(metavar="[SCRIPT [-- ARG...] | -- COMMAND...]", help="Default: the lab's concurrent fetch."),
]
Requirements = Annotated[
    list[Path] | None,
    Option(
        "-r",
        "--requirement",
        metavar="FILE",
        help="A pip freeze, requirements, a lock or pyproject.toml. Default: the script's inline metadata.",
    ),
]
Refresh = Annotated[bool, Option("--refresh", help="Resolve again, instead of using the remembered lock.")]
Expect = Annotated[str | None, Option(metavar="VERDICT", help="Exit with 1 on any other verdict.")]
FailOn = Annotated[
    str | None, Option(metavar="KIND,...|any", help="Exit with 1 on such a finding, or if the run fails.")
]
WriteFix = Annotated[
    Path | None, Option(metavar="FILE", callback=writable, help="Write the best safe fix as a diff.")
]
UnsafeFixes = Annotated[
    bool, Option("--unsafe-fixes", help="Let --write-fix write an unsafe fix, if there is no safe one.")
]
Test = Annotated[
    str | None,
    Option(
        metavar="COMMAND",
        help="Your tests, as a shell command. What passes without a fix must pass with it. "
        "A run may take 15 minutes, or a longer --timeout.",
    ),
]
ANY_PYTHON = "Any CPython from 2.6 on, such as 2.7 or 3.12.4. Default: by the script's inline metadata."


@dataclass(frozen=True)
class RunFlags:
    """How the user's code is run, and against what."""

    env: Annotated[
        list[str] | None,
        Option(metavar="NAME[=VALUE]", help="Set a variable, or pass yours on. Its value is kept secret."),
    ] = None
    env_file: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Set the variables in a file, read as python-dotenv reads it."),
    ] = None
    load: Annotated[
        str | None, Option(metavar="URL", help="Send the service --count requests at once, on loopback.")
    ] = None
    method: Annotated[
        str | None,
        Option("-X", "--request", metavar="METHOD", help="The load's method. Default: GET, or POST with -d."),
    ] = None
    headers: Annotated[
        list[str] | None,
        Option("-H", "--header", metavar="HEADER|@FILE", help="A header of the load, as in curl."),
    ] = None
    data: Annotated[
        list[str] | None, Option("-d", "--data", metavar="DATA|@FILE", help="The load's body, as in curl.")
    ] = None
    drive: Annotated[
        str | None,
        Option(metavar="COMMAND", help="In place of --load: a shell command that makes the service work."),
    ] = None
    service: Annotated[
        list[str] | None,
        Option(
            metavar="postgres|redis[=V]",
            help="A fresh database for each run. Sets DATABASE_URL or REDIS_URL, unless you do.",
        ),
    ] = None
    setup: Annotated[
        list[str] | None,
        Option(
            metavar="COMMAND",
            help="A shell command to run once, first. Every run gets a copy of what it left.",
        ),
    ] = None
    count: shared.Count = None
    soak: Annotated[bool, Option("--soak", help="Repeat the service's load, to find leaks.")] = False
    timeout: shared.Timeout = None
    server: shared.Server = None
    inject: shared.Inject = None
    delay: shared.Delay = None
    proto: shared.Proto = None
    require_sni: Annotated[
        bool, Option("--require-sni", help="Show a client without SNI another host's certificate.")
    ] = False
    network: Annotated[
        Literal["lab", "host"] | None,
        Option(
            case_sensitive=False,
            help="lab: every host name leads to the lab's server, and nothing else can be reached. "
            "The default in Docker, for repro's commands and with --routes. host: the real network.",
        ),
    ] = None
    routes: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="What those hosts answer: a HAR file, a VCR.py cassette, or routes in TOML or JSON: "
            '{"routes": [{"host": "*.example", '
            '"path": "/v1/*", "status": 200, "headers": {}, "body": "text", "delay": 0}]}',
        ),
    ] = None

    def of(self, words: list[str] | None, expect: str | None = None, has_grid: bool = False) -> "UserRun":
        """Return the run of these words: a script with its arguments or, after `--`, a command."""
        from tlslab.analysis.status import checked_verdict
        from tlslab.spec.cell import ServerProfile
        from tlslab.spec.expand import Choices
        from tlslab.spec.injections import is_all, read_injection
        from tlslab.spec.servers import ALL, checked_name
        from tlslab.spec.user_script import UserRun

        if sys.argv[-1] == "--" and not words:
            raise UsageError("the command after `--` is missing. Give one such as: -- uvicorn api:app")
        profile = None if self.server is None or checked_name(self.server, has_grid) == ALL else self.server
        secrets.remember_command([*(words or ()), self.load or ""])
        self._check_commands()
        settings, routes = self._settings(), self._routes()
        is_grid = has_grid and is_all(self.inject)
        inject = None if self.inject is None or is_grid else read_injection(self.inject)
        network = "lab" if self.routes or self.service or self.setup or self.inject else self.network
        choices = Choices(None, None, self.count, self.delay, self.proto, self.timeout)
        return UserRun(
            words=tuple(words or ()),
            is_command=bool(words and sys.argv[-len(words) - 1] == "--"),
            settings=settings,
            env_files=tuple(self.env_file or ()),
            url=self.load,
            server=ServerProfile(
                self.proto or "https", self.require_sni, profile, network, routes, inject=inject
            ),
            choices=replace(choices, server=self.server, inject=self.inject),
            expect=checked_verdict(expect),
            request=self._request(),
            drive=self.drive,
            services=self._services(),
            setup_commands=tuple(self.setup or ()),
            soak=self.soak,
        )

    def _check_commands(self) -> None:
        if self.drive is not None and self.load is not None:
            raise UsageError("--drive takes the place of --load. Give one of them.")
        if self.soak and self.drive is None and self.load is None:
            raise UsageError(
                "--soak repeats a service's load, so it needs --load or --drive. "
                "A script that loops is judged as it is."
            )
        if self.network == "host" and self.inject is not None:
            raise UsageError("--inject needs --network lab: the lab spoils no network but its own.")
        if self.network == "host" and (self.service or self.setup):
            flag = "--service" if self.service else "--setup"
            raise UsageError(f"{flag} needs --network lab: under host, it could meet your own databases.")
        commands = [("--setup", command) for command in self.setup or ()]
        for flag, command in commands if self.drive is None else [*commands, ("--drive", self.drive)]:
            secrets.remember_command([flag, command])
            if not command.strip():
                raise UsageError(f"{flag} is empty. Give it a shell command, in quotes.")

    def _request(self) -> "Request":
        from tlslab.spec.cell import Request

        if self.method is None and not (self.headers or self.data):
            return Request()
        if self.load is None:
            raise UsageError("-X, -H and -d say what --load sends, so they need --load URL.")
        from tlslab.spec.load_request import read_request

        return read_request(self.method, self.headers or (), self.data or ())

    def _services(self) -> "tuple[Service, ...]":
        from tlslab.spec.services import checked_services

        return checked_services(self.service or ())

    def _settings(self) -> tuple[tuple[str, str], ...]:
        if not (self.env or self.env_file):
            return ()
        from tlslab.spec.settings import read_settings

        return read_settings(self.env or (), self.env_file or (), say)

    def _routes(self) -> str | None:
        if not self.routes:
            return None
        from tlslab.spec.routes import read_routes

        if self.network == "host":
            raise UsageError("--routes needs --network lab: under host, names lead to the real hosts.")
        return read_routes(self.routes)


@dataclass(frozen=True)
class EnvironmentFlags:
    """How the user's environment is rebuilt, and which of their files go into it."""

    openssl: Annotated[
        str | None, Option(metavar="V", help="Default: the OpenSSL of that Python's time.")
    ] = None
    as_of: Annotated[
        datetime | None,
        Option(formats=["%Y-%m-%d"], metavar="DATE", help="Resolve as the index stood that day."),
    ] = None
    package: Annotated[
        str | None, Option(metavar="NAME", help="A member of the uv workspace in -r. Default: as `uv sync`.")
    ] = None
    extra: Annotated[list[str] | None, Option(metavar="NAME", help="An extra of the project in -r.")] = None
    group: Annotated[list[str] | None, Option(metavar="NAME", help="A dependency group of it.")] = None
    no_default_groups: Annotated[
        bool, Option("--no-default-groups", help="Leave out the groups that its tool installs, such as dev.")
    ] = False
    skip: Annotated[list[str] | None, Option(metavar="NAME", help="Leave this package out.")] = None
    skip_unavailable: Annotated[
        bool, Option("--skip-unavailable", help="Leave out every line that cannot be rebuilt.")
    ] = False
    extras: Annotated[
        list[Path] | None,
        Option("--with", metavar="PATH", help="A module, package or data. For a command, the default is `.`"),
    ] = None
    repeat: Annotated[
        int, Option(parser=number(int, 1, MAX_SAMPLES), metavar="N", help="Run it N times, to catch a race.")
    ] = 1

    @property
    def samples(self) -> int | None:
        """What --repeat makes of a stage's samples."""
        return self.repeat if self.repeat > 1 else None

    def check_beside_a_stage(self, run: "UserRun", requirements: list[Path] | None) -> None:
        of_run = (
            requirements,
            run.words[1:],
            run.settings,
            run.is_service,
            run.server.routes,
            run.services,
            run.setup_commands,
        )
        has_network = run.server.network and not run.choices.inject
        if any(of_run) or has_network or replace(self, repeat=1) != EnvironmentFlags():
            raise UsageError(
                "-r and the options that choose packages, --openssl, --with, --env, --load, --network and "
                "--routes go with a SCRIPT or a command. A stage has its own."
            )

    def of(
        self,
        run: "UserRun",
        python: str | None,
        requirements: list[Path] | None,
        image: str | None = None,
        compose: str | None = None,
    ) -> "UserEnvironment":
        from tlslab.engine.user_environment import UserEnvironment, sources_of
        from tlslab.spec.requirements import Parts

        notes: list[str] = []
        if image is None and compose is None:
            python, requirements, notes = sources_of(run, python, requirements or (), self.package)
        extras, groups = tuple(self.extra or ()), tuple(self.group or ())
        return UserEnvironment(
            run=run,
            python=python,
            image=image,
            compose=compose,
            requirements=requirements or (),
            parts=Parts(extras, groups, not self.no_default_groups, self.package),
            openssl=self.openssl,
            as_of=self.as_of.date() if self.as_of else None,
            repeat=self.repeat,
            extras=self.extras or (),
            skip=self.skip or (),
            skip_unavailable=self.skip_unavailable,
            notes=notes,
        )


@dataclass(frozen=True)
class SearchFlags:
    """The search for a fix."""

    budget: shared.Budget = None
    tries: Annotated[
        list[str] | None, Option("--try", metavar="PIN|FILE", help="An idea of your own: a pin, or a diff.")
    ] = None
    write_fix: WriteFix = None
    unsafe_fixes: UnsafeFixes = False
    test: Test = None
    allow_side_effects: shared.SideEffects = False

    def options(self) -> "FixOptions":
        from tlslab.engine.fix_options import FixOptions

        return FixOptions(
            self.budget,
            self.tries or (),
            self.write_fix,
            self.allow_side_effects,
            self.unsafe_fixes,
            self.test,
        )
