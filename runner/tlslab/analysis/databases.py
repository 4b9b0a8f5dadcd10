"""Reads which database a run could not use, and why, from its connections and from its drivers' words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tlslab.analysis.error_identity import mentions_a_refused_connection
from tlslab.analysis.judgement import Judgement
from tlslab.execution.events import Event
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame, own_frame


@dataclass(frozen=True)
class Database:
    name: str
    ports: tuple[int, ...]
    """The usual one is first."""
    drivers: str
    """A pattern for the packages that speak to it, and for the words of their errors."""
    service: str = ""
    """Its name for --service, if the lab provides it."""


POSTGRES = Database(
    "PostgreSQL", (5432, 5433, 6432), r"psycopg\w*|asyncpg|pg8000|aiopg|postgres\w*|PGSQL", "postgres"
)
REDIS = Database("Redis", (6379, 6380), r"\w*redis\w*|valkey", "redis")
DATABASES = (
    POSTGRES,
    REDIS,
    Database("MySQL", (3306,), r"\w*mysql\w*|asyncmy|mariadb"),
    Database("MongoDB", (27017,), r"pymongo|motor|mongodb"),
    Database("an AMQP broker", (5672, 5671), r"\w*amqp\w*|pika|aio_pika|aiormq"),
    Database("Memcached", (11211,), r"\w*memcache\w*|aiomcache|pylibmc"),
    Database("Kafka", (9092,), r"\w*kafka"),
    Database("SQL Server", (1433,), r"pymssql|pytds"),
    Database("Oracle", (1521,), r"oracledb|cx_Oracle"),
    Database("Cassandra", (9042,), r"cassandra"),
    Database("Neo4j", (7687,), r"neo4j"),
    Database("NATS", (4222,), r"nats"),
)

_UNREACHED = re.compile(
    r"Connect call failed|could not translate host name|failed to resolve host|Name or service not known"
    r"|name resolution|Cannot assign requested address|Network is unreachable|Can't connect to \w+ server"
    r"|\.s\.PGSQL\.\d+"
)
_ADDRESSES = (
    r'server (?:at|running on host) "(?P<host>[^"]+)".{0,90}?port (?P<port>\d+)',
    r'"(?P<host>/[^"]*)/\.s\.PGSQL\.(?P<port>\d+)"',
    r"Connect call failed \('(?P<host>[^']+)', (?P<port>\d+)",
    r"(?:connecting to |@|//|^|\s)(?P<host>[A-Za-z][\w.-]*|\d+(?:\.\d+){3}):(?P<port>\d{2,5})\b",
    r"""(?:host name|resolve host|server on) ["'](?P<host>[^"':]+)(?P<port>)""",
)
_ANSWERS = {
    "login": r'(?:role|database) "[^"\n]*" does not exist|password authentication failed for user "[^"\n]*"'
    r"|invalid username-password pair|AUTH\b.{0,30}(?:without any password configured|no password is set)",
    "schema": r'(?:relation|schema|type) "[^"\n]*" does not exist|column [\w." ]+ does not exist',
}
_OF_THE_LAB = re.compile(r"198\.1[89]\.\d+\.\d+")
_LONGEST_MESSAGE = 600


class LookUp(Event):
    KIND = "look-up"
    name: str
    port: str
    is_early: bool
    """It came before a service's load."""
    stack: list[Frame]


class Dial(Event):
    """A connection to a port at which nothing may listen."""

    KIND = "dial"
    host: str
    port: int
    is_heard: bool | None
    """None for a host that the lab's server stands in for."""
    stack: list[Frame]


class DriverError(Event):
    """An exception that a database's driver made, whether or not it was caught."""

    KIND = "driver-error"
    text: str
    stack: list[Frame]


@dataclass(frozen=True)
class Denial:
    """One way in which a database did not serve the run."""

    database: Database
    kind: str
    """connection, login or schema."""
    stack: list[Frame] = field(default_factory=list)
    host: str = ""
    port: int = 0
    answer: str = ""
    """The server's own words, for a login or a schema."""
    is_the_error: bool = False
    """It is in the chain of the run's error."""


def denials_in(run: Judgement, seen: Observation) -> list[Denial]:
    """Return one denial of each kind for each database. Those in the run's own error are first."""
    merged: dict[tuple[Database, str], Denial] = {}
    for one in (*_of_the_error(run), *_of_drivers(seen), *_of_dials(run, seen), *_of_the_output(seen)):
        one = _by_name(one, run, seen)
        first = merged.setdefault((one.database, one.kind), one)
        stack = first.stack if own_frame(first.stack) else one.stack or first.stack
        address = first if first.port else one
        merged[one.database, one.kind] = replace(first, stack=stack, host=address.host, port=address.port)
    heard = {dial.port for dial in seen.of(Dial) if dial.is_heard}
    return [one for one in merged.values() if one.is_the_error or one.port not in heard]


def _by_name(denial: Denial, run: Judgement, seen: Observation) -> Denial:
    """Put the name that was looked up in place of the lab's own address, which is all some drivers quote."""
    if not _OF_THE_LAB.fullmatch(denial.host):
        return denial
    names = [look.name for look in seen.of(LookUp) if look.port == str(denial.port)] or run.server.uncalled
    return replace(denial, host=next(iter(names)) if len(set(names)) == 1 else "")


def _of_the_error(run: Judgement) -> Iterator[Denial]:
    text = "\n".join([run.error or "", *(link.text for link in run.earlier_exceptions)])
    stacks = [run.error_stack, *(link.stack for link in run.earlier_exceptions)]
    if denial := _read(text, [frame for stack in stacks for frame in stack]):
        yield replace(denial, stack=run.error_stack, is_the_error=True)


def _of_drivers(seen: Observation) -> Iterator[Denial]:
    return filter(None, (_read(error.text, error.stack) for error in seen.of(DriverError)))


def _of_dials(run: Judgement, seen: Observation) -> Iterator[Denial]:
    names = {look.port: look.name for look in seen.of(LookUp)}
    for dial in seen.of(Dial):
        name = names.get(str(dial.port), dial.host) if dial.is_heard is None else dial.host
        is_refused = name in run.server.uncalled if dial.is_heard is None else not dial.is_heard
        if is_refused and (database := _database("", dial.stack, dial.port)):
            yield Denial(database, "connection", dial.stack, name, dial.port)


def _of_the_output(seen: Observation) -> Iterator[Denial]:
    """Read what was logged, as by a process with no probe or by a driver that the probe does not know."""
    lines = dict.fromkeys(line[:_LONGEST_MESSAGE] for line in seen.output[: seen.stopped_at].splitlines())
    return filter(None, (_read(line, []) for line in lines if _is_unreached(line)))


def _is_unreached(text: str) -> bool:
    return mentions_a_refused_connection(text) or bool(_UNREACHED.search(text))


def _read(text: str, stack: list[Frame]) -> Denial | None:
    for kind, pattern in _ANSWERS.items():
        if (answer := re.search(pattern, text)) and (database := _database(text, stack)):
            return Denial(database, kind, stack, answer=answer[0])
    if not _is_unreached(text) or re.search(r"HTTPS?Connection|\bhttps?://", text.partition("\n")[0]):
        return None
    address = next(filter(None, (re.search(one, text, re.DOTALL) for one in _ADDRESSES)), None)
    host, port = (address["host"], int(address["port"] or 0)) if address else ("", 0)
    database = _database(text, stack, port)
    return Denial(database, "connection", stack, host, port) if database else None


def _database(text: str, stack: list[Frame], port: int = 0) -> Database | None:
    """Tell the database by the driver on the stack, or else by its usual port, or else by the words."""
    packages = " ".join(frame.file.partition("/")[0] for frame in stack[-8:] if frame.owner == "package")
    by_driver = (one for one in DATABASES if re.search(rf"\b({one.drivers})\b", packages))
    by_port = (one for one in DATABASES if port in one.ports)
    by_words = (one for one in DATABASES if re.search(rf"\b({one.drivers})\b", text, re.IGNORECASE))
    return next(by_driver, None) or next(by_port, None) or next(by_words, None)
