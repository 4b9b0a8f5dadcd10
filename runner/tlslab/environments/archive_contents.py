"""What a wheel or an sdist provides: the names in its modules, and the ways it hooks into an environment."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tlslab.environments.metadata import members
from tlslab.spec.release import Hooks

_CODE = re.compile(r"\.(py|so)$")
_ROOT_OF_A_WHEEL = re.compile(r"^[^/]+\.data/(pure|plat)lib/")
_ROOT_OF_AN_SDIST = re.compile(r"^[^/]+/((src|lib)/)?")
_ENTRY_POINTS = r"^([^/]+\.dist-info|[^/]+/([^/]+/)?[^/]+\.egg-info)/entry_points\.txt$"
_START_UP_FILE = r"^([^/]+\.data/(pure|plat)lib/)?([^/]+\.pth|(site|user)customize\.py)$"
_SCRIPT = r"^[^/]+\.data/scripts/[^/]+$"
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
_GROUP_IN_PYPROJECT = re.compile(
    r"""(?m)^\[(?:project\.entry-points|tool\.poetry\.plugins)\.["']?([\w.-]+)"""
)
_MAKES_NAMES = re.compile(rb"sys\.modules|globals\(\)|locals\(\)|vars\(\)|sys\.meta_path|\bexec\b|__path__")


def hooks_of(archive: Path) -> Hooks:
    groups, programs, start_up_files = set(), set(), set()
    wanted = "|".join([_ENTRY_POINTS, _START_UP_FILE, _SCRIPT, r"^[^/]+/pyproject\.toml$"])
    for name, content in members(archive, re.compile(wanted)):
        text = content.decode(errors="replace")
        if re.match(_START_UP_FILE, name):
            start_up_files.add(Path(name).name)
        elif re.match(_SCRIPT, name):
            programs.add(Path(name).name)
        elif re.match(_ENTRY_POINTS, name):
            entries = list(_entry_points(text))
            groups |= {group for group, _ in entries if group not in _SCRIPT_GROUPS}
            programs |= {entry for group, entry in entries if group in _SCRIPT_GROUPS}
        elif archive.suffix != ".whl":
            groups |= set(_GROUP_IN_PYPROJECT.findall(text))
    return Hooks(frozenset(groups), frozenset(programs), frozenset(start_up_files))


def _entry_points(text: str) -> Iterator[tuple[str, str]]:
    group = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            group = line.strip("[]")
        elif "=" in line and not line.startswith(("#", ";")):
            yield group, line.partition("=")[0].strip()


class Modules:
    """The modules of one archive, read and never run."""

    def __init__(self, archive: Path) -> None:
        root = _ROOT_OF_A_WHEEL if archive.suffix == ".whl" else _ROOT_OF_AN_SDIST
        self._code: dict[str, bytes | None] = {}
        """None for a compiled module, and empty for a folder."""
        self._packages: set[str] = set()
        self._statements = cache(self._parse)
        for name, content in members(archive, _CODE):
            *folders, file = root.sub("", name).split("/")
            self._packages |= {".".join(folders[: depth + 1]) for depth in range(len(folders))}
            module = ".".join([*folders, file.partition(".")[0]]).removesuffix(".__init__")
            self._code[module] = content if file.endswith(".py") else self._code.get(module)
        self._code = dict.fromkeys(self._packages, b"") | self._code

    def has(self, dotted: str) -> bool | None:
        """Check for a module, or a name in one. What follows that name is not checked. None is unknown."""
        parts = dotted.split(".")
        for length in range(len(parts), 0, -1):
            if (module := ".".join(parts[:length])) in self._code:
                return length == len(parts) or self._binds(module, parts[length], frozenset())
        return False

    def _binds(self, module: str, name: str, visited: frozenset[str]) -> bool | None:
        code = self._code.get(module)
        if code is None or (statements := self._statements(module)) is None:
            return None
        if any(name in _bound_by(node) for node in statements):
            return True
        visited |= {module}
        starred = {self._absolute(module, node) for node in statements if _is_star(node)} - visited
        answers = [self._binds(other, name, visited) for other in sorted(starred)]
        is_lazy = b"__getattr__" in code and re.search(rf"\b{name}\b".encode(), code)
        if any(answers) or is_lazy:
            return True
        return None if None in answers or _MAKES_NAMES.search(code) else False

    def _parse(self, module: str) -> list[ast.AST] | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(_at_module_level(ast.parse(self._code[module] or b"")))
        except (SyntaxError, ValueError, RecursionError):
            return None

    def _absolute(self, module: str, node: ast.AST) -> str:
        assert isinstance(node, ast.ImportFrom)
        parts = module.split(".") + ([""] if module in self._packages else [])
        return ".".join([*(parts[: -node.level] if node.level else ()), *filter(None, [node.module])])


def _at_module_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from (inner for inner in ast.walk(child) if isinstance(inner, ast.Global))
        else:
            yield from _at_module_level(child)


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return [node.id]
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [node.name]
    return node.names if isinstance(node, ast.Global) else []


def _is_star(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and node.names[0].name == "*"
