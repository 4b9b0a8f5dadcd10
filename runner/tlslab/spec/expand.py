"""From stages to cells: each Python with each variant."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from tlslab.base.errors import UsageError
from tlslab.base.files import read_input
from tlslab.results.model import HEALTHY, Published
from tlslab.spec.cell import (
    MEASURED_SAMPLES,
    Cell,
    Host,
    Label,
    Load,
    Program,
    Recipe,
    Remarks,
    Sampling,
    ServerProfile,
    Setup,
    Workload,
    free_name,
    package_name,
)
from tlslab.spec.injections import Injection, every_injection, is_all, read_injection
from tlslab.spec.load_request import request_of
from tlslab.spec.load_url import checked_url
from tlslab.spec.release import PYTHON_VERSION
from tlslab.spec.servers import ALL, PROFILES, checked_name
from tlslab.spec.services import checked_services
from tlslab.spec.settings import inherited
from tlslab.spec.stage import CellKeys, Stage, StageFile, Variant


@dataclass(frozen=True)
class Choices:
    """What the command line changes about a stage."""

    pythons: str | None = None
    variant: str | None = None
    count: int | None = None
    delay: float | None = None
    proto: str | None = None
    timeout: float | None = None
    samples: int | None = None
    server: str | None = None
    """The name of a server profile, or "all"."""
    inject: str | None = None
    """KIND, KIND=VALUE or "all"."""

    def __post_init__(self) -> None:
        if self.server == ALL and is_all(self.inject):
            raise UsageError("--server all and --inject all are two grids. Ask for one at a time.")

    @property
    def is_grid(self) -> bool:
        return self.server == ALL or is_all(self.inject)

    @property
    def python_words(self) -> list[str]:
        return list(dict.fromkeys(word for word in re.split(r"[,\s]+", self.pythons or "") if word))


def cells_of(stages: Sequence[Stage], choices: Choices) -> list[Cell]:
    _check_pythons(stages, choices.python_words)
    if choices.server is not None:
        checked_name(choices.server, or_all=True)
    cells = [
        cell
        for stage in stages
        for label, python in _pythons(stage, choices.python_words)
        for variant in (*stage.data.variants_of(label),) or (None,)
        for cell in _cells(stage, label, python, variant, choices)
    ]
    if choices.variant is None:
        return cells
    chosen = [cell for cell in cells if cell.label.variant == choices.variant]
    if not chosen:
        names = ", ".join(dict.fromkeys(cell.label.variant for cell in cells if cell.label.variant))
        raise UsageError(f"unknown variant {choices.variant!r}. The choices are: {names or 'none'}")
    return chosen


def subjects_of(stage: Stage, choices: Choices) -> list[Cell]:
    """Return the cell that shows the stage's fault, for each Python that was asked for or else once."""
    if choices.server is not None:
        checked_name(choices.server)
    if choices.inject is not None:
        read_injection(choices.inject)
    by_python: dict[str | None, list[Cell]] = {}
    for cell in cells_of([stage], choices):
        by_python.setdefault(cell.label.python if choices.pythons else None, []).append(cell)

    def rank(cell: Cell) -> tuple[bool, bool]:
        return cell.label.variant != stage.data.explain, cell.remarks.expect in (None, *HEALTHY)

    return [min(group, key=rank) for group in by_python.values()]


def rebuilt_subject_of(stage: Stage, choices: Choices, command: str) -> Cell:
    """Return the stage's one subject, for a command that changes its environment."""
    cell, *others = subjects_of(stage, choices)
    if others or not isinstance(cell.environment, Recipe):
        raise UsageError(f"{command} needs a stage whose environment the lab builds, and one --python.")
    return cell


def against_each(cell: Cell) -> list[Cell]:
    labels = {name: cell.label.but(suffixes=(*cell.label.suffixes, name)) for name in PROFILES}
    return [cell.but(label=label, server=cell.server.but(name=name)) for name, label in labels.items()]


def under_each(cell: Cell) -> list[Cell]:
    """Return the cell under each kind of injection."""
    return [injected(cell, injection) for injection in every_injection()]


def injected(cell: Cell, injection: Injection) -> Cell:
    """Return the cell under another injection than its own. Its id names that, and it expects nothing."""
    return cell.but(
        label=cell.label.but(suffixes=(*cell.label.suffixes, str(injection))),
        server=cell.server.but(inject=injection, network="lab"),
        sampling=cell.sampling.but(baseline=None, measure=None),
        remarks=cell.remarks.but(expect=None, published=None),
    )


def merged(*tables: CellKeys | None) -> CellKeys:
    """Merge tables: the later wins, but lists add up. A package replaces its lines in earlier tables."""
    keys: dict[str, Any] = {}
    for table in filter(None, tables):
        for key in table.model_fields_set & CellKeys.model_fields.keys():
            value = getattr(table, key)
            keys[key] = [*keys.get(key, []), *value] if isinstance(value, list) else value
        if own := set(map(package_name, table.packages)):
            earlier = keys["packages"][: -len(table.packages)]
            keys["packages"] = [text for text in earlier if package_name(text) not in own] + table.packages
    return CellKeys.model_construct(**keys)


def _name_in_sandbox(name: str) -> str:
    path = PurePath(name)
    return path.name if path.is_absolute() or ".." in path.parts else str(path)


def _label_of(stage: Stage, word: str) -> str | None:
    return next((label for label, keys in stage.data.python.items() if word in (label, keys.version)), None)


def _check_pythons(stages: Sequence[Stage], words: list[str]) -> None:
    labels = dict.fromkeys(label for stage in stages for label in stage.data.python)
    for word in words:
        on_host = PYTHON_VERSION.fullmatch(word) and any(not stage.data.python for stage in stages)
        if word != "all" and not on_host and not any(_label_of(stage, word) for stage in stages):
            names = ", ".join(stage.name for stage in stages)
            choices = ", ".join([*labels, "all"]) if labels else "a version such as 3.12, or all"
            raise UsageError(f"unknown Python {word!r} for {names}. The choices are: {choices}")


def _pythons(stage: Stage, words: list[str]) -> list[tuple[str, str | None]]:
    """Return each label, with the interpreter's command if it is the host's."""
    if stage.data.program:
        return [("", None)]
    if stage.data.host:
        return _host_pythons(words)
    if "all" in words:
        return [(label, None) for label in stage.data.python]
    labels = [_label_of(stage, word) for word in words] if words else stage.default_pythons
    return [(label, None) for label in dict.fromkeys(labels) if label]


def _host_pythons(words: list[str]) -> list[tuple[str, str | None]]:
    if words and "all" not in words:
        return [(word, "python" + ".".join(word.split(".")[:2])) for word in words]
    labels = ["2", "3"]
    if words:
        seen = {os.path.realpath(shutil.which(f"python{label}") or "") for label in labels}
        for label in ["2.6", "2.7", *(f"3.{minor}" for minor in range(4, 20))]:
            path = shutil.which(f"python{label}")
            if path and os.path.realpath(path) not in seen:
                labels.append(label)
    return [(label, f"python{label}") for label in labels]


def _cells(
    stage: Stage, label: str, python: str | None, variant: Variant | None, choices: Choices
) -> Iterator[Cell]:
    """Yield a cell for each server profile and injection. Its id names those that are not the stage's."""
    keys = merged(stage.data, stage.data.python.get(label), variant)
    wanted = choices.server or keys.server
    for name in list(PROFILES) if wanted == ALL else [wanted]:
        suffixes = (name,) if name and name != keys.server else ()
        named = Label(stage.name, True, label or None, variant.name if variant else None, suffixes=suffixes)
        named = named.but(is_built_in=stage.is_built_in)
        cell = _cell(stage, named, python, variant, _against(keys, name), choices)
        if is_all(choices.inject or keys.inject):
            yield from under_each(cell)
        elif choices.inject is None or (injection := read_injection(choices.inject)) == cell.server.inject:
            yield cell
        else:
            yield injected(cell, injection)


def _against(keys: CellKeys, server: str | None) -> CellKeys:
    """Return the keys for one profile. What a stage expects of its own server says nothing of another."""
    own: dict[str, Any] = {} if keys.server in (server, ALL) else {"expect": None}
    tables = [
        CellKeys.model_construct(**table.model_dump(exclude_unset=True, exclude={"servers"}))
        for table in keys.against
        if server in table.servers
    ]
    return merged(keys, CellKeys.model_construct(**own, server=server), *tables)


def _cell(
    stage: Stage, label: Label, python: str | None, variant: Variant | None, keys: CellKeys, choices: Choices
) -> Cell:
    environment, workload = _environment(stage, label, python, keys), _workload(stage, keys)
    load, proto = _load(stage, keys, choices), choices.proto or keys.proto
    # An expectation is for the stage's own protocol, and one request cannot overlap.
    expectation_holds = proto == keys.proto and not (keys.overlap and load.count == 1 != keys.count)
    remarks = Remarks(
        expect=keys.expect.value if keys.expect and expectation_holds else None,
        note=keys.note,
        published=Published(**dict(variant.published)) if variant and variant.published else None,
        highlight=tuple(stage.data.highlight),
        skipped=tuple(name for name in keys.skip if name not in (one.key for one in stage.data.project)),
    )
    baseline = label.but(variant=variant.baseline).id if variant and variant.baseline else None
    sampling = _sampling(stage.data, choices, baseline)
    return Cell(label, environment, workload, _server(stage, keys, proto), load, sampling, remarks)


def _environment(stage: Stage, label: Label, python: str | None, keys: CellKeys) -> Recipe | Host:
    if not stage.data.python:
        return Host(python, tuple(stage.data.host.modules) if stage.data.host else ())
    recipe = Recipe(keys.version or label.python or "", keys.openssl, tuple(keys.packages))
    return recipe.but(skip=tuple(keys.skip), locks=stage.folder / "locks", projects=tuple(stage.data.project))


def _workload(stage: Stage, keys: CellKeys) -> Workload:
    data, own = stage.data, stage.data.program
    return Workload(
        script=stage.file(data.script) if data.script else None,
        program=Program(tuple(own.command), tuple(own.build), tuple(own.needs.items())) if own else None,
        command=(*data.command, *keys.args) if data.command else (),
        args=() if data.command else tuple(keys.args),
        files=tuple((_name_in_sandbox(name), stage.file(name)) for name in data.files),
        setup=_setup(stage, keys.setup),
        settings=() if stage.is_untrusted else inherited(keys.env),
        services=checked_services(keys.services, f"{stage.folder / 'stage.toml'}: services"),
        setup_commands=tuple(keys.setup_commands),
    ).without_env()


def _load(stage: Stage, keys: CellKeys, choices: Choices) -> Load:
    if keys.load and not keys.count:
        raise UsageError(f"{stage.folder / 'stage.toml'} has `load`, so it needs a `count` of requests")
    if keys.load and keys.drive:
        raise UsageError(f"{stage.folder / 'stage.toml'} has both `load` and `drive`. Keep one of them")
    if keys.soak and not (keys.load or keys.drive):
        raise UsageError(f"{stage.folder / 'stage.toml'} has `soak`, so it needs `load` or `drive`")
    if not keys.load and (keys.method or keys.headers or keys.data is not None):
        raise UsageError(
            f"{stage.folder / 'stage.toml'} has `method`, `headers` or `data`, so it needs `load`"
        )
    return Load(
        count=keys.count if choices.count is None or keys.count is None else choices.count,
        delay=keys.delay if choices.delay is None or keys.delay is None else choices.delay,
        overlap=keys.overlap or bool(keys.load),
        traffic=keys.traffic,
        timeout=choices.timeout or keys.timeout,
        url=checked_url(keys.load) if keys.load else None,
        request=request_of(keys.method, keys.headers, None if keys.data is None else keys.data.encode()),
        drive=keys.drive,
        soak=keys.soak,
    )


def _sampling(data: StageFile, choices: Choices, baseline: str | None) -> Sampling:
    measure = data.measure or ("cpu" if any(variant.baseline for variant in data.variant) else None)
    usual = MEASURED_SAMPLES if measure else 1
    return Sampling(choices.samples or data.samples or usual, measure, baseline)


def _server(stage: Stage, keys: CellKeys, proto: str) -> ServerProfile:
    network = keys.network or ("lab" if stage.data.command else None)
    if keys.services or keys.setup_commands:
        if network == "host" or not stage.data.python:
            raise UsageError(
                f"{stage.folder / 'stage.toml'} has `services` or `setup_commands`, which need the lab's "
                'network and a `[python."3.13"]` table'
            )
        network = "lab"
    if keys.inject and network == "host":
        raise UsageError(f"{stage.folder / 'stage.toml'} has `inject`, which needs the lab's network")
    inject = read_injection(keys.inject) if keys.inject and keys.inject != ALL else None
    routes = None
    if keys.routes:
        from tlslab.spec.routes import read_routes  # its models take time to build

        routes = read_routes(stage.file(keys.routes))
    return ServerProfile(
        proto, keys.require_sni, keys.server, "lab" if inject else network, routes, inject=inject
    )


def _setup(stage: Stage, names: Sequence[str]) -> tuple[Setup, ...]:
    steps: tuple[Setup, ...] = ()
    for path in map(stage.file, names):
        steps += (Setup(free_name(path.name, steps), read_input(path)),)
    return steps
