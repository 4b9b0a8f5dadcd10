"""Chooses which of a user's files may go into a saved stage, and says why each other one may not."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from tlslab.base import outputs
from tlslab.base.files import MAX_INPUT_BYTES
from tlslab.base.folders import flaw_of
from tlslab.spec import file_kinds
from tlslab.spec.gitignore import Ignored

ENV_FILE = "an env file"
NOT_OPENED = "the run did not read it"
NOT_WATCHED = "the lab could not see which files the run read"

_BY_NAME = {
    "a key or a certificate": "*.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.keytab *.kdbx *.gpg "
    "id_rsa* id_dsa* id_ecdsa* id_ed25519* .ssh .gnupg",
    "it usually holds credentials": ".netrc _netrc .pypirc .npmrc pip.conf pip.ini auth.toml .pgpass .my.cnf "
    ".htpasswd .git-credentials .boto .s3cfg .aws .azure .docker .dockercfg .kube kubeconfig *.tfvars "
    "*.tfstate *.tfstate.* .terraform service[_-]account*.json .*_history",
}
_TELLING_NAME, _HOLDS_A_KEY = "its name speaks of secrets", "it holds a private key"
SECRET_KINDS = (ENV_FILE, *_BY_NAME, _TELLING_NAME, _HOLDS_A_KEY)
"""Such a file is saved with its secrets if it is named, so the lab never suggests that."""
_OF_NO_USE = {
    "version control": ".git .hg .svn",
    "a cache or a log": "__pycache__ *.pyc .*_cache .tox node_modules *.log *.swp .ds_store",
}
_TELLING_WORD = re.compile(r"(?<![a-z])(secrets?|credentials?|creds|passwords?|tokens?|api.?keys?)(?![a-z])")
_CODE = (".py", ".pyi", ".html", ".js", ".css", ".md", ".rst")
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY( BLOCK)?-----")
_PACKAGE_LIST = re.compile(r"(req|constraints|freeze|pins|deps).*\.(txt|in|pip)$|Pipfile$", re.I)


@dataclass(frozen=True)
class FileChoice:
    name: str
    path: Path
    objection: str | None = None
    """Why it is left out."""
    caution: str | None = None
    """Why it would have been, had it not been named."""
    is_named: bool = False

    @property
    def lists_packages(self) -> bool:
        """True for a file in which any folder of a URL may be an index's token."""
        return bool(_PACKAGE_LIST.search(self.name))


class Chooser:
    def __init__(
        self, named: Sequence[Path], opened: Collection[str] | None, env_files: Sequence[Path] = ()
    ) -> None:
        """Take `named`, the files and folders that the user asked for one by one.

        `opened` has the names of the files that the run read, or is None if those are not known.
        """
        self._named = {Path(os.path.abspath(path)) for path in named}
        self._opened = opened
        self._env_files = {path.resolve() for path in env_files}
        self._ignored = Ignored()

    def entries(self, name: str, path: Path) -> Iterator[FileChoice]:
        """Yield each file and folder at or below the path, but for what is in a folder that is left out."""
        if path in self._named and path.is_file():
            yield FileChoice(name, path, caution=self._secrecy(path), is_named=True)
        elif path not in self._named and (objection := self._objection(path)):
            yield FileChoice(name, path, objection)
        elif path.is_dir():
            yield FileChoice(name, path)
            for child in sorted(path.iterdir()):
                yield from self.entries(f"{name}/{child.name}", child)
        elif file_kinds.is_python(path) or name in (self._opened or ()):
            yield FileChoice(name, path)
        else:
            yield FileChoice(name, path, NOT_WATCHED if self._opened is None else NOT_OPENED)

    def _objection(self, path: Path) -> str | None:
        if flaw := flaw_of(path):
            return flaw
        if path.is_symlink():
            real = path.resolve()
            roots = [root for root in self._named if real.is_relative_to(root.resolve())]
            if not roots:
                return "a link to a place outside what was named"
            steps = real.relative_to(roots[0].resolve())
            if any(self._objection(roots[0] / step) for step in [steps, *steps.parents][:-1]):
                return "a link to what is left out"
        if objection := self._secrecy(path) or _by_name(path, _OF_NO_USE):
            return objection
        if self._is_ignored(path):
            return "in .gitignore"
        if path.is_dir():
            marks = {"pyvenv.cfg": "a virtual environment", "stage.toml": "a saved stage"}
            return next((what for mark, what in marks.items() if (path / mark).exists()), None)
        return outputs.kind_of(path)

    def _secrecy(self, path: Path) -> str | None:
        if path.resolve() in self._env_files:
            return ENV_FILE
        is_code = (path / "__init__.py").exists() if path.is_dir() else path.suffix in _CODE
        if is_code:
            return None
        if file_kinds.is_env_file(path.name):
            return ENV_FILE
        if file_kinds.is_database(path):
            return "a database"
        if objection := _by_name(path, _BY_NAME):
            return objection
        if _TELLING_WORD.search(path.name.lower()) and not (path.is_dir() and any(path.glob("*.py"))):
            return _TELLING_NAME
        if not path.is_file():
            return None
        with path.open("rb") as file:
            beginning = file.read(MAX_INPUT_BYTES)
        if _PRIVATE_KEY.search(beginning):
            return _HOLDS_A_KEY
        return ENV_FILE if file_kinds.holds_settings(beginning.decode("utf-8-sig", "replace")) else None

    def _is_ignored(self, path: Path) -> bool:
        roots = [parent for parent in path.parents if parent in self._named]
        return self._ignored.holds(path, roots[-1] if roots else path.parent)


def _by_name(path: Path, reasons: dict[str, str]) -> str | None:
    name = path.name.lower()
    return next((why for why, globs in reasons.items() if any(fnmatch(name, g) for g in globs.split())), None)
