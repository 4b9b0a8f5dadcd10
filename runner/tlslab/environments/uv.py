"""Choosing versions for loose requirements as pip would today, on Python 3.6 and later."""

import sys
from collections.abc import Collection
from datetime import date, timedelta

import uv
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.base.errors import LabError
from tlslab.base.helpers import run_helper
from tlslab.environments.downloads import Downloads
from tlslab.environments.target import GLIBC_MINOR, Target
from tlslab.spec.cell import Recipe

# uv builds an sdist's metadata on the host's Python, which the tools of an old date cannot do.
_BUILD_TOOLS = ("setuptools", "wheel")


def choose_versions(
    downloads: Downloads,
    recipe: Recipe,
    target: Target,
    wanted: Collection[str],
    fixed: dict[str, Version],
    limits: Collection[str],
) -> dict[str, Version]:
    """Versions for `wanted` and what they need: beside the `fixed` ones if possible, else despite them.

    `limits` are what the fixed ones declare of other packages.
    """
    index = downloads.index(recipe.indexes)
    folder = downloads.cache.scratch()
    settings = downloads.network.settings
    command = [uv.find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-config", "--no-header"]
    command += ["--no-annotate", "--no-python-downloads", "--python", sys.executable, "--color", "never"]
    command += ["--python-version", target.python, "--python-platform", f"x86_64-manylinux_2_{GLIBC_MINOR}"]
    command += ["--cache-dir", str(downloads.cache.for_tool("uv")), "--index-strategy", "unsafe-best-match"]
    command += [f"--find-links={link}" for link in index.usable_find_links]
    command += [f"--allow-insecure-host={host}" for host in settings.trusted_hosts]
    command += [] if index.main else ["--no-index"]
    # In the environment, where a password in a URL is not on show to other users.
    variables = settings.variables | {"UV_HTTP_TIMEOUT": str(max(1, round(settings.timeout)))}
    variables |= {"UV_DEFAULT_INDEX": index.main} if index.main else {}
    variables |= {"UV_INDEX": " ".join(index.usable_others)} if index.usable_others else {}

    constraints = list(recipe.constraints)
    if recipe.as_of:
        command += ["--exclude-newer", f"{recipe.as_of + timedelta(days=1)}T00:00:00Z"]
        for tool in _BUILD_TOOLS:
            command += ["--exclude-newer-package", f"{tool}={date.today() + timedelta(days=2)}"]
            if tool not in fixed:
                constraints += [f"{tool}<={v}" for v in index.releases(tool, as_of=recipe.as_of)[-1:]]

    message = ""
    pins = [f"{name}=={version}" for name, version in fixed.items()]
    despite = (*recipe.skip, *fixed)
    for held, ignored in (([*pins, *limits], recipe.skip), (list(limits), despite), ([], despite)):
        (folder / "constraints").write_text("\n".join(constraints + held))
        (folder / "excludes").write_text("\n".join(ignored))
        files = ["--directory", str(folder), "--constraints", "constraints", "--excludes", "excludes"]
        done = run_helper(downloads.cancellation, command + files, "\n".join(wanted), variables)
        if done.returncode == 0:
            chosen = [Requirement(line) for line in done.stdout.splitlines() if "==" in line]
            return {canonicalize_name(r.name): Version(next(iter(r.specifier)).version) for r in chosen}
        message = done.stderr.strip()
    raise LabError(
        f"uv could not choose versions for {', '.join(wanted)} on Python {target.python}:\n{message}"
    )
