"""Reads which modules the user's calls of gevent or eventlet patch, and which of them a fault points at."""

import ast
import re

from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.source import imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase
from tlslab.fixes.source.source_file import Import

GREEN = ("gevent", "eventlet")
PATCHERS = (*GREEN, "grequests")
PATCH_ALL = ("gevent.monkey.patch_all", "eventlet.monkey_patch", "eventlet.patcher.monkey_patch")
MODULES = frozenset(
    {"socket", "ssl", "dns", "select", "time", "thread", "os", "subprocess", "signal", "queue"}
)
_OF_EVENTLET = frozenset({"socket", "ssl", "dns", "select", "time", "thread", "os", "subprocess"})
_SOCKETS = frozenset({"socket", "ssl", "dns"})
_SIGNS = {
    r"\b(socket|ssl)\.py|\b(socket|ssl|sock)\.\w+\(": _SOCKETS,
    r"select|poll": {"select"},
    r"\bsleep\(": {"time"},
    r"\b(threading|[qQ]ueue)\.py": {"thread", "queue"},
    r"\bsubprocess\.py": {"subprocess", "os", "signal"},
}


def calls_in(project: Codebase) -> list[CallSite]:
    """Return the calls of gevent's and eventlet's own patching functions."""
    return [
        site
        for site in project.patch_calls()
        if name_of(site) in PATCH_ALL or name_of(site).startswith("gevent.monkey.")
    ]


def name_of(site: CallSite) -> str:
    return names.qualified(site.source, site.node.func)


def modules_of(site: CallSite) -> frozenset[str]:
    """Return the modules that a call is sure to patch."""
    if name_of(site) not in PATCH_ALL:
        return MODULES & {names.member(name_of(site)).removeprefix("patch_")}
    on = {one.arg for one in site.node.keywords if isinstance(one.value, ast.Constant) and one.value.value}
    off = {one.arg for one in site.node.keywords} - on
    if not name_of(site).startswith("eventlet"):
        return MODULES - off
    on |= _SOCKETS if "socket" in on else set()
    off |= _SOCKETS if "socket" in off else set()
    return _OF_EVENTLET & on if on - {"all"} else _OF_EVENTLET - off


def patched_by(project: Codebase) -> frozenset[str]:
    """Return the modules that the files patch, themselves or by importing grequests."""
    imported = {
        name
        for _, node in project.find(ast.stmt)
        if isinstance(node, Import)
        for name in imports.modules_of(node)
    }
    by_import = MODULES - {"thread", "select"} if "grequests" in imported else frozenset()
    return by_import.union(*map(modules_of, calls_in(project)))


def pointed_at(run: FaultyRun) -> frozenset[str]:
    """Return the modules in which the fault's stacks end."""
    text = " ".join(
        f"{stack[-1].file} {stack[-1].function} {stack[-1].code}" for stack in run.stacks if stack
    )
    return frozenset(
        module for sign, modules in _SIGNS.items() if re.search(sign, text) for module in modules
    )
