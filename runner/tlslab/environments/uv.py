"""Choosing versions for loose requirements as pip would today, on Python 3.6 and later."""

import html
import os
import sys
from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import uv
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.base import pip_internals
from tlslab.base.errors import LabError
from tlslab.base.helpers import run_helper
from tlslab.environments.downloads import Downloads
from tlslab.environments.pip_settings import PipSettings
from tlslab.environments.target import GLIBC_MINOR, Target
from tlslab.spec.cell import Indexes, Recipe
from tlslab.spec.release import BUILD_TOOLS
from tlslab.spec.sources import PUBLIC


def choose_versions(
    downloads: Downloads,
    recipe: Recipe,
    target: Target,
    wanted: Collection[str],
    fixed: dict[str, Version],
    limits: Collection[str],
) -> dict[str, Version]:
    """Choose versions for `wanted` and its dependencies, beside the `fixed` ones or else despite them.

    `limits` are what the fixed ones declare of other packages.
    """
    index = downloads.index(recipe.indexes)
    folder = downloads.cache.scratch()
    options, variables = _sources(downloads, recipe.indexes, folder)
    # The lab downloads by pip's settings, so the user's own settings for uv must not choose.
    command = ["env", *(f"-u{name}" for name in os.environ if name[:3] == "UV_" and name not in variables)]
    command += [uv.find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-config", "--no-header", *options]
    command += ["--no-annotate", "--no-python-downloads", "--python", sys.executable, "--color", "never"]
    command += ["--python-version", target.python, "--python-platform", f"x86_64-manylinux_2_{GLIBC_MINOR}"]
    command += ["--cache-dir", str(downloads.cache.for_tool("uv")), *recipe.indexes.uv.options]
    if overrides := recipe.indexes.uv.overrides:
        (folder / "overrides").write_text("\n".join(overrides))
        command += ["--overrides", "overrides"]

    constraints = list(recipe.constraints)
    if recipe.as_of:
        command += ["--exclude-newer", _cut_off(recipe.as_of, recipe.indexes.uv.exclude_newer)]
        # uv builds an sdist's metadata on the host's Python, which the tools of an old date cannot do.
        for tool in BUILD_TOOLS:
            command += ["--exclude-newer-package", f"{tool}={date.today() + timedelta(days=2)}"]
            if tool not in fixed:
                constraints += [f"{tool}<={v}" for v in index.releases(tool, as_of=recipe.as_of)[-1:]]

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
    names, message = ", ".join(wanted), done.stderr.strip()
    raise LabError(f"uv could not choose versions for {names} on Python {target.python}:\n{message}")


def _cut_off(day: date, stated: datetime | None) -> str:
    """Return the end of the day, or the moment within it that the user's file states."""
    end = datetime.combine(day + timedelta(days=1), time(), UTC)
    return (stated if stated and end - timedelta(days=1) < stated < end else end).isoformat()


def _sources(downloads: Downloads, indexes: Indexes, folder: Path) -> tuple[list[str], dict[str, str]]:
    """Return pip's settings as uv's options and variables. A URL may hold a password, so it is no option."""
    index, http = downloads.index(indexes), downloads.http_for(indexes)
    settings, pip = http.settings, http.settings.options
    of_pip = index.working(settings.indexes)
    of_pip = [*of_pip[1:], *of_pip[:1]]  # uv asks its default index last
    urls = [one for url in indexes.order.urls or [PUBLIC] for one in (of_pip if url == PUBLIC else [url])]
    urls = [http.with_login(url) for url in urls]
    places = settings.given_links if indexes.order.tiers and of_pip else settings.find_links
    links = _listings([http.with_login(url) for url in index.working(places)], folder)
    options = [f"--index-strategy={'first-index' if indexes.order.tiers[1:] else 'unsafe-best-match'}"]
    options += _pips_options(settings, indexes)
    options += [] if urls else ["--no-index"]
    variables = {
        "UV_DEFAULT_INDEX": " ".join(urls[-1:]),
        "UV_INDEX": " ".join(urls[:-1]),
        "UV_FIND_LINKS": ",".join(link.replace(",", "%2C") for link in links),
        "UV_HTTP_TIMEOUT": str(max(1, round(pip.timeout))),
        "UV_HTTP_RETRIES": str(pip.retries),
        "UV_SYSTEM_CERTS": "1",
    }
    return options, settings.variables | {name: value for name, value in variables.items() if value}


def _pips_options(settings: PipSettings, indexes: Indexes) -> list[str]:
    """Return the options for pip's trusted hosts, its kinds of file, and its rule for pre-releases."""
    options = [f"--allow-insecure-host={host}" for host in settings.options.trusted_hosts]
    options += [f"--no-binary={name}" for name in sorted(settings.formats.no_binary - {":all:"})]
    options += [f"--only-binary={name}" for name in sorted(settings.formats.only_binary)]
    has_rule = any(option.startswith("--prerelease=") for option in indexes.uv.options)
    return [*options, "--prerelease=allow"] if settings.allows_prereleases and not has_rule else options


def _listings(links: list[str], folder: Path) -> list[str]:
    """Put the links that are packages on a page. pip takes a package as a place for links; uv does not."""
    packages = [url for url in links if pip_internals.is_archive(url)]
    if not packages:
        return links
    page = folder / "links.html"
    page.write_text("\n".join(f'<a href="{html.escape(url)}"></a>' for url in packages), encoding="utf-8")
    return [*(url for url in links if url not in packages), page.as_uri()]
