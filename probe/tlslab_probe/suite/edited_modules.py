"""Makes the tests import a fix's version of a module, even from an installed copy or from old bytecode.

A module is a copy of an edited file if its name ends that file's path, and it has the same content.
One that is only alike is reported, since the fix was not made for it.
"""

import os
import sys

from tlslab_probe.events import emit, text
from tlslab_probe.type_names import Any  # noqa: F401


def _read(path):
    # type: (str) -> bytes
    with open(path, "rb") as file:
        return file.read()


def _lines(content):
    # type: (bytes) -> set[bytes]
    return set(line.strip() for line in content.splitlines() if line.strip())


def _is_alike(content, original):
    # type: (bytes, bytes) -> bool
    return 2 * len(_lines(content) & _lines(original)) > len(_lines(original))


def _module_path(name):
    # type: (str) -> str
    """Return `.src.shop.api` for src/shop/api.py, and `.shop` for shop/__init__.py."""
    parts = name[: -len(".py")].split("/")
    return "." + ".".join(parts[:-1] if parts[-1] == "__init__" else parts)


class _Finder(object):
    def __init__(self, edits):
        # type: (list[tuple[str, bytes, bytes]]) -> None
        self.edits = [(_module_path(name), name, before, after) for name, before, after in edits]
        self.finding = set()  # type: set[str]

    def _edits_of(self, module):
        # type: (str) -> list[tuple[str, bytes, bytes]]
        return [edit[1:] for edit in self.edits if edit[0].endswith("." + module)]

    def _source(self, module, path):
        # type: (str, Any) -> bytes | None
        """Return the fix's version of the module that was found at `path`, if it has one."""
        if not (path and path.endswith(".py") and os.access(path, os.R_OK)):
            return None
        content, edits = _read(path), self._edits_of(module)
        for _, before, after in edits:
            if content == after or (content == before and before):
                return after
        for name, before, _ in edits:
            if _is_alike(content, before):
                emit("suite-copy", name=text(name), path=text(path))
        return None

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name in self.finding or not self._edits_of(name):
            return None
        self.finding.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self.finding.discard(name)
        source = spec and self._source(name, spec.origin)
        if spec and source is not None:
            loader = getattr(spec.loader, "real", spec.loader)  # type: Any
            if type(loader).__name__ == "SourceFileLoader":
                loader.get_code = lambda _: loader.source_to_code(source, loader.path)
        return spec

    def find_module(self, name, path=None):  # Python 2's protocol
        # type: (str, Any) -> Any
        if sys.version_info[0] > 2 or not self._edits_of(name):
            return None
        try:
            file, found, _ = __import__("imp").find_module(name.rpartition(".")[2], path)
        except ImportError:
            return None
        if file:
            file.close()
        found = found if file else os.path.join(found, "__init__.py")
        source = self._source(name, found)
        return None if source is None or source == _read(found) else _OldLoader(found, source)


class _OldLoader(object):
    """Loads a module from the given source on Python 2, also for `python -m`."""

    def __init__(self, path, source):
        # type: (str, bytes) -> None
        self.path, self.source = path, source

    def get_filename(self, _):
        # type: (str) -> str
        return self.path

    def is_package(self, _):
        # type: (str) -> bool
        return os.path.basename(self.path) == "__init__.py"

    def get_code(self, _):
        # type: (str) -> Any
        return compile(self.source.replace(b"\r\n", b"\n") + b"\n", self.path, "exec")

    def load_module(self, name):
        # type: (str) -> Any
        module = sys.modules.setdefault(name, type(sys)(name))
        module.__file__ = self.path
        if self.is_package(name):
            module.__path__ = [os.path.dirname(self.path)]
        try:
            exec(self.get_code(name), module.__dict__)
        except BaseException:
            sys.modules.pop(name, None)
            raise
        return sys.modules[name]


def install(edits):
    # type: (list[tuple[str, bytes, bytes]]) -> None
    """Take each edited Python file's name, with its content before and after."""
    sys.meta_path.insert(0, _Finder(edits))
