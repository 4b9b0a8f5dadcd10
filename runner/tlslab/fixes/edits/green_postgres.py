"""Recognises psycopg2's waits, the calls that may reach it, and the code that makes it let others run."""

import ast
import re
import sys

from tlslab.analysis.findings.blocking import Blocking
from tlslab.fixes.edits import monkey_patches
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import CallSite, Codebase
from tlslab.fixes.state import effects
from tlslab.fixes.state.places import HTTP_CLIENTS

_SETS_A_CALLBACK = ("set_wait_callback", "patch_psycopg", "make_psycopg_green")
_OF_A_DRIVER = r"execute\w*|exec|callproc|commit|rollback|connect|getconn|putconn|raw_connection"
_IN_A_DRIVER = re.compile(rf"({_OF_A_DRIVER}|fetch\w+|copy_\w+)\(|^(with|for) ")
_OF_AN_ORM = re.compile(
    r"get\w*|first|last|one\w*|all|scalars?\w*|count|exists|aggregate|flush|refresh\w*|merge"
    r"|(bulk_)?(create|update)\w*|delete|save"
)
_HAS_ROWS = re.compile(r"objects|query|(\w*_)?(session|db)", re.IGNORECASE)


def blocks(run: FaultyRun, finding: Blocking) -> bool:
    """Check for a wait of a hub's thread that can be psycopg2's. Its C code has no frame of its own."""
    if not (finding.waiting and finding.stack and finding.scheduler in monkey_patches.GREEN):
        return False
    last = finding.stack[-1]
    is_a_query = last.owner != "stdlib" and bool(_IN_A_DRIVER.search(last.code))
    return run.uses("psycopg2") and (package_of(last) == "psycopg2" or is_a_query)


def is_made_green(project: Codebase) -> bool:
    """Check for a wait callback. eventlet's patch of everything sets one too."""
    if any(project.mentions_of(name) for name in _SETS_A_CALLBACK):
        return True
    patches = (one for one in monkey_patches.calls_in(project) if "eventlet" in monkey_patches.name_of(one))
    return any(_patches_psycopg(site.node) for site in patches)


def _patches_psycopg(call: ast.Call) -> bool:
    given = {one.arg: getattr(one.value, "value", True) for one in call.keywords}
    return bool(given.get("psycopg", given.get("all", not any(given.values()))))


def queries(project: Codebase) -> list[CallSite]:
    """Return the calls that may wait for a database, through its driver or through an ORM."""
    return [site for site in project.calls() if _is_a_query(project, site)]


def _is_a_query(project: Codebase, site: CallSite) -> bool:
    source, call = site
    name = names.last_name(call.func)
    if project.functions(source, call.func):
        return False
    if _is_lent_a_connection(project, site):
        return True
    if not isinstance(call.func, ast.Attribute):
        is_of_psycopg2 = names.package(names.qualified(source, call.func)) == "psycopg2"
        return is_of_psycopg2 and bool(re.fullmatch(_OF_A_DRIVER, name))
    made = set(map(names.package, effects.makers(project, source, call.func.value)))
    if made & {*HTTP_CLIENTS, "redis", "sqlite3", "socket"}:
        return False
    if re.fullmatch(_OF_A_DRIVER, name) or name in ("save", "refresh_from_db"):
        return True
    has_rows = any(_HAS_ROWS.fullmatch(names.last_name(part)) for part in ast.walk(call.func.value))
    return bool(
        _OF_AN_ORM.fullmatch(name) and (has_rows or effects.connections(project, source, call.func.value))
    )


def _is_lent_a_connection(project: Codebase, site: CallSite) -> bool:
    """Check for a library's call that queries through what it is given, as pandas' `read_sql` does."""
    source, call = site
    dotted = names.qualified(source, call.func)
    is_a_librarys = bool(dotted) or isinstance(call.func, ast.Attribute)
    if not is_a_librarys or names.package(dotted) in sys.stdlib_module_names:
        return False
    given = (one for one in (*call.args, *(word.value for word in call.keywords)) if names.is_read(one))
    return any(effects.connections(project, source, one) for one in given)
