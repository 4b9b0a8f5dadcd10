"""Changes the client's TLS settings, for as few of its requests as the client allows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tlslab.fixes.candidate import NARROW_PROMISE, Candidate
from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.source import imports
from tlslab.fixes.source.source_file import Unsuitable
from tlslab.fixes.tls import adapters, clients, contexts
from tlslab.fixes.tls.context_settings import TlsSetting, settings_for
from tlslab.fixes.tls.contexts import SettingWriter
from tlslab.fixes.tls.origins import UrlOrigin
from tlslab.fixes.tls.request_sites import RequestSite, failing, sites_in, stacks_of_failure

ORDER = 1
_NAMED_HOST = re.compile(r"host='([\w.-]+)', port=(\d+)|connect to host ([\w.-]+):(\d+)")
_FOR_A_SERVER = re.compile("CLIENT_AUTH|TLS_SERVER")
_MOST_NAMED = 3
_EACH_FURTHER = 0.0005


@dataclass(frozen=True)
class _Scope:
    uses: tuple[RequestSite, ...]
    origins: tuple[UrlOrigin, ...]
    """Empty if it is not known which origin refused."""


def propose(run: FaultyRun) -> Iterator[Candidate]:
    settings = settings_for(run)
    if not (settings and run.project.sources):
        return
    uses = sites_in(run.project)
    scopes = list(_scopes(run, uses))
    tries = [(setting, width, scope) for setting in settings for width, scope in enumerate(scopes)]
    for number, (setting, width, scope) in enumerate(tries):
        promise = max(NARROW_PROMISE, 1 - _EACH_FURTHER * number)
        for candidate in _offer(run, setting, scope, uses, promise):
            yield replace(candidate, exposure=setting.exposure and setting.exposure * len(scopes) + width)


def _offer(
    run: FaultyRun, setting: TlsSetting, scope: _Scope, uses: Sequence[RequestSite], promise: float
) -> Iterator[Candidate]:
    reach: list[str] = []

    def write(drafts: Drafts) -> None:
        if setting.refused:
            raise Unsuitable(setting.refused)
        writer = SettingWriter(run, setting, drafts)
        _write(writer, scope, uses)
        reach.extend(dict.fromkeys(writer.reach))

    for candidate in offer(setting.name, promise, write, setting.hint):
        more = f" and {len(reach) - _MOST_NAMED} more" if len(reach) > _MOST_NAMED else ""
        where = f"for {' and '.join(reach[:_MOST_NAMED])}{more}"
        name = setting.name if candidate.refused else f"{setting.name}, {where}"
        weakens = (
            f"{where}, {setting.weakens}" if setting.weakens and not candidate.refused else setting.weakens
        )
        yield replace(candidate, name=name, weakens=weakens or None)


def _scopes(run: FaultyRun, uses: Sequence[RequestSite]) -> Iterator[_Scope]:
    """The requests that failed, with those to the same origin; then also those that may go there."""
    failed = failing(run, uses)
    origins = _refusing_origins(run, failed)
    keys = {origin.key for origin in origins}
    yield _Scope(tuple(use for use in uses if use in failed or use.keys & keys), origins)
    unknown = [use for use in uses if use in failed or use.keys & keys or use.origins is None]
    yield _Scope(tuple(unknown), origins)
    others = {origin.key: origin for use in uses for origin in use.origins or () if not origin.host}
    wider = (*origins, *(origin for key, origin in others.items() if key not in keys)) if origins else ()
    yield _Scope(tuple(use for use in uses if use in unknown or use.keys & others.keys()), wider)


def _refusing_origins(run: FaultyRun, failed: Sequence[RequestSite]) -> tuple[UrlOrigin, ...]:
    """The error's own word counts, unless it names the lab's address, which differs from run to run."""
    traced = {origin.key: origin for use in failed for origin in use.origins or ()}
    is_traced = all(use.origins for use in failed)
    if found := _NAMED_HOST.search(run.result.error or ""):
        host, port = filter(None, found.groups())
        if same := [origin for origin in traced.values() if origin.host == host.lower()]:
            return tuple(same)
        named = UrlOrigin.literal(f"https://{host}")
        is_spelled = is_traced and not all(origin.host for origin in traced.values())
        if named and port == "443" and "." in host and not is_spelled:
            return (named,)
    return tuple(traced.values()) if is_traced else ()


def _write(writer: SettingWriter, scope: _Scope, uses: Sequence[RequestSite]) -> None:
    """A definition goes above the first place that needs it, so the places are taken in their order."""
    keys = {origin.key for origin in scope.origins}

    def position(use: RequestSite) -> int:
        source, node = use.client if use.client and use.library != "aiohttp" else (use.source, use.function)
        return source.start(node)

    for use in sorted(scope.uses, key=position):
        if use.library == "requests":
            adapters.give(writer, use, scope.origins)
        else:
            siblings = [other for other in uses if use.client and other.client == use.client]
            goes_elsewhere = any(other.origins is None or other.keys - keys for other in siblings)
            clients.give(writer, use, scope.origins, goes_elsewhere)
    for source, draft in writer.drafts.items():
        imports.remove_if_unused(draft, [node for other, node in writer.replaced if other is source])
    if not scope.uses:
        _write_into_any_context(writer)


def _write_into_any_context(writer: SettingWriter) -> None:
    """For a bare socket, or a library that is not known here but takes a context."""
    project, stacks = writer.project, stacks_of_failure(writer.run)
    made = [site for site in project.calls() if contexts.is_one(project, site)]
    made = [site for site in made if not _FOR_A_SERVER.search(site.source.of(site.node))]
    on_stack = [site for stack in stacks for site in call_sites.objects(project, stack) if site in made]
    for site in on_stack or made:
        writer.adjust(site)
    if not made:
        frames = (frame for stack in stacks for frame in stack if frame.owner == "package")
        library = next(map(package_of, frames), "a library")
        raise Unsuitable(
            f"the connection is made inside {library}, and your code holds no client or context of it"
        )
