"""Turns what Compose printed into a stack: one service, and all that it depends on."""

import copy
import difflib
import graphlib
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tlslab.base.errors import UsageError
from tlslab.base.masking import secrets
from tlslab.spec import own_secrets
from tlslab.spec.compose.config import (
    Config,
    files_and_service,
    read_config,
    remember_in_command,
    remember_variables,
)
from tlslab.spec.compose.copies import copies_of
from tlslab.spec.compose.mounts import lenders_of, mounts_of
from tlslab.spec.compose.named_hosts import Entry, own_names, services_named
from tlslab.spec.compose.stack import STARTED, Health, Need, Service, Stack

MOST_SERVICES = 50

_FOLLOWED = (
    "image build entrypoint command environment env_file user group_add working_dir hostname container_name "
    "networks links depends_on healthcheck volumes volumes_from tmpfs secrets configs ports expose shm_size "
    "stop_signal stdin_open tty restart network_mode extra_hosts init"
)
_WITHOUT_EFFECT = (
    "labels label_file annotations logging profiles develop pull_policy platform attach extends "
    "stop_grace_period"
)
"""Keys that change nothing which a run could show. The user is told of any other that is not followed."""
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


class _Cycle(UsageError):
    """Services depend on each other."""


def read_stack(text: str) -> Stack:
    """Read the value of --compose. Raise UsageError for all that can be known to fail without Docker."""
    files, name = files_and_service(text)
    stack = stack_of(config := read_config(files, name), name)
    subject = stack.subject  # its command is the only one that is shown
    words = [*(subject.entrypoint or ()), *(subject.command or ())]
    remember_in_command(" ".join(words), config)
    mounts = (mount for service in stack.services for mount in service.mounts if mount.kind == "folder")
    outside = [path for each in mounts if not (path := Path(each.source)).is_relative_to(stack.folder)]
    own_secrets.learn(outside, [], text)
    return stack


def stack_of(config: Config, name: str) -> Stack:
    entries: dict[str, Entry] = config.document.get("services") or {}
    if name not in entries:
        nearest = difflib.get_close_matches(name, entries)
        guess = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
        raise UsageError(
            f"--compose: {config.files[0]} has no service {name!r}.{guess} "
            f"It has: {', '.join(sorted(entries)) or 'none'}."
        )
    secrets.declare_public(entries)
    stack = _declared(config, name)
    tried: set[tuple[str, str]] = set()
    warnings = []
    while pair := next((each for each in _undeclared_needs(stack, config) if each not in tried), None):
        tried.add(pair)
        try:
            copies_of(larger := _declared(with_need := _with_optional_need(config, *pair), name))
            stack, config = larger, with_need
        except _Cycle:
            continue  # such as a proxy in front of it
        except UsageError as error:
            why = str(error).removeprefix("--compose: ")
            warnings.append(f"warning: {pair[0]} names {pair[1]} as a host, which is not started: {why}")
    return replace(stack, remarks=(*stack.remarks, *warnings))


def _undeclared_needs(stack: Stack, config: Config) -> Iterator[tuple[str, str]]:
    """Yield each service with another that it names as a host, and that would not be started.

    Many files lack `depends_on`, since `docker compose up` starts every service.
    """
    started = [each.name for each in stack.services]
    for name in reversed(started):
        named = services_named(name, config.document["services"])
        yield from ((name, other) for other in named if other not in started)


def _with_optional_need(config: Config, name: str, other: str) -> Config:
    document = copy.deepcopy(config.document)
    entry = document["services"][name]
    listed = entry.get("depends_on") or {}
    needs = listed if isinstance(listed, dict) else dict.fromkeys(listed)
    entry["depends_on"] = needs | {other: {"required": False}}
    return replace(config, document=document)


def _declared(config: Config, name: str) -> Stack:
    entries: dict[str, Entry] = config.document["services"]
    order = _in_order(name, entries)
    left_out = {each: list(_keys_left_out(entries[each])) for each in order}
    services = [_service(each, config, order, left_out[each]) for each in order]
    *dependencies, subject = _with_shared_networks(services)
    remarks = list(config.warnings)
    remarks += [
        f"warning: {each} runs without {', '.join(dict.fromkeys(parts))}"
        for each, parts in left_out.items()
        if parts
    ]
    return Stack(subject, tuple(dependencies), config.folder, config.compose, tuple(remarks))


def _in_order(name: str, entries: dict[str, Entry]) -> list[str]:
    """Return the service and all that it needs, each after what it needs itself."""
    graph: dict[str, list[str]] = {}
    pending = [name]
    while pending:
        if (each := pending.pop()) not in graph:
            graph[each] = [need.name for need in _needs(each, entries)]
            pending += graph[each]
    if len(graph) > MOST_SERVICES:
        raise UsageError(f"--compose: {name} needs {len(graph)} services. The limit is {MOST_SERVICES}.")
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        raise _Cycle(f"--compose: these depend on each other: {', '.join(error.args[1][1:])}.") from None


def _needs(name: str, entries: dict[str, Entry]) -> Iterator[Need]:
    entry = entries[name]
    listed = entry.get("depends_on") or {}
    implied = [*(link.partition(":")[0] for link in entry.get("links") or ()), *lenders_of(entry)]
    for other in dict.fromkeys(filter(None, [*listed, *implied, _network_owner(entry)])):
        how = (listed.get(other) if isinstance(listed, dict) else None) or {}
        need = Need(other, how.get("condition", STARTED), how.get("required", True))
        if other in entries:
            yield need
        elif need.is_required:
            raise UsageError(f"--compose: {name} depends on {other}, which the project does not have.")


def _network_owner(entry: Entry) -> str | None:
    kind, _, owner = str(entry.get("network_mode")).partition(":")
    return owner if kind == "service" else None


def _service(name: str, config: Config, started: list[str], left_out: list[str]) -> Service:
    entries = config.document["services"]
    entry = entries[name]
    variables = tuple(
        (key, str(text)) for key, text in (entry.get("environment") or {}).items() if text is not None
    )
    remember_variables(variables)
    entrypoint, command = (_words(name, entry.get(key)) for key in ("entrypoint", "command"))
    health = _health(entry.get("healthcheck") or {})
    for words in (entrypoint, command, health.test):
        secrets.remember_command(words or ())
    hosts = dict(_extra_hosts(entry))
    loopback = tuple(host for host, address in hosts.items() if address.startswith("127."))
    left_out += [f"the address of {host} in extra_hosts" for host in hosts if host not in loopback]
    ports = [pair for port in entry.get("ports") or () for pair in _ports(port)]
    exposed = [target for port in entry.get("expose") or () for _, target in _ports(port)]
    return Service(
        name=name,
        images=_images(name, config),
        context=_context(entry["build"], config) if "build" in entry else None,
        entrypoint=entrypoint,
        command=command,
        variables=variables,
        user=str(entry["user"]) if entry.get("user") not in (None, "") else None,
        groups=tuple(map(str, entry.get("group_add") or ())),
        folder=entry.get("working_dir") or None,
        hostname=entry.get("hostname") or None,
        mounts=mounts_of(name, config, left_out.append),
        needs=tuple(_needs(name, entries)),
        health=health,
        names=tuple(dict.fromkeys(filter(None, _names(name, entry, [entries[each] for each in started])))),
        loopback_names=loopback,
        shares_network_of=_network_owner(entry),
        ports=tuple(dict.fromkeys([*(target for _, target in ports), *exposed])),
        published=tuple((host, target) for host, target in ports if host),
        shared_memory=entry.get("shm_size"),
        stop_signal=entry.get("stop_signal"),
        keeps_input_open=bool(entry.get("stdin_open") or entry.get("tty")),
        has_init=bool(entry.get("init")),
        restarts=entry.get("restart") not in (None, "no", False),
    )


def _keys_left_out(entry: Entry) -> Iterator[str]:
    known = f"{_FOLLOWED} {_WITHOUT_EFFECT}".split()
    yield from (key for key, value in entry.items() if value and key not in known and key[:2] != "x-")
    if (mode := entry.get("network_mode")) not in (None, "bridge", "default") and not _network_owner(entry):
        yield f"network_mode: {mode}"


def _images(name: str, config: Config) -> tuple[str, ...]:
    """Return the image's name. Compose 1 names one that it builds with _, and later releases with -."""
    entry = config.document["services"][name]
    if image := entry.get("image"):
        images: tuple[str, ...] = (image,)
    elif "build" not in entry:
        raise UsageError(f"--compose: {name} has neither an image nor a build, so the lab cannot start it.")
    elif project := config.document.get("name"):
        images = f"{project}-{name}".lower(), f"{project}_{name}".lower()
    else:
        project = config.variables.get("COMPOSE_PROJECT_NAME") or config.folder.name
        project = re.sub(r"[^-_a-z0-9]", "", project.lower()).lstrip("_-")
        images = f"{project}_{name}", f"{project}-{name}".lower()
    return images


def _context(build: str | Entry, config: Config) -> Path:
    return config.folder / (build if isinstance(build, str) else build.get("context", "."))


def _words(name: str, value: str | list[str] | None) -> tuple[str, ...] | None:
    try:
        return None if value is None else tuple(shlex.split(value) if isinstance(value, str) else value)
    except ValueError:
        raise UsageError(f"--compose: the command of {name} has a quote that is not closed.") from None


def _health(check: Entry) -> Health:
    test = ["NONE"] if check.get("disable") else check.get("test") or ()
    interval, timeout, start = (_seconds(check.get(key)) for key in ("interval", "timeout", "start_period"))
    words = ("CMD-SHELL", test) if isinstance(test, str) else tuple(test)
    return Health(words, interval, timeout, start, int(check.get("retries") or 0))


def _seconds(duration: str | None) -> float:
    parts = re.findall(r"([\d.]+)([mµun]s|[hms])", duration or "")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def _names(name: str, entry: Entry, started: list[Entry]) -> Iterator[str]:
    yield from own_names(name, entry)
    links = (link.partition(":") for other in started for link in other.get("links") or ())
    yield from (alias for linked, _, alias in links if linked == name)


def _extra_hosts(entry: Entry) -> Iterator[tuple[str, str]]:
    hosts = entry.get("extra_hosts") or ()
    for text in [f"{host}={at}" for host, at in hosts.items()] if isinstance(hosts, dict) else hosts:
        host, address = re.split("[=:]", text, maxsplit=1)
        yield host, address


def _ports(port: int | str | Entry) -> Iterator[tuple[int, int]]:
    """Yield the host's port, or 0, and the container's, for each TCP port in `ports` or `expose`."""
    if isinstance(port, dict):
        port = f"{port.get('published') or ''}:{port['target']}/{port.get('protocol') or 'tcp'}"
    mapping, _, protocol = str(port).partition("/")
    published, targets = map(_range, f":{mapping}".split(":")[-2:])
    if protocol.lower() in ("", "tcp"):
        if len(published) > len(targets):  # the host takes any one of these
            targets *= len(published)
        yield from zip(published or [0] * len(targets), targets, strict=False)


def _range(text: str) -> list[int]:
    first, _, last = text.partition("-")
    return list(range(int(first), int(last or first) + 1)) if first else []


def _with_shared_networks(services: list[Service]) -> list[Service]:
    """Give the address of services that share a network to the one whose container starts first.

    That is the subject's, which comes last here: it waits for its command while the others start.
    """
    owners: dict[str, str] = {}
    for service in services:
        owners[service.name] = (
            owners[service.shares_network_of] if service.shares_network_of else service.name
        )
    subject = services[-1].name
    holders = {name: subject if owner == owners[subject] else owner for name, owner in owners.items()}

    def placed(service: Service) -> Service:
        if (holder := holders[service.name]) != service.name:
            return replace(service, shares_network_of=holder, names=())
        group = [each for each in services if holders[each.name] == holder]
        names = tuple(name for each in group for name in each.names)
        published = tuple(pair for each in group for pair in each.published)
        return replace(service, shares_network_of=None, names=names, published=published)

    return list(map(placed, services))
