"""Finds the CA bundles that the user's own programs read: the system's, and those of a Python's packages."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from tlslab.base.cancellation import Cancellation
from tlslab.base.helpers import run_helper
from tlslab.base.text import last_lines

SYSTEM_STORES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_SUFFIXES = (".pem", ".crt", "cacerts.txt")
_LEAST_CERTIFICATES = 20
_ASK = (
    "import json, sys; print(json.dumps([sys.prefix, getattr(sys, 'base_prefix', sys.prefix), sys.path[1:]]))"
)


def of_the_system(variables: Mapping[str, str]) -> set[Path]:
    """Find the system's stores, and those of variables such as SSL_CERT_FILE and REQUESTS_CA_BUNDLE."""
    named = [value for name, value in variables.items() if name.endswith(("_CA_BUNDLE", "SSL_CERT_FILE"))]
    return {Path(path).resolve() for path in (*SYSTEM_STORES, *named) if _count(path)}


def of_python(python: str, cancellation: Cancellation) -> set[Path]:
    """Find a conda prefix's store, and every full-size bundle that an installed package carries."""
    try:
        *prefixes, folders = json.loads(last_lines(run_helper(cancellation, [python, "-c", _ASK]).stdout, 1))
    except ValueError:
        return set()  # the run itself will show what is wrong with it
    paths = [f"{prefix}/ssl/cacert.pem" for prefix in prefixes]
    paths += [path for folder in folders for path in _candidates(folder, spare_levels=3)]
    return {Path(path).resolve() for path in paths if _count(path) >= _LEAST_CERTIFICATES}


def _candidates(folder: str, spare_levels: int) -> Iterator[str]:
    """Look through packages, and only a little way into their data, which may be thousands of folders."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    yield from (entry.path for entry in entries if entry.name.endswith(_SUFFIXES))
    spare_levels = 1 if any(entry.name == "__init__.py" for entry in entries) else spare_levels - 1
    for entry in entries if spare_levels > 0 else ():
        if entry.name.isidentifier() and entry.name != "__pycache__" and entry.is_dir(follow_symlinks=False):
            yield from _candidates(entry.path, spare_levels)


def _count(path: str) -> int:
    try:
        return Path(path).read_bytes().count(b"-----BEGIN CERTIFICATE-----") if os.path.isfile(path) else 0
    except OSError:
        return 0
