"""An environment that a user brings, with the script to run in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from tlslab.base.errors import UsageError
from tlslab.engine.rebuild import rebuilt
from tlslab.engine.session import Session
from tlslab.spec.cell import Cell, Label, Load, Recipe, Remarks, Sampling, ServerProfile
from tlslab.spec.expand import Choices
from tlslab.spec.requirements import Freeze, read_freeze
from tlslab.spec.stage import OPENSSL_VERSION, PYTHON_VERSION
from tlslab.spec.user_script import with_lab_fetch, with_script


@dataclass(frozen=True)
class UserEnvironment:
    python: str
    script: Path | None = None
    requirements: Sequence[Path] = ()
    choices: Choices = Choices()  # noqa: RUF009
    openssl: str | None = None
    as_of: date | None = None
    require_sni: bool = False
    repeat: int = 1
    extras: Sequence[Path] = ()
    skip: Sequence[str] = ()
    skip_unavailable: bool = False
    expect: str | None = None

    def __post_init__(self) -> None:
        """Check all that can be checked without the network."""
        if not PYTHON_VERSION.fullmatch(self.python):
            raise UsageError(f"--python {self.python!r} should be a version, such as 2.7 or 3.12.4")
        if self.openssl is not None and not OPENSSL_VERSION.fullmatch(self.openssl):
            raise UsageError(f"--openssl {self.openssl!r} should be a version, such as 1.1.1w or 3.0")
        _ = self.cell, self.freeze

    @cached_property
    def cell(self) -> Cell:
        """The cell without its packages."""
        cell = Cell(
            Label(self.script.name if self.script else "fetch", python=self.python),
            Recipe(self.python, self.openssl, as_of=self.as_of),
            server=ServerProfile(self.choices.proto or "https", self.require_sni),
            load=Load(timeout=self.choices.timeout),
            sampling=Sampling(self.repeat),
            remarks=Remarks(expect=self.expect),
        )
        return with_script(cell, self.script, self.extras, self.choices) if self.script else cell

    @cached_property
    def freeze(self) -> Freeze:
        return read_freeze(self.requirements)

    def rebuilt(self, session: Session) -> Cell:
        builder, say = session.builder, session.progress.say_once
        if self.requirements and not (self.freeze.requirements or self.freeze.unrebuildable):
            say(f"warning: {', '.join(map(str, self.requirements))} names no package. Did `pip freeze` fail?")
        builder.start_server(self.cell)
        cell = rebuilt(builder, self.cell, self.freeze, self.skip, self.skip_unavailable)
        built = builder.build(cell)
        assert built.environment
        why = "" if self.openssl else ", the lab's default for it (--openssl picks another)"
        say(f"environment: {built.environment.lock}{why}")
        if not self.script:
            return with_lab_fetch(cell, built.packages, self.choices)
        reach = "no network but the lab's" if built.backend.is_isolated else "your rights"
        say(f"the script runs with {reach}")
        return cell
