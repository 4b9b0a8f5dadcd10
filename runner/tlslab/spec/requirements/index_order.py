"""A project's indexes, in the order in which its own tool asks them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from tlslab.base.errors import UsageError
from tlslab.spec.load_url import place_of
from tlslab.spec.release import BUILD_TOOLS
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.freeze import Freeze
from tlslab.spec.requirements.project import PoetrySource, PyProject
from tlslab.spec.requirements.uv_settings import UvIndex, UvSettings
from tlslab.spec.sources import PUBLIC, IndexOrder


def add_indexes(project: PyProject, freeze: Freeze) -> None:
    """Have the freeze take packages from where the project's tool would."""
    uv, poetry = project.uv_settings, project.tool.poetry.source
    order = _of_poetry(poetry) if poetry and not project.tool.uv.index else _of_uv(uv)
    urls = [url for url in (*map(_uv_url, uv.index), *map(_poetry_url, poetry)) if url != PUBLIC]
    # pip would leave out a page of links on plain HTTP. uv uses it.
    trusted = [place_of(url) for url in uv.find_links if url.startswith("http:")]
    trusted += [place_of(host) or host for host in uv.allow_insecure_host]
    freeze.add_sources(credentials=urls, find_links=uv.find_links, trusted_hosts=trusted)
    if uv.no_index:
        freeze.sources = replace(freeze.sources, no_index=True)
    elif not freeze.sources.order.tiers:
        is_as_in_pip = order.urls == [PUBLIC]
        freeze.sources = replace(freeze.sources, order=replace(order, tiers=()) if is_as_in_pip else order)


def add_indexes_of_lock(project: PyProject | None, freeze: Freeze, pinned: Iterable[str]) -> None:
    """Add the project's order, for what a fix or a build adds. Locked packages keep their source."""
    if project:
        add_indexes(project, freeze)
    if freeze.sources.order.tiers:
        tied = dict(freeze.sources.own_index)
        public = sorted({*pinned, *BUILD_TOOLS} - tied.keys())
        freeze.add_sources(own_index=[(name, PUBLIC) for name in public])


def index_named(name: str, projects: Sequence[PyProject]) -> str:
    """Return the URL of the index that a dependency names, from the first of the projects that has it."""
    for project in projects:
        sources = project.tool.poetry.source
        of_uv = (_uv_url(one) for one in project.uv_settings.index if one.name == name)
        of_poetry = (_poetry_url(one) for one in sources if one.name.lower() == name.lower())
        if url := next(of_uv, None) or next(of_poetry, None):
            return url
    if name.lower() == "pypi":
        return PUBLIC
    raise UsageError(f"{projects[0].path} takes a package from the index {name}, and defines no such index.")


def _uv_url(index: UvIndex) -> str:
    is_public = documents.is_public(index.url)
    return PUBLIC if is_public else documents.with_login(index.url, "UV_INDEX", index.name)


def _poetry_url(source: PoetrySource) -> str:
    if not source.url or documents.is_public(source.url):
        return PUBLIC
    return documents.with_login(source.url, "POETRY_HTTP_BASIC", source.name)


def _of_uv(settings: UvSettings) -> IndexOrder:
    """Order them as uv does: each in turn, and last the default one, which takes the place of PyPI."""
    by_name: dict[str, UvIndex] = {}
    for one in settings.index:
        by_name.setdefault(one.name or one.url, one)
    indexes = list(by_name.values())
    searched = [one for one in indexes if not one.explicit]
    urls = _searched_urls(indexes)
    is_merged = settings.index_strategy == "unsafe-best-match" or not urls
    return IndexOrder(
        tiers=(tuple(urls),) if is_merged else tuple((url,) for url in urls),
        falls_through=settings.index_strategy == "unsafe-first-match",
        flat=tuple(_uv_url(one) for one in indexes if one.format == "flat"),
        ignored_statuses=tuple((_uv_url(one), code) for one in searched for code in _ignored_statuses(one)),
    )


def _searched_urls(indexes: Sequence[UvIndex]) -> list[str]:
    urls = [_uv_url(one) for one in indexes if not one.default and not one.explicit]
    if not (default := next((one for one in indexes if one.default), None)):
        urls.append(PUBLIC)
    elif not default.explicit:
        urls.append(_uv_url(default))
    return list(dict.fromkeys(urls))


def _ignored_statuses(index: UvIndex) -> list[int]:
    """Return the statuses that mean "no such package". uv knows that PyTorch's index answers 403."""
    is_pytorch = (urlsplit(index.url).hostname or "").split(".")[-2:] == ["pytorch", "org"]
    return index.ignore_error_codes or ([403] if is_pytorch else [])


def _of_poetry(sources: Sequence[PoetrySource]) -> IndexOrder:
    """Merge the primary sources, then list each supplemental one. A primary source turns PyPI off."""

    def having(priority: str) -> list[str]:
        return [_poetry_url(one) for one in sources if one.rank == priority]

    primary = [*having("default"), *having("primary")]
    if not primary and PUBLIC not in map(_poetry_url, sources):
        primary = [PUBLIC]
    tiers = [(*primary, *having("secondary")), *((url,) for url in having("supplemental"))]
    order = IndexOrder(tuple(filter(None, tiers)) or ((),), falls_through=True)
    # Poetry takes 403 for "no such package".
    return replace(order, ignored_statuses=tuple((url, 403) for url in order.urls if url != PUBLIC))
