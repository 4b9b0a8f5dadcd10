"""Format 1 of stage.toml."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from packaging.requirements import Requirement
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from tlslab.base import outputs
from tlslab.base.data import STAGES
from tlslab.base.errors import UsageError
from tlslab.base.files import read_toml
from tlslab.base.limits import MAX_COUNT, MAX_SAMPLES, MAX_SECONDS
from tlslab.results.model import Verdict
from tlslab.spec.axes import Axis, read_axes
from tlslab.spec.confinement import check_files, check_packages, refusal
from tlslab.spec.injections import is_all, read_injection
from tlslab.spec.own_project import OwnProject
from tlslab.spec.release import OPENSSL_VERSION, PYTHON_VERSION
from tlslab.spec.repository import repository_of
from tlslab.spec.servers import ALL, checked_name
from tlslab.spec.settings import VARIABLE_NAME

_MOMENT = re.compile(r"start|first request|import [\w.]+")


def _requirement(text: str) -> str:
    requirement = Requirement(text)
    repository = repository_of(requirement)
    if requirement.url and not repository:
        raise ValueError(f"{text!r} is a URL. Only packages from an index or from git can be locked")
    if repository and repository != repository.public:
        raise ValueError(f"the URL of {requirement.name} has a log-in. Leave that to git's own settings")
    return text


def _variable_name(text: str) -> str:
    if not VARIABLE_NAME.fullmatch(text):  # it may hold a value, so it is not quoted
        raise ValueError("it should be a name such as API_KEY. A stage holds no values")
    return text


def _like(pattern: re.Pattern[str], example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not pattern.fullmatch(text):
            raise ValueError(f"{text!r} should look like {example}")
        return text

    return AfterValidator(check)


def _server(text: str, or_all: bool = False) -> str:
    try:
        return checked_name(text, or_all)
    except UsageError as error:
        raise ValueError(str(error)) from None


def _injection(text: str) -> str:
    try:
        return ALL if is_all(text) else str(read_injection(text))
    except UsageError as error:
        raise ValueError(str(error)) from None


RequirementText = Annotated[str, AfterValidator(_requirement)]
PythonVersion = Annotated[str, _like(PYTHON_VERSION, '"3.7" or "3.7.2"')]
OpenSSLVersion = Annotated[str, _like(OPENSSL_VERSION, '"3.0" or "1.1.1w"')]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Moment = Annotated[str, _like(_MOMENT, '"start", "first request" or "import ssl"')]


class StrictTable(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class PublishedTable(StrictTable):
    figure: str
    source: str


class Against(StrictTable):
    """Keys that hold only against some of the server profiles."""

    servers: list[Annotated[str, AfterValidator(_server)]]
    args: list[str] = []
    timeout: Annotated[float, Field(gt=0, le=MAX_SECONDS)] | None = None
    expect: Verdict | None = None


class CellKeys(StrictTable):
    """Keys that the stage, a Python and a variant may each set. See `expand.merged` for who wins."""

    version: PythonVersion | None = None
    openssl: OpenSSLVersion | None = None
    packages: list[RequirementText] = []
    skip: list[str] = []
    setup: list[str] = []
    args: list[str] = []
    count: Annotated[int, Field(ge=1, le=MAX_COUNT)] | None = None
    delay: Annotated[float, Field(ge=0, le=MAX_SECONDS)] | None = None
    timeout: Annotated[float, Field(gt=0, le=MAX_SECONDS)] | None = None
    proto: Literal["https", "http", "http2"] = "https"
    overlap: bool = False
    traffic: bool = True
    require_sni: bool = False
    server: Annotated[str, AfterValidator(lambda text: _server(text, or_all=True))] | None = None
    against: list[Against] = []
    inject: Annotated[str, AfterValidator(_injection)] | None = None
    soak: bool = False
    network: Literal["lab", "host"] | None = None
    routes: str | None = None
    load: str | None = None
    method: str | None = None
    headers: list[str] = []
    data: str | None = None
    drive: str | None = None
    services: list[str] = []
    setup_commands: list[str] = []
    env: list[VariableName] = []
    expect: Verdict | None = None
    note: str | None = None


class Variant(CellKeys):
    name: Annotated[str, _like(re.compile(r"\w[\w.+-]*"), "a word, such as shared-context")]
    python: PythonVersion | None = None
    """The one Python that it runs on. By default it runs on each."""
    baseline: str | None = None
    published: PublishedTable | None = None


class ProgramTable(StrictTable):
    command: Annotated[list[str], Field(min_length=1)]
    build: list[str] = []
    needs: dict[str, str] = {}


class HostTable(StrictTable):
    modules: list[str] = []


class Remedy(StrictTable):
    """One change to try. It applies when every condition that it states holds."""

    name: str
    faults: list[Literal["blocking", "failure", "ca-loads", "discarded-connections"]]
    imported: list[str] = []
    not_imported: list[str] = []
    installed: list[str] = []
    pythons: list[str] = []
    error_mentions: str | None = None
    needs_stale_name: bool = False
    code: str = ""
    when: Moment = "start"
    install: list[RequirementText] = []
    remove: list[str] = []
    hint: str = ""


def _check_variants(variants: list[Variant]) -> None:
    names = [variant.name for variant in variants]
    for variant in variants:
        if names.count(variant.name) > 1:
            raise ValueError(f"two variants are named {variant.name!r}")
        others = [name for name in names if name != variant.name]
        if variant.baseline not in (None, *others):
            raise ValueError(f"baseline {variant.baseline!r} is not one of {', '.join(others)}")


class StageFile(CellKeys):
    format: Literal[1]
    title: str
    script: str | None = None
    command: Annotated[list[str], Field(min_length=1)] | None = None
    files: list[str] = []
    project: list[OwnProject] = []
    program: ProgramTable | None = None
    host: HostTable | None = None
    matrix: bool = False
    default_pythons: list[str] = []
    highlight: list[str] = []
    explain: str | None = None
    samples: Annotated[int, Field(ge=1, le=MAX_SAMPLES)] | None = None
    measure: Literal["cpu", "wall", "fastest"] | None = None
    python: dict[PythonVersion, CellKeys] = {}
    variant: list[Variant] = []
    remedy: list[Remedy] = []
    vary: dict[str, list[str]] = {}

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if [self.script, self.command, self.program].count(None) != 2:
            raise ValueError("a stage has exactly one of `script`, `command` and `[program]`")
        if self.command and not self.python:
            raise ValueError('`command` runs in an environment, so it needs a `[python."3.13"]` table')
        if [bool(self.python), self.host is not None, self.program is not None].count(True) != 1:
            raise ValueError('a stage has exactly one of `[python."3.13"]` tables, `[host]` and `[program]`')
        self._check_references()
        try:
            _ = self.axes
        except UsageError as error:
            raise ValueError(str(error).replace("--vary", "`vary`")) from None
        return self

    @property
    def axes(self) -> list[Axis]:
        """What `tlslab matrix` varies, unless it is told otherwise."""
        return read_axes(f"{name}={','.join(values)}" for name, values in self.vary.items())

    def _check_references(self) -> None:
        for label in self.default_pythons:
            if label not in self.python:
                raise ValueError(f"default_pythons has {label!r}; the choices are {', '.join(self.python)}")
        names = [variant.name for variant in self.variant]
        if self.explain not in (None, *names):
            raise ValueError(f"explain names {self.explain!r}; the variants are {', '.join(names) or 'none'}")
        for variant in self.variant:
            if variant.python not in (None, *self.python):
                raise ValueError(f"a variant has python {variant.python!r}, and no such table is here")
        for label in self.python or [""]:
            _check_variants(self.variants_of(label))

    def variants_of(self, python: str) -> list[Variant]:
        return [variant for variant in self.variant if variant.python in (None, python)]


@dataclass(frozen=True)
class Stage:
    folder: Path
    data: StageFile
    is_untrusted: bool = False
    """It is a stranger's, and was found to ask for nothing that a container cannot give."""

    @classmethod
    def load(cls, folder: Path, is_untrusted: bool = False) -> Self:
        if is_untrusted:
            check_files(folder.resolve(), ["stage.toml"])
        stage = cls(folder.resolve(), read_toml(folder / "stage.toml", StageFile), is_untrusted)
        if is_untrusted:
            stage._check_confinement()
        outputs.protect(stage.folder / "locks")
        return stage

    def _check_confinement(self) -> None:
        """Refuse a stage that asks for more than a container gives, in any of its tables."""
        data, folder, tables = self.data, self.folder, self.tables
        if data.program:
            raise refusal(folder, f"its [program] would run {data.program.command[0]!r} on this host")
        if data.host:
            raise refusal(folder, "its [host] table would run its script in a Python of this host")
        names = [name for table in tables for name in (*table.setup, table.routes)]
        check_files(folder, filter(None, ["locks", data.script, *data.files, *names]))
        check_packages(folder, (text for table in tables for text in (*table.packages, *table.skip)))
        check_packages(folder, (text for one in data.remedy for text in (*one.install, *one.remove)))

    @property
    def tables(self) -> list[CellKeys]:
        return [self.data, *self.data.python.values(), *self.data.variant]

    @property
    def variables(self) -> list[str]:
        """The names of the variables that it asks for."""
        return list(dict.fromkeys(name for table in self.tables for name in table.env))

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def number(self) -> int | None:
        head = self.name.partition("-")[0]
        return int(head) if head.isdecimal() else None

    @property
    def is_built_in(self) -> bool:
        return self.folder.parent == STAGES.resolve()

    @property
    def default_pythons(self) -> list[str]:
        return self.data.default_pythons or list(self.data.python)

    def file(self, name: str) -> Path:
        """Return a file of the stage's own, else one that the lab's stages share."""
        for path in (self.folder / name, STAGES / name):
            if os.path.exists(path):
                outputs.protect(path)
                return path
        raise UsageError(f"{self.folder / 'stage.toml'} names {name!r}, which is not in its folder")
