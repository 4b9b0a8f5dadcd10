"""The databases of `--service`, and the address, users and passwords at which a workload expects each."""

import contextlib
import difflib
import ipaddress
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from tlslab.base.errors import UsageError
from tlslab.spec.cell import Service, Workload
from tlslab.spec.own_secrets import variables_in
from tlslab.spec.workload_texts import texts_of

LOOPBACK = "127.0.0.1"
_MOST_DATABASES = 4
"""Each run copies them all."""
_VERSION = re.compile(r"\d{1,2}(\.\d{1,2}){0,2}")
_PARTS = {
    "host": "HOST|HOSTNAME|SERVER",
    "port": "PORT",
    "user": "USER|USERNAME",
    "password": "PASSWORD|PASS",
    "database": "DB|NAME|DATABASE|DBNAME",
}


@dataclass(frozen=True)
class Kind:
    title: str
    package: str
    """conda-forge's."""
    port: int
    variable: str
    schemes: str
    """A pattern for those of its URLs."""
    prefixes: str
    """A pattern for what stands before HOST, USER and the like in the name of a variable."""


KINDS = {
    "postgres": Kind(
        "PostgreSQL",
        "postgresql",
        5432,
        "DATABASE_URL",
        r"(?:\w+\+)?(?:postgres(?:ql)?|psql|pgsql|asyncpg|psycopg)(?:\+\w+)?",
        "POSTGRES|POSTGRESQL|PG|DB|DATABASE|SQL",
    ),
    "redis": Kind("Redis", "redis-server", 6379, "REDIS_URL", r"(?:\w+\+)?(?:rediss?|valkeys?)", "REDIS"),
}


@dataclass(frozen=True)
class Address:
    """Where a client looks for a database, as far as it says."""

    host: str = ""
    port: int | None = None
    user: str = ""
    password: str = field(default="", repr=False)
    database: str = ""
    is_tls: bool = False
    """It speaks TLS from its first byte."""


@dataclass(frozen=True)
class Access:
    """How a workload reaches one of its databases."""

    main: Address
    names: tuple[str, ...]
    """The host names that lead to it."""
    users: tuple[str, ...]
    databases: tuple[str, ...]
    variables: tuple[tuple[str, str], ...] = field(repr=False)
    """Those to set, and those of the user's whose host could lead nowhere."""


def checked_services(words: Iterable[str], flag: str = "--service") -> tuple[Service, ...]:
    """Read each KIND[=VERSION]."""
    found: dict[str, Service] = {}
    for word in words:
        kind, equals, version = (part.strip() for part in word.lower().partition("="))
        kind = "postgres" if kind == KINDS["postgres"].package else kind
        if kind not in KINDS:
            nearest = "".join(f" Did you mean {one}?" for one in difflib.get_close_matches(kind, KINDS, 1))
            raise UsageError(
                f"{flag} {word}: the choices are {' and '.join(KINDS)}, each with an optional =VERSION."
                f"{nearest or ' For another server, use --compose.'}"
            )
        if equals and not _VERSION.fullmatch(version):
            raise UsageError(f"{flag} {word}: the version should look like 16 or 7.2.")
        if found.setdefault(kind, service := Service(kind, version or None)) != service:
            raise UsageError(f"{flag} names {kind} twice, with different versions.")
    return tuple(found.values())


def stand_ins(service: Service, variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield values that lead to the database as these do, and that tell nothing but a URL's scheme."""
    kind = KINDS[service.kind]
    for name, value in variables.items():
        if address := _address_in(kind, value):
            own = address.database if address.database.isdecimal() else "0"
            rest = f"postgres@{LOOPBACK}/postgres" if service.kind == "postgres" else f"{LOOPBACK}/{own}"
            yield name, f"{value.partition('://')[0]}://{rest}"
    plain = {"host": LOOPBACK, "port": str(kind.port), "user": "postgres", "database": "postgres"}
    for part in plain if service.kind == "postgres" else ("host", "port"):
        yield from ((name, plain[part]) for name in _part_variables(kind, part, variables))


def access_of(service: Service, workload: Workload) -> Access:
    """Gather what the workload's variables, its `.env` and its files say of one database."""
    return _access(service.kind, workload.but(edits=(), library_edits=(), setup=()))


@cache
def _access(name: str, workload: Workload) -> Access:
    kind, given = KINDS[name], dict([*workload.variables, *workload.settings])
    known = _of_env_file(workload) | (dict(os.environ) if workload.folder else {}) | given
    urls = {key: address for key, value in known.items() if (address := _address_in(kind, value))}
    if given.get(kind.variable) and not urls:
        raise UsageError(
            f"--service {name}: your {kind.variable} is no URL of {kind.title}. Leave it out, and the lab "
            f"sets it; or give one such as {_url_of(name, Address('db.example', kind.port))}."
        )
    own = [*filter(None, [urls.get(kind.variable)]), *urls.values(), *_of_parts(kind, known)]
    main = own[0] if own else Address()
    main = replace(main, port=main.port or kind.port)
    every = [one for one in (*own, *_in_texts(kind, workload)) if (one.port or kind.port) == main.port]
    if name == "postgres":
        main = replace(main, user=main.user or "postgres", database=main.database or main.user or "postgres")
    moved = {key: _on_loopback(known[key]) for key in _with_numbers_for_a_host(kind, known, urls)}
    url = known[kind.variable] if kind.variable in urls else _url_of(name, main)
    defaults = _libpq_variables(main) if name == "postgres" else {}
    variables = {key: value for key, value in defaults.items() if key not in known}
    variables |= {} if given.get(kind.variable) else {kind.variable: url}
    return Access(
        main,
        _distinct(one.host.lower().rstrip(".") for one in every if _is_a_name(one.host)),
        _distinct(one.user for one in (main, *every)),
        _distinct(one.database or one.user for one in (main, *every))[:_MOST_DATABASES],
        tuple((variables | moved).items()),
    )


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))


def _of_env_file(workload: Workload) -> dict[str, str]:
    """Return the variables that the code may load for itself, with each `${NAME}` filled in."""
    from dotenv.variables import parse_variables

    path = workload.path_of(".env")
    found: dict[str, str] = {}
    for name, value in variables_in(path).items() if path and path.is_file() else ():
        found[name] = "".join(atom.resolve(found) for atom in parse_variables(value))
    return found


def _address_in(kind: Kind, text: str) -> Address | None:
    if not re.match(rf"(?i){kind.schemes}://", text):
        return None
    with contextlib.suppress(ValueError):
        # Clients take the last @, so a password may hold / and # as they are.
        scheme, _, rest = text.partition("://")
        login, _, place = rest.rpartition("@")
        url, (user, _, password) = urlsplit(f"//{place}"), login.partition(":")
        query = dict(parse_qsl(url.query))
        return Address(
            query.get("host") or unquote(url.hostname or ""),
            url.port or int(query.get("port") or 0) or None,
            query.get("user") or unquote(user),
            query.get("password") or unquote(password),
            query.get("dbname") or unquote(url.path[1:]),
            scheme.lower().endswith(("rediss", "valkeys")),
        )
    return None


def _part_variables(kind: Kind, part: str, known: Mapping[str, str]) -> list[str]:
    pattern = re.compile(rf"(?i)(\w+_)?({kind.prefixes})_{{0,2}}({_PARTS[part]})")
    return [name for name, value in known.items() if value and pattern.fullmatch(name)]


def _of_parts(kind: Kind, known: Mapping[str, str]) -> Iterator[Address]:
    """Yield the address that variables such as POSTGRES_HOST and DB_USER give, if there are any."""
    names = {part: _part_variables(kind, part, known) for part in _PARTS}
    if parts := {part: known[found[-1]] for part, found in names.items() if found}:
        port = parts.pop("port", "")
        yield Address(
            port=int(port) if port.isdecimal() and int(port) < 65536 else None, is_tls=False, **parts
        )


def _in_texts(kind: Kind, workload: Workload) -> Iterator[Address]:
    """Yield the URLs that are written out in the workload's command and files."""
    pattern = re.compile(
        rf"\b{kind.schemes}://(?:[\w.-]*(?::[^\s@\"']*)?@)?[\w.:-]+(?:/[\w-]*)?(?![\w/:@{{%$])"
    )
    urls = (url for text in texts_of(workload) if "://" in text for url in pattern.findall(text))
    return filter(None, (_address_in(kind, url) for url in urls))


def _is_a_name(host: str) -> bool:
    return bool(re.fullmatch(r"[\w.-]*[A-Za-z][\w.-]*", host, re.ASCII)) and host != "localhost"


def _leads_nowhere(host: str) -> bool:
    """Check for a Unix socket's folder, or for numbers other than those of loopback."""
    with contextlib.suppress(ValueError):
        return not ipaddress.ip_address(host).is_loopback
    return host.startswith("/")


def _with_numbers_for_a_host(
    kind: Kind, known: Mapping[str, str], urls: Mapping[str, Address]
) -> Sequence[str]:
    hosts = {name: known[name] for name in _part_variables(kind, "host", known)}
    hosts |= {name: address.host for name, address in urls.items()}
    return [name for name, host in hosts.items() if _leads_nowhere(host)]


def _on_loopback(value: str) -> str:
    """Replace a host, or the host of a URL."""
    if "://" not in value:
        return LOOPBACK
    if re.search(r"[?&]host=", value):
        return re.sub(r"(?<=[?&]host=)[^&]*", LOOPBACK, value)
    return re.sub(r"^(.*@|.*?://)(\[.*?\]|[^:/?]*)", rf"\g<1>{LOOPBACK}", value)


def _url_of(name: str, address: Address) -> str:
    host = address.host if _is_a_name(address.host) else LOOPBACK
    user, password, database = (
        quote(one, safe="") for one in (address.user, address.password, address.database)
    )
    if name == "postgres":
        return f"postgresql://{user or 'USER'}@{host}:{address.port}/{database or 'NAME'}"
    login = f"{user}:{password}@" if password else ""
    number = database if database.isdecimal() else 0
    return f"redis{'s' * address.is_tls}://{login}{host}:{address.port}/{number}"


def _libpq_variables(main: Address) -> dict[str, str]:
    """Return what leads a client that names no server, such as a bare `psql`, to this one."""
    return {"PGHOST": LOOPBACK, "PGPORT": str(main.port), "PGUSER": main.user, "PGDATABASE": main.database}
