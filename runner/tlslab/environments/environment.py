"""A built environment's folders in the cache."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tlslab.environments.lock_format import Lock

DEFAULT_STORE = "ssl/cacert.pem"
_OPENSSL_VERSION = re.compile(rb"OpenSSL (\d+\.\d+\.\d+[a-z]*) +\d+ [A-Z][a-z]{2} \d{4}")


@dataclass(frozen=True)
class Environment:
    lock: Lock
    interpreter: Path
    packages: tuple[Path, ...] = ()

    @property
    def trees(self) -> list[Path]:
        return [package / "tree" for package in self.packages]

    @property
    def bundles(self) -> list[str]:
        """The packages' CA bundles, relative to the prefix."""
        listings = (package / "bundles.json" for package in self.packages)
        return [name for listing in listings for name in json.loads(listing.read_text())]

    @property
    def linked_in_openssl(self) -> str | None:
        """The OpenSSL that is inside the `ssl` module, where that does not load the lock's."""
        for module in self.interpreter.glob(f"lib/python{self.lock.minor}/lib-dynload/_ssl*.so"):
            code = module.read_bytes()
            if b"libssl.so" not in code and (found := _OPENSSL_VERSION.search(code)):
                return found[1].decode()
        return None


def nearest_to(environment: Environment, others: Iterable[Environment]) -> Environment:
    """Pick the one with the same interpreter and the most packages in common, or the bare interpreter."""
    alike = [other for other in others if other.interpreter == environment.interpreter]
    bare = Environment(environment.lock, environment.interpreter)
    return max([bare, *alike], key=lambda other: len(set(other.packages) & set(environment.packages)))


def files_gone(before: Environment, after: Environment) -> list[str]:
    """List the files that only `before` has, and its package folders: Python 3 imports an empty one."""
    names = {
        path.relative_to(tree)
        for tree in set(before.trees) - set(after.trees)
        for path in tree.rglob("*")
        if not path.is_dir() or "site-packages" in path.relative_to(tree).parts[:-1]
    }
    # Namespace packages may each bring the same file.
    sharing = [after.interpreter, *after.trees]
    return sorted(str(name) for name in names if not any((tree / name).exists() for tree in sharing))
