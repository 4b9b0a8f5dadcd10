"""Finds the engine and the certificates that the Docker CLI would use.

The SDK's own reading differs: it takes an unknown context for the default one, and it drops TLS where
there is no client certificate.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from tlslab.base.errors import LabError

DEFAULT_HOST = "unix:///var/run/docker.sock"


@dataclass(frozen=True)
class Tls:
    folder: Path
    """It may hold ca.pem, cert.pem and key.pem."""
    verifies: bool

    def file(self, name: str) -> str | None:
        return str(self.folder / name) if (self.folder / name).is_file() else None


@dataclass(frozen=True)
class Endpoint:
    host: str
    named_by: str | None = None
    tls: Tls | None = None

    @property
    def is_local(self) -> bool:
        return self.host.startswith("unix://")


def current() -> Endpoint:
    """Return the engine of DOCKER_HOST, else of DOCKER_CONTEXT, else of the current context."""
    config = Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))
    if host := os.environ.get("DOCKER_HOST"):
        verifies = bool(os.environ.get("DOCKER_TLS_VERIFY"))
        tls = Tls(Path(os.environ.get("DOCKER_CERT_PATH") or config), verifies)
        return Endpoint(host, "DOCKER_HOST", tls if verifies or os.environ.get("DOCKER_TLS") else None)
    name = os.environ.get("DOCKER_CONTEXT") or _current_context(config)
    return Endpoint(DEFAULT_HOST) if name in (None, "", "default") else _of_context(config, str(name))


def has_no_socket() -> bool:
    """Say, without loading the SDK, whether the engine is local and certainly not running."""
    try:
        engine = current()
    except LabError:
        return False
    return engine.is_local and not os.path.exists(engine.host.removeprefix("unix://"))


def _current_context(config: Path) -> object:
    try:
        return json.loads((config / "config.json").read_bytes()).get("currentContext")
    except (OSError, ValueError, AttributeError):
        return None


def _of_context(config: Path, name: str) -> Endpoint:
    key = hashlib.sha256(os.fsencode(name)).hexdigest()
    try:
        found = json.loads((config / "contexts/meta" / key / "meta.json").read_bytes())["Endpoints"]["docker"]
        host, skips_checks = str(found.get("Host") or DEFAULT_HOST), bool(found.get("SkipTLSVerify"))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise LabError(
            f"the Docker context {name!r} is not in {config}, or cannot be read. "
            "See `docker context ls`, or use --backend local."
        ) from None
    certificates = config / "contexts/tls" / key / "docker"
    tls = Tls(certificates, not skips_checks) if skips_checks or certificates.is_dir() else None
    return Endpoint(host, f"the Docker context {name!r}", tls)
