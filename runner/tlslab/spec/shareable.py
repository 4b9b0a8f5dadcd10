"""Chooses which of a user's files may go into a saved stage, and says why each other one may not."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from tlslab.base import outputs
from tlslab.base.files import MAX_INPUT_BYTES
from tlslab.spec.gitignore import Ignored

_BY_NAME = {
    "an env file": ".env .env[._-]* *.env *.env.local .envrc .flaskenv",
    "a key or a certificate": "*.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.keytab *.kdbx *.gpg "
    "id_rsa* id_dsa* id_ecdsa* id_ed25519* .ssh .gnupg",
    "it usually holds credentials": ".netrc _netrc .pypirc .npmrc pip.conf pip.ini auth.toml .pgpass .my.cnf "
    ".htpasswd .git-credentials .boto .s3cfg .aws .azure .docker .dockercfg .kube kubeconfig *.tfvars "
    "*.tfstate *.tfstate.* .terraform service[_-]account*.json .*_history",
}
_OF_NO_USE = {
    "version control": ".git .hg .svn",
    "a cache or a log": "__pycache__ *.pyc .*_cache .tox node_modules *.log *.swp .ds_store",
}
_TELLING_WORD = re.compile(r"(?<![a-z])(secrets?|credentials?|creds|passwords?|tokens?|api.?keys?)(?![a-z])")
_CODE = (".py", ".pyi", ".html", ".js", ".css", ".md", ".rst")
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY( BLOCK)?-----")
_PACKAGE_LIST = re.compile(r"(req|constraints|freeze|pins|deps).*\.(txt|in|pip)$|Pipfile$", re.I)
_CONFIGURATION = re.compile(
    r"\.(ya?ml|toml|ini|cfg|conf|json|properties|sh|service)$|(docker|proc|make)file[^/]*$", re.I
)
_SETTING = re.compile(rb"(export +)?[A-Z][A-Z\d_]*=.*")


@dataclass(frozen=True)
class Entry:
    name: str
    path: Path
    objection: str | None = None
    """Why it is left out."""
    caution: str | None = None
    """Why it would have been, had it not been named."""
    is_named: bool = False

    @property
    def is_configuration(self) -> bool:
        return bool(_CONFIGURATION.search(self.name)) and not self.name.endswith(".py")

    @property
    def lists_packages(self) -> bool:
        """True for a file in which any folder of a URL may be an index's token."""
        return bool(_PACKAGE_LIST.search(self.name))


class Chooser:
    def __init__(self, named: Sequence[Path], env_files: Sequence[Path] = ()) -> None:
        """`named` are the files and folders that the user asked for one by one."""
        self._named = {Path(os.path.abspath(path)) for path in named}
        self._env_files = {path.resolve() for path in env_files}
        self._ignored = Ignored()

    def entries(self, name: str, path: Path) -> Iterator[Entry]:
        """Yield each file at or below the path, and each folder that is empty or is left out whole."""
        if path in self._named and path.is_file():
            yield Entry(name, path, caution=self._secrecy(path), is_named=True)
        elif path not in self._named and (objection := self._objection(path)):
            yield Entry(name, path, objection)
        elif path.is_dir() and (children := sorted(path.iterdir())):
            for child in children:
                yield from self.entries(f"{name}/{child.name}", child)
        else:
            yield Entry(name, path)

    def _objection(self, path: Path) -> str | None:
        if path.is_symlink():
            real = path.resolve()
            roots = [root for root in self._named if real.is_relative_to(root.resolve())]
            if not roots or path.parent.resolve().is_relative_to(real):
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
        return outputs.kind_of(path) if path.is_file() else "neither a file nor a folder"

    def _secrecy(self, path: Path) -> str | None:
        if path.resolve() in self._env_files:
            return "an env file"
        is_code = (path / "__init__.py").exists() if path.is_dir() else path.suffix in _CODE
        if is_code:
            return None
        if objection := _by_name(path, _BY_NAME):
            return objection
        if _TELLING_WORD.search(path.name.lower()):
            return "its name speaks of secrets"
        if not path.is_file():
            return None
        with path.open("rb") as file:
            beginning = file.read(MAX_INPUT_BYTES)
        if _PRIVATE_KEY.search(beginning):
            return "it holds a private key"
        lines = [line for line in beginning.splitlines() if line.strip() and not line.startswith(b"#")]
        is_env = lines and all(_SETTING.fullmatch(line) and b"==" not in line[:-2] for line in lines)
        return "an env file" if is_env else None

    def _is_ignored(self, path: Path) -> bool:
        roots = [parent for parent in path.parents if parent in self._named]
        return self._ignored.holds(path, roots[-1] if roots else path.parent)


def _by_name(path: Path, reasons: dict[str, str]) -> str | None:
    name = path.name.lower()
    return next((why for why, globs in reasons.items() if any(fnmatch(name, g) for g in globs.split())), None)
