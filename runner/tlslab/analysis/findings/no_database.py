"""A database that the run could not reach, log in to or find its tables in."""

import re

from tlslab.analysis import sites
from tlslab.analysis.databases import POSTGRES, REDIS, Denial, denials_in
from tlslab.analysis.error_identity import error_type, is_timeout, mentions_a_refused_connection
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.obstacle import Obstacle
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.results.model import Verdict, own_frame
from tlslab.spec.cell import Cell

_LOOPBACK = ("", "localhost", "127.0.0.1", "::1")
_GAVE_UP = re.compile(r"Retry|Attempts|Connect|Operational|Unavailable|SystemExit")


class NoDatabase(Obstacle):
    KIND = "no-database"
    RANK = 5
    WHAT = "The database"

    database: str = ""
    port: int = 0

    def replaces(self, other: TypedFinding) -> bool:
        return other.kind == "uncalled-name"

    @classmethod
    def find(cls, evidence: Evidence) -> list["NoDatabase"]:
        cell, run = evidence.cell, evidence.result
        denials = [one for one in denials_in(run, evidence.seen) if _is_the_labs_to_mend(one, cell)]
        fatal = [one for one in denials if _explains(one, run)]
        missed = [one for one in denials if one not in fatal and one.kind == "connection"]
        return [*(_finding(one, cell, fatal) for one in fatal), *(_finding(one, cell, []) for one in missed)]


def _is_provided(denial: Denial, cell: Cell) -> bool:
    return any(one.kind == denial.database.service for one in cell.workload.services)


def _is_the_labs_to_mend(denial: Denial, cell: Cell) -> bool:
    """Leave out what a database of the user's own answered: --setup must not be aimed at that."""
    return denial.kind == "connection" or _is_provided(denial, cell)


def _explains(denial: Denial, run: Judgement) -> bool:
    """Check that the run ended as it did for want of the database. A program may do without a cache."""
    if denial.is_the_error:
        return True
    if run.verdict == Verdict.HANG:
        kinds = {wait.kind for wait in run.awaited if own_frame(wait.stack)}
        is_retrying = "sleep" in kinds and kinds.isdisjoint(("lock", "semaphore", "pool"))
        return not run.server.requests or (is_retrying and run.server.answered == run.server.requests)
    if run.verdict == Verdict.ERROR:
        return not run.error_stack or (not run.server.connections and _has_given_up(run))
    return run.verdict == Verdict.INCONCLUSIVE and not run.server.requests


def _has_given_up(run: Judgement) -> bool:
    """Check for an error with which code ends its tries, or misses the connection that it did not get."""
    last, error = run.error_stack[-1], run.error or ""
    is_own = last.owner == "script" and (last.code.startswith("raise") or "'NoneType'" in error)
    is_of_trying = is_timeout(error) or bool(_GAVE_UP.search(error_type(error)))
    return is_own or is_of_trying or mentions_a_refused_connection(error)


def _finding(denial: Denial, cell: Cell, fatal: list[Denial]) -> NoDatabase:
    """Describe a denial. The advice is for all the `fatal` ones, and without any it is a remark."""
    who = sites.quoted(denial.stack) if own_frame(denial.stack) else "The program"
    flags = dict.fromkeys(_flag(one, cell) for one in fatal or [denial])
    return NoDatabase(
        text=f"{who} {_what_happened(denial)}{'' if fatal else ', and went on'}. {_why(denial, cell)}",
        stack=denial.stack,
        remark=not fatal,
        database=denial.database.name,
        advice=f"run this again with {' and '.join(flags)}",
        **({"port": denial.port} if denial.port else {}),
    )


def _what_happened(denial: Denial) -> str:
    name = denial.database.name
    if denial.kind != "connection":
        return f"was told by {name}: {denial.answer}"
    if denial.host.startswith("/"):
        return f"found no socket of {name} for port {denial.port} in {denial.host}"
    port = f"port {denial.port}" if denial.port else f"whose usual port is {denial.database.ports[0]}"
    place = f" at {'localhost' if denial.host in _LOOPBACK else denial.host}" if denial.host else ""
    return f"could not connect to {name}{place}, {port}"


def _why(denial: Denial, cell: Cell) -> str:
    database, flag = denial.database, _flag(denial, cell)
    if denial.kind == "schema":
        if cell.workload.setup_commands:
            return "The lab's database has only what --setup left in it, and that lacks this."
        return f"The lab's database starts empty. Give your migration as {flag}."
    if denial.kind == "login":
        return f"The lab's has only the user and the database of its URL. Name yours with {flag}."
    if not database.service:
        return f"The lab does not provide {database.name}, but {flag} starts it from your Compose file."
    if _is_provided(denial, cell):
        return f"The lab's {database.name} is only at the host and port of its URL. Name yours with {flag}."
    return f"The run has none of its own. For a fresh one in each run, add {flag}."


def _flag(denial: Denial, cell: Cell) -> str:
    database = denial.database
    if denial.kind == "schema":
        return "--setup COMMAND"
    if not database.service:
        return "--compose FILE:SERVICE"
    if _is_provided(denial, cell):
        return _url_flag(denial)
    is_usual = denial.host in _LOOPBACK and denial.port in (0, database.ports[0])
    return f"--service {database.service}{'' if is_usual else f' {_url_flag(denial)}'}"


def _url_flag(denial: Denial) -> str:
    host = "localhost" if denial.host in _LOOPBACK[1:] or denial.host[:1] == "/" else denial.host or "<host>"
    address = f"{host}:{denial.port or (denial.database.ports[0] if denial.host else '<port>')}"
    return {
        POSTGRES: f"--env DATABASE_URL=postgresql://<user>@{address}/<name>",
        REDIS: f"--env REDIS_URL=redis://{':<password>@' * (denial.kind == 'login')}{address}/0",
    }[denial.database]
