"""A package's tree: its files, laid out as in a prefix at /opt/env."""

import os
import re
import warnings
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import TYPE_CHECKING

from tlslab.environments.lock_format import File
from tlslab.environments.unavailable import Unbuildable

if TYPE_CHECKING:
    from installer.destinations import SchemeDictionaryDestination

_PYTHON = "/opt/env/bin/python"
# setuptools quotes a path that has a space.
_PYTHON_SHEBANG = re.compile(rb"\A#!.*python[\d.]*\"?(?=\s)")
_MAX_BUNDLE_BYTES = 2 * 1024 * 1024
_MIN_BUNDLE_CERTIFICATES = 20


def _destination(tree: Path, site: str) -> "SchemeDictionaryDestination":
    from installer.destinations import SchemeDictionaryDestination

    scheme = {"purelib": site, "platlib": site, "scripts": "bin", "headers": "include", "data": ""}
    return SchemeDictionaryDestination(
        {name: str(tree / path) for name, path in scheme.items()},
        interpreter=_PYTHON,
        script_kind="posix",
        overwrite_existing=True,
    )


def unpack_wheel(wheel: Path, tree: Path, site: str, file: File) -> None:
    import installer
    from installer.sources import WheelFile

    tree.mkdir(parents=True)
    # It warns of each stray .pyc in an old wheel, in the name of its caller.
    warnings.filterwarnings("ignore", module=rf"installer|{re.escape(__name__)}")
    try:
        with WheelFile.open(wheel) as source:
            installer.install(source, _destination(tree, site), {"INSTALLER": b"tlslab\n"})
    except (installer.exceptions.InstallerError, ValueError, AssertionError, KeyError) as error:
        raise Unbuildable({file.key: f"{wheel.name} is not a valid wheel: {error}"}) from None


def rewrite_scripts(tree: Path, site: str) -> None:
    """Make the scripts of `setup.py install` what a wheel's would be.

    They name the Python that built them, and load pkg_resources, which refuses pins that conflict.
    """
    for script in tree.glob("bin/*"):
        if script.is_file() and not script.is_symlink():
            script.write_bytes(_PYTHON_SHEBANG.sub(f"#!{_PYTHON}".encode(), script.read_bytes()))
    for about in (tree / site).glob("*.egg-info"):
        for entry in PathDistribution(about).entry_points.select(group="console_scripts"):
            if entry.attr and "/" not in entry.name:
                write_script(tree, site, entry.name, entry.module, entry.attr)


def write_script(tree: Path, site: str, name: str, module: str, attribute: str) -> None:
    _destination(tree, site).write_script(name, module, attribute, "console")


def bundles_in(tree: Path) -> list[str]:
    """Find every full-size CA bundle: certifi's, and those that packages carry with them."""
    found = []
    for parent, _, names in os.walk(tree):
        for path in (Path(parent, name) for name in names if name.endswith((".pem", ".crt", "cacerts.txt"))):
            if path.is_file() and path.stat().st_size < _MAX_BUNDLE_BYTES:
                certificates = path.read_bytes().count(b"-----BEGIN CERTIFICATE-----")
                if certificates >= _MIN_BUNDLE_CERTIFICATES:
                    found.append(str(path.relative_to(tree)))
    return found
