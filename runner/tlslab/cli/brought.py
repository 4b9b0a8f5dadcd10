"""The options by which a user brings an environment, which repro and bisect share."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tlslab.base.errors import UsageError
from tlslab.base.limits import MAX_SAMPLES
from tlslab.base.progress import say
from tlslab.cli.options import number

if TYPE_CHECKING:
    from tlslab.engine.session import Lab
    from tlslab.spec.cell import Cell
    from tlslab.spec.expand import Choices
    from tlslab.spec.requirements import Freeze

Requirements = Annotated[
    list[Path] | None,
    Option("-r", "--requirement", metavar="FILE", help="A pip freeze, or any requirements file."),
]
OpenSSL = Annotated[str | None, Option(metavar="V", help="Default: the OpenSSL of that Python's time.")]
AsOf = Annotated[
    datetime | None, Option(formats=["%Y-%m-%d"], metavar="DATE", help="Resolve as the index stood that day.")
]
RequireSni = Annotated[
    bool, Option("--require-sni", help="Show a client without SNI another host's certificate.")
]
Repeat = Annotated[
    int, Option(parser=number(int, 1, MAX_SAMPLES), metavar="N", help="Run it N times, to catch a race.")
]
With = Annotated[
    list[Path] | None, Option("--with", metavar="PATH", help="A module, package or data of the script's.")
]
Skip = Annotated[list[str] | None, Option(metavar="NAME", help="Leave this package out.")]
SkipUnavailable = Annotated[
    bool, Option("--skip-unavailable", help="Leave out every line that cannot be rebuilt.")
]
Refresh = Annotated[bool, Option("--refresh", help="Resolve again, instead of using the remembered lock.")]


@dataclass(frozen=True)
class Brought:
    script: Path | None
    python: str
    choices: "Choices"
    requirements: list[Path] | None
    openssl: str | None
    as_of: datetime | None
    require_sni: bool
    repeat: int
    extras: list[Path] | None
    skip: list[str] | None
    skip_unavailable: bool

    def read(self) -> tuple["Cell", "Freeze"]:
        """All that can be checked without the network."""
        from tlslab.spec.cell import Cell, Recipe
        from tlslab.spec.requirements import read_freeze
        from tlslab.spec.stage import OPENSSL_VERSION, PYTHON_VERSION
        from tlslab.spec.user_script import with_script

        if not PYTHON_VERSION.fullmatch(self.python):
            raise UsageError(f"--python {self.python!r} should be a version, such as 2.7 or 3.12.4")
        if self.openssl is not None and not OPENSSL_VERSION.fullmatch(self.openssl):
            raise UsageError(f"--openssl {self.openssl!r} should be a version, such as 1.1.1w or 3.0")
        cell = Cell(
            id=f"{self.script.name if self.script else 'fetch'}/py{self.python}",
            stage=None,
            environment=Recipe(self.python, self.openssl, as_of=self.as_of.date() if self.as_of else None),
            proto=self.choices.proto or "https",
            timeout=self.choices.timeout,
            require_sni=self.require_sni,
            samples=self.repeat,
        )
        if self.script:
            cell = with_script(cell, self.script, self.extras or [], self.choices)
        freeze = read_freeze(self.requirements or [])
        if self.requirements and not (freeze.requirements or freeze.unrebuildable):
            say(f"warning: {', '.join(map(str, self.requirements))} names no package. Did `pip freeze` fail?")
        return cell, freeze

    def rebuild(self, lab: "Lab", cell: "Cell", freeze: "Freeze") -> "Cell":
        from tlslab.engine.rebuild import rebuilt
        from tlslab.spec.user_script import with_lab_fetch

        lab.start_server(cell)
        cell = rebuilt(lab, cell, freeze, self.skip or [], self.skip_unavailable)
        place = lab.place(cell)
        assert place.environment
        why = "" if self.openssl else ", the OpenSSL of its time (--openssl picks another)"
        say(f"environment: {place.environment.lock}{why}")
        if self.script:
            reach = "your rights" if lab.backend is lab.local else "no network but the lab's"
            say(f"the script runs with {reach}")
        return cell if self.script else with_lab_fetch(cell, place.packages, self.choices)
