"""Tells, without starting pip, whether the settings that choose the package index have changed."""

import contextlib
import os
import sys
from pathlib import Path

import platformdirs

from tlslab.base.errors import redact
from tlslab.base.text import digest
from tlslab.spec.cell import Indexes

_VARIABLES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX")


def fingerprint(indexes: Indexes) -> str:
    """It changes with a requirements file's options, pip's variables or files, and a folder of wheels."""
    settings = [indexes.main or "", *indexes.extra, *indexes.find_links]
    settings += [os.environ.get(name, "") for name in _VARIABLES]
    folders = ["/etc", "~/.pip", "~/.config/pip", platformdirs.user_config_dir("pip"), sys.prefix]
    folders += platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep)
    for name in [*(f"{folder}/pip.conf" for folder in folders), os.environ.get("PIP_CONFIG_FILE", "")]:
        with contextlib.suppress(OSError):
            settings.append(Path(os.path.expanduser(name)).read_text(errors="replace"))
    for link in (*indexes.find_links, *os.environ.get("PIP_FIND_LINKS", "").split()):
        with contextlib.suppress(OSError):
            settings += sorted(os.listdir(link.removeprefix("file://")))
    return digest([redact(text) for text in settings])[:8]
