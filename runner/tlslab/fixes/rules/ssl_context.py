"""Gives one SSL context to the calls that each load the CA certificates for themselves."""

import ast
from collections.abc import Sequence
from functools import partial

from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.fixes.edits import call_sites, context_takers, fixed_values, instances, make_once, repeated_calls
from tlslab.fixes.edits.context_takers import Taker
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.edits.repeated_calls import Repeat
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Unsuitable

ORDER = 9
_NAME = "load the CAs once, into one SSL context"
_NOTE = "A certificate file that changes is now read again only after a restart"


def propose(run: FaultyRun) -> Candidates:
    if not run.findings(CaLoads):
        return
    found, priority = repeated_calls.find(run), Priority(Tier.LIKELY, 4)
    own = [one for one in found if one.kind in instances.CONTEXTS]
    yield from offer("make the SSL context once", priority, partial(_share_own, run, own), note=_NOTE)
    takers = [one for one in found if context_takers.may_take_one(one)]
    yield from offer(_NAME, priority, partial(_give, run, takers, False), note=_NOTE)
    # Threads that all begin at once would each be the first to ask. Python 2 has no lru_cache.
    if fixed_values.is_ready_at_import(run.project):
        yield from offer(
            f"{_NAME}, at import", priority.lower(), partial(_give, run, takers, True), note=_NOTE
        )
    for site in _openers(run):
        name = f"give the opener of {site} one SSL context"
        yield from offer(name, priority, partial(_give_to_opener, run, site), note=_NOTE)


def _check_trust_is_steady(run: FaultyRun) -> None:
    if place := fixed_values.changed_variable(run.project, ("SSL",)):
        raise Unsuitable(f"{place} may change which certificates are trusted")


def _share_own(run: FaultyRun, found: Sequence[Repeat], drafts: Drafts) -> None:
    for repeat in repeated_calls.suitable(found, partial(make_once.check_shareable, run)):
        _check_trust_is_steady(run)
        make_once.share(run, repeat, drafts)


def _give(run: FaultyRun, found: Sequence[Repeat], is_at_import: bool, drafts: Drafts) -> None:
    for repeat in repeated_calls.suitable(found, partial(context_takers.taker, run)):
        _check_trust_is_steady(run)
        draft, taker = drafts[repeat.source], context_takers.taker(run, repeat)
        context = _constant(run, draft, repeat, taker) if is_at_import else _cached(run, draft, repeat, taker)
        if taker.client:
            context = f"{_client_class(draft, repeat, taker.client)}(verify={context})"
        arguments.put(draft, repeat.call, taker.keyword, context, instead_of=taker.replaced)


def _cached(run: FaultyRun, draft: Draft, repeat: Repeat, taker: Taker) -> str:
    """Return a call that gives the context. The CAs are its arguments, so each choice has its own."""
    source, (module, _, maker) = draft.source, taker.maker.rpartition(".")
    before, parameters = definitions.anchor(source, repeat.call), taker.passed()
    given = ", ".join([*(f"{name}={name}" for name in parameters), *taker.fixed])
    if repeat.has_plain_import or imports.is_standard(module):
        body = f"return {imports.refer(draft, module, maker, before, bare='.' in module)}({given})"
    else:
        body = f"import {module}\n\nreturn {taker.maker}({given})"
    body += taker.attribute
    name = make_once.getter(run, draft, before, f"shared_{taker.word}", body, ", ".join(parameters))
    return f"{name}({', '.join(map(source.of, parameters.values()))})"


def _constant(run: FaultyRun, draft: Draft, repeat: Repeat, taker: Taker) -> str:
    source, (module, _, maker) = draft.source, taker.maker.rpartition(".")
    repeat.refuse_without_plain_import()
    for keyword in taker.replaced:
        if not isinstance(keyword.value, ast.Constant):
            _check_exists_at_import(run, repeat, keyword.value)
    before = definitions.anchor(source, repeat.call, taker.replaced)
    given = [*(f"{name}={source.of(value)}" for name, value in taker.passed().items()), *taker.fixed]
    called = imports.refer(draft, module, maker, before, bare="." in module)
    value = f"{called}({', '.join(given)}){taker.attribute}"
    key = f"{taker.word} = {value}"
    if key not in draft.defined:
        draft.defined[key] = draft.fresh(taker.word, f"shared_{taker.word}")
        definitions.define(draft, before, f"{draft.defined[key]} = {value}")
    return draft.defined[key]


def _check_exists_at_import(run: FaultyRun, repeat: Repeat, value: ast.expr) -> None:
    """Refuse all but a constant of the module. A setting may be missing where it is not used."""
    if not isinstance(value, ast.Name) or not fixed_values.is_fixed(run.project, repeat.source, value):
        raise Unsuitable(f"{repeat.source.cite(value)} may not be known at import")


def _client_class(draft: Draft, repeat: Repeat, dotted: str) -> str:
    module, _, member = dotted.rpartition(".")
    if repeat.has_plain_import:
        return imports.refer(draft, module, member, repeat.call, bare=True)
    name = draft.fresh(member)
    statement = f"from {module} import {member}" + f" as {name}" * (name != member)
    draft.insert_before(draft.source.statement(repeat.call), statement)
    return name


def _openers(run: FaultyRun) -> list[CallSite]:
    """Return each `build_opener` that ran once, with only urllib's own handlers and none for HTTPS."""
    found = []
    for site, making in call_sites.makings(run).items():
        opener, handlers = making.built[:1], making.arguments.values()
        is_once = names.member(making.callee) == "build_opener" and all(one.count == 1 for one in opener)
        are_stock = all(one.startswith(("<urllib.", "<urllib2.")) and "HTTPS" not in one for one in handlers)
        if is_once and are_stock and not arguments.has_starred(site.node):
            found.append(site)
    return found if context_takers.own_default_context(run) is None and run.python >= (2, 7, 9) else []


def _give_to_opener(run: FaultyRun, site: CallSite, drafts: Drafts) -> None:
    _check_trust_is_steady(run)
    (source, call), draft = site, drafts[site.source]
    module = names.qualified(source, call.func).rpartition(".")[0]
    if module:
        handler = imports.refer(draft, module, "HTTPSHandler", call, bare=True)
        context = imports.refer(draft, "ssl", "create_default_context", call)
        arguments.append(draft, call, f"{handler}(context={context}())")
