"""Changes the client's TLS settings, for as few of its requests as the client allows."""

import itertools
import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.safety import Safety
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
_Sites = list[RequestSite]


class _Scope(NamedTuple):
    sites: _Sites
    origins: list[UrlOrigin]  # empty if it is not known which origin refused


def propose(run: FaultyRun) -> Candidates:
    settings = settings_for(run)
    if not (settings and run.project.sources):
        return
    sites = sites_in(run.project)
    scopes = _scopes(run, sites)
    for rank, (setting, (width, scope)) in enumerate(itertools.product(settings, enumerate(scopes))):
        exposure = setting.exposure * len(scopes) + width if setting.exposure else 0
        reach: list[str] = []
        write = partial(_write, run, setting, scope, reach)
        for candidate in offer(setting.name, Priority(Tier.TLS_SETTING, rank), write):
            if candidate.refused:
                yield replace(candidate, safety=Safety.of_setting(setting.weakens, exposure))
            else:
                places = list(dict.fromkeys(reach))
                more = f" and {len(places) - _MOST_NAMED} more" if len(places) > _MOST_NAMED else ""
                where = f"for {' and '.join(places[:_MOST_NAMED])}{more}"
                weakens = f"{where}, {setting.weakens}" if setting.weakens else ""
                safety = Safety.of_setting(weakens, exposure, setting.caution)
                yield replace(candidate, name=f"{setting.name}, {where}", safety=safety)


def _scopes(run: FaultyRun, sites: _Sites) -> list[_Scope]:
    """Return the requests that failed, with those to the same origin; then also those that may go there."""
    failed = failing(run, sites)
    origins = _refusing_origins(run, failed)
    keys = {origin.key for origin in origins}
    sure = [site for site in sites if site in failed or site.keys & keys]
    possible = [site for site in sites if site in sure or site.origins is None]
    return [_Scope(sure, origins), _Scope(possible, origins), _widest(sites, possible, origins)]


def _widest(sites: _Sites, possible: _Sites, origins: list[UrlOrigin]) -> _Scope:
    """Add the requests whose origin is no literal, since it may be the refusing one under another name."""
    others = {origin.key: origin for site in sites for origin in site.origins or () if not origin.host}
    keys = {origin.key for origin in origins}
    wider = origins and [*origins, *(origin for key, origin in others.items() if key not in keys)]
    return _Scope([site for site in sites if site in possible or site.keys & others.keys()], wider)


def _refusing_origins(run: FaultyRun, failed: _Sites) -> list[UrlOrigin]:
    """Return the origin that the error names, or else those that the failed requests go to."""
    traced = list({origin.key: origin for site in failed for origin in site.origins or ()}.values())
    is_traced = all(site.origins for site in failed)
    has_variable = is_traced and not all(origin.host for origin in traced)
    return _named_in(run.result.error or "", traced, has_variable) or (traced if is_traced else [])


def _named_in(error: str, traced: list[UrlOrigin], has_variable: bool) -> list[UrlOrigin]:
    """Return the error's origin, unless it may be the lab's address, which differs from run to run."""
    if not (found := _NAMED_HOST.search(error)):
        return []
    host, port = filter(None, found.groups())
    if same := [origin for origin in traced if origin.host == host.lower()]:
        return same
    named = UrlOrigin.literal(f"https://{host}")
    return [named] if named and port == "443" and "." in host and not has_variable else []


def _write(run: FaultyRun, setting: TlsSetting, scope: _Scope, reach: list[str], drafts: Drafts) -> None:
    """Write the setting for the scope, and add to `reach` what it then holds for."""
    if setting.refused:
        raise Unsuitable(setting.refused)
    writer = SettingWriter(run, setting, drafts, reach)
    for site in sorted(scope.sites, key=_position):  # a definition goes above the first place that needs it
        if site.library == "requests":
            adapters.give(writer, site, scope.origins)
        else:
            clients.give(writer, site)
    if not scope.sites:
        _write_into_any_context(writer)


def _position(site: RequestSite) -> int:
    source, node = site.client if site.client and site.library != "aiohttp" else (site.source, site.function)
    return source.start(node)


def _write_into_any_context(writer: SettingWriter) -> None:
    """Change the user's contexts, for a bare socket or a library that is not known here."""
    project, stacks = writer.project, stacks_of_failure(writer.run)
    made = [
        site for site in project.calls() if contexts.is_context(project, site) and writer.run.has_run(*site)
    ]
    made = [site for site in made if not _FOR_A_SERVER.search(site.source.of(site.node))]
    on_stack = [site for stack in stacks for site in call_sites.objects(project, stack) if site in made]
    for site in on_stack or made:
        writer.adjust(site)
    if not made:
        frames = (frame for stack in stacks for frame in stack if frame.owner == "package")
        library = next(map(package_of, frames), "a library")
        reason = f"the connection is made inside {library}, and your code holds no client or context of it"
        raise Unsuitable(reason)
