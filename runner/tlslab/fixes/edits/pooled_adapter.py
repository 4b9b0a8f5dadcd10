"""Writes the code with which the sessions of requests in a file share one pool."""

import ast

from tlslab.fixes.edits import fork_hooks, known_pools
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.source import definitions, imports
from tlslab.fixes.source.draft import Draft

_ADAPTER_CLASS = '''\
class {name}({base}):
    """Shares connections between sessions. Each keeps its own cookies, headers and auth."""

    pool = {base}({sizes}).poolmanager

    def init_poolmanager(self, *args, **kwargs):
        self.poolmanager = self.pool

    def close(self):
        pass  # other sessions use the same connections'''
_MOUNTING = """\
def {name}(session):
    session.mount({https}, {adapter}())
    session.mount({http}, {adapter}())
    return session"""
_GET = """\
def {name}(url, params=None, **kwargs):
    return {session}.get(url, params=params, **kwargs)"""


class Helpers:
    """Defines each helper before a statement, when its name is first asked for."""

    def __init__(self, run: FaultyRun, draft: Draft, before: ast.stmt, size: int) -> None:
        self._run, self._draft, self._before, self._size = run, draft, before, size

    def adapter(self) -> str:
        """Return the class of the adapters that share the pool."""
        base = known_pools.adapter_class(self._draft, self._before)
        sizes = f"pool_maxsize={self._size}"
        if self._size > known_pools.SESSION_KEEPS and self._run.version("urllib3") < (2,):
            sizes = f"pool_connections={self._size}, {sizes}"  # it closes a host's pool even while in use
        name = self._defined("PooledAdapter", _ADAPTER_CLASS, base=base, sizes=sizes)
        fork_hooks.add(self._run, self._draft, self._before, f"{name}.pool.clear")
        return name

    def mounting(self) -> str:
        """Return the function that mounts such adapters on a session."""
        https, http = map(self._draft.source.quoted, ("https://", "http://"))
        return self._defined("pooled", _MOUNTING, adapter=self.adapter(), https=https, http=http)

    def new_session(self) -> str:
        return f"{self.mounting()}({imports.refer(self._draft, 'requests', 'Session', self._before)}())"

    def get(self) -> str:
        """Return a function that stands in for `requests.get`."""
        return self._defined("pooled_get", _GET, session=self.new_session())

    def _defined(self, wish: str, template: str, **fields: str) -> str:
        return definitions.from_template(self._draft, self._before, wish, template, **fields)
