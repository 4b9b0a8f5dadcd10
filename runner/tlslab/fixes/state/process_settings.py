"""Recognises code that sets, or restores, what holds for the whole process."""

import ast
import re
from collections.abc import Iterator, Sequence

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.state import calls, effects
from tlslab.fixes.state.effects import Effect
from tlslab.fixes.state.places import Place
from tlslab.fixes.state.steps import PROCESS, Action
from tlslab.fixes.state.threads import SCHEDULERS

_SETTERS = {
    r"os\.f?chdir": "os.chdir",
    r"os\.(putenv|unsetenv|environ\.(update|pop|clear))|dotenv\.load_dotenv": "os.environ",
    r"sys\.path\.(insert|append|extend|remove|pop)|site\.addsitedir": "sys.path",
    r"warnings\.(simplefilter|filterwarnings|resetwarnings)": "warnings.filters",
    r"os\.(umask|chroot)|signal\.(signal|alarm)|time\.tzset|logging\.disable|(numpy\.)?random\.seed"
    r"|[\w.]+\.install_opener|\w+\.(set\w+|configure|use)": "",
}
_MANAGERS = re.compile(
    r"contextlib\.(redirect_std\w+|chdir)|warnings\.catch_warnings|(unittest\.)?mock\.patch(\.\w+)?"
    r"|freezegun\.freeze_time|time_machine\.travel|[\w.]+\.(override_settings|option_context|rc_context)"
)
_BY_TASK = (*SCHEDULERS, "decimal", "sentry_sdk", "structlog", "opentelemetry", "setuptools")
_OF_ONE_REQUEST = {"request", "response", "session", "g", "context", "local", "current_user"}
_UNDOES = re.compile(r"pop|remove|unsetenv|reset\w*")
_GIVE_A_CONSTANT = ("os.getenv", "os.environ.get", "os.path", "pathlib")


def entered(source: SourceFile, manager: ast.expr) -> list[Effect]:
    """Return what a `with` or a decorator sets until its end."""
    name = names.qualified(source, getattr(manager, "func", manager))
    place = (PROCESS, *name.replace("catch_warnings", "filters").split("."))
    return [Effect(Action.TAKE, place, f"the setting of `{name}`")] if _MANAGERS.fullmatch(name) else []


def of_call(
    project: Codebase, source: SourceFile, function: ast.expr, values: Sequence[ast.expr]
) -> Iterator[Effect]:
    name = names.qualified(source, function)
    setting = _set_by(name)
    only_asks = name == "locale.setlocale" and len(values) < 2
    if not setting or only_asks or not _is_of_a_library(project, name):
        return
    alike = [one for one in project.calls() if _set_by(names.qualified(one.source, one.node.func)) == setting]
    rivals = {ast.dump(call) for other, call in alike if other.function(call)}
    undoes = bool(_UNDOES.fullmatch(names.member(name)))
    action = Action.RELEASE if undoes else _action(project, source, function, values, len(rivals) > 1)
    label = f"the setting of `{name}`" if setting == name else f"`{setting}`"
    yield Effect(action, (PROCESS, *setting.split(".")), label)


def of_assignment(project: Codebase, source: SourceFile, target: ast.expr, place: Place) -> Iterator[Effect]:
    """Yield the setting of a library's attribute, or of an item of one."""
    name = names.qualified(source, names.root(target))
    if not _is_of_a_library(project, name) or _OF_ONE_REQUEST.intersection(place):
        return
    value = names.assigned(source, target)
    if isinstance(source.parent(target), ast.Delete):
        action = Action.RELEASE
    elif value:
        stores = (
            names.assigned(other, one)
            for other, one in project.find(type(target))
            if other.of(one) == source.of(target) and other.function(one)
        )
        has_rivals = len({ast.dump(one) for one in stores if one}) > 1
        action = _action(project, source, target, [value], has_rivals)
    else:
        return
    yield Effect(action, (PROCESS, *place), effects.label_of(target))


def _set_by(name: str) -> str:
    return next((setting or name for sign, setting in _SETTERS.items() if re.fullmatch(sign, name)), "")


def _is_of_a_library(project: Codebase, name: str) -> bool:
    package = names.package(name)
    is_own = any(package in one.removesuffix(".py").split("/") for one in project.sources)
    return bool(package) and package not in _BY_TASK and not is_own


def _action(
    project: Codebase, source: SourceFile, node: ast.expr, values: Sequence[ast.expr], has_rivals: bool
) -> Action:
    """Tell a restoring from a setting. What all tasks set alike matters only if one of them undoes it."""
    library = names.package(names.qualified(source, names.root(node)))
    earlier = (one for value in values for one in project.values(source, value))
    reads = (names.qualified(other, names.root(getattr(one, "func", one))) for other, one in earlier)
    is_saved = any(names.package(one) == library for one in reads) and has_rivals
    if is_saved or _cleans_up(source, node):
        return Action.RELEASE
    is_fixed = not has_rivals and all(_is_constant(project, source, one) for one in values)
    return Action.BORROW if is_fixed else Action.TAKE


def _cleans_up(source: SourceFile, node: ast.AST) -> bool:
    is_final = any(source.statement(node) in getattr(one, "finalbody", ()) for one in source.ancestors(node))
    return is_final or getattr(source.function(node), "name", "") in ("__exit__", "__aexit__")


def _is_constant(project: Codebase, source: SourceFile, value: ast.expr) -> bool:
    called = (names.qualified(source, one.func) for one in source.find(ast.Call, value))
    return (
        all(names.is_under(name, _GIVE_A_CONSTANT) for name in called)
        and all(names.scope(source, one) is source.tree for one in names.needed_by(source, value))
        and not any(names.last_name(one) in _OF_ONE_REQUEST for one in ast.walk(value))
        and not any(
            other.function(binder)
            for one in names.reads(source, value)
            for other, binder in calls.definitions(project, source, one)
        )
    )
