"""The changes that were tried, each with the runs that its outcome rests on."""

import re
from collections.abc import Sequence

from tlslab.analysis.error_identity import steady_text
from tlslab.analysis.findings import costs
from tlslab.analysis.refusals import AFTER_THE_HANDSHAKE, refusals_in
from tlslab.base.text import plural
from tlslab.reports import format
from tlslab.reports.document import Entry, Section, filled
from tlslab.results.model import BROKEN, CellResult, Fix
from tlslab.spec import servers

NOT_TRIED = "not tried"
CHANGED = "changes behaviour"
_SAME = "same fault"
_CHANGED_ALONE = "With only that change"
_MOST_OBSERVATIONS = 3
_SUCCESSES = {
    "proven": "Fixes that were proven",
    "worked": "Fixes that worked",
    "helped": "Changes that removed one fault, and left another",
}
_UNSAFE = "Unsafe fixes, which only --unsafe-fixes writes"
_GROUPS = {
    CHANGED: "Changes that remove the fault, but change behaviour",
    "no fix": "Changes that only hide the fault",
    "another fault": "Changes that led to another fault",
    _SAME: "Changes that left the fault as it was",
    "did not work": "Changes that did not work",
    NOT_TRIED: "Changes that were not tried",
}


def best(cell: CellResult) -> Fix | None:
    return next((fix for fix in cell.fixes if fix.worked), None)


def advice(cell: CellResult) -> str:
    """Say what the server's owner should change. The lab's default server has nothing to be changed."""
    refusals = refusals_in(cell)
    label = "Advice for the server's owner, which the lab did not test"
    if profile := servers.PROFILES.get(cell.settings.server or ""):
        return f"{label}: {profile.advice}" if refusals else ""
    if not cell.reached or set(refusals) <= set(AFTER_THE_HANDSHAKE):
        return ""
    likely = [f"If it {profile.does}: {profile.advice}" for profile in servers.matching(cell.error or "")]
    return f"{label}. {' '.join(likely)}" if likely else ""


def counts(fix: Fix) -> str:
    with_it = f"the fault showed in {fix.failures} of {plural(fix.runs, 'run')} with it"
    without = f", and in {fix.control_failures} of {fix.control_runs} without" if fix.control_runs else ""
    return with_it + without


def _delay(fix: Fix, cell: CellResult) -> str:
    differs = cell.server.delayed and fix.delay not in (None, cell.settings.delay)
    return f" Those runs had a delay of {fix.delay:g} s." if differs else ""


def evidence(fix: Fix, cell: CellResult, changed: str = _CHANGED_ALONE) -> str:
    """Say what the runs with a change that worked or helped showed, and why it is unsafe if it is."""
    return " ".join([_runs(fix, cell, changed), *cautions(fix)])


def _with_one_figure(detail: str, cell: CellResult) -> str:
    """Leave out a count from before the fix where the finding, which is of another run, gives another."""
    for cost in costs(cell.findings):
        before = re.search(rf"{re.escape(cost.NOUN)} fell( from (\d+)) to", detail)
        if before and not re.search(rf"\b{before[2]}\b", cost.text):
            detail = detail[: before.start(1)] + detail[before.end(1) :]
    return detail


def _runs(fix: Fix, cell: CellResult, changed: str = _CHANGED_ALONE) -> str:
    detail = format.first_line(fix.detail).replace(" and there was no ", " and no ")
    if not fix.runs:
        seen = detail if fix.verdict == cell.verdict and detail else f"the verdict was {fix.verdict}"
        text = f"{changed}, {seen} (runs not counted)."
    elif " fell from " in detail:  # one run's count, which the others need not share
        text = f"{changed}, {_with_one_figure(detail, cell)}; {counts(fix)}."
    else:
        passed = f"{fix.runs - fix.failures} of {plural(fix.runs, 'run')}"
        if detail.startswith("there was no") and not fix.failures:
            passed = f"any of {plural(fix.runs, 'run')}"
        without = f"; without it, the fault showed in {fix.control_failures} of {fix.control_runs}"
        seen = detail or "the fault was gone"
        text = f"{changed}, {seen} in {passed}{without if fix.control_runs else ''}."
    tests = format.as_sentence(fix.tests) if fix.tests else ""
    return " ".join(filter(None, [text + _delay(fix, cell), saving(fix), tests]))


def saving(fix: Fix) -> str:
    return f"CPU without it over CPU with it: {format.ratio(fix.saving)}." if fix.saving else ""


def where(fix: Fix) -> str:
    return format.as_sentence(fix.where) if fix.where else ""


def is_unsafe(fix: Fix) -> bool:
    return fix.safety == "unsafe" or bool(fix.weakens)  # an older file has only the latter


def cautions(fix: Fix) -> list[str]:
    """Return the sentences that say why a fix is unsafe. An older file has only what it weakens."""
    return fix.cautions or ([_cost(fix).strip()] if fix.weakens else [])


def _cost(fix: Fix) -> str:
    return format.full_stop(f" It weakens security: {fix.weakens}") if fix.weakens else ""


def claim(fix: Fix, cell: CellResult) -> str:
    """Name a fix, with the runs that prove it."""
    return f"{'Unsafe fix' if is_unsafe(fix) else 'Fix'}: {format.full_stop(fix.name)} {_runs(fix, cell)}"


def sentence(fix: Fix, cell: CellResult) -> str:
    return " ".join([claim(fix, cell), *cautions(fix)])


def line(fix: Fix) -> str:
    without = f"without it, {fix.control_failures} of {fix.control_runs}"
    label = "Also proven, but unsafe" if is_unsafe(fix) else "Also proven"
    proof = f"{label}: {fix.name} (fault in {fix.failures} of {fix.runs} runs; {without})."
    return " ".join([proof, *cautions(fix)])


def _suggested_by(fixes: Sequence[Fix]) -> list[str]:
    seen = list(dict.fromkeys(fix.observation.rstrip(".") for fix in fixes if fix.observation))
    return [f"Suggested by: {format.listed(seen, _MOST_OBSERVATIONS, '; ')}."] if seen else []


def _with_patch(fix: Fix, cell: CellResult) -> Entry:
    title = f"{fix.name} ({fix.where})" if fix.where else fix.name
    return Entry(title, [evidence(fix, cell), *_suggested_by([fix])], fix.change.removesuffix("\r"))


def _unproven(fix: Fix, cell: CellResult) -> Entry:
    why = f" {format.as_sentence(format.first_line(fix.detail))}" if fix.detail else ""
    text = f"{fix.name}: {counts(fix)}.{why}{_delay(fix, cell)}" if fix.runs else f"{fix.name}.{why}"
    return Entry(text + _cost(fix), _suggested_by([fix]))


def _reason(fix: Fix) -> str:
    if fix.outcome == _SAME:
        return ""
    if fix.outcome == CHANGED:
        return fix.detail
    reason = format.first_line(fix.detail)
    if fix.outcome == "did not work" and not (reason and fix.verdict in BROKEN):
        return ", ".join(filter(None, [fix.verdict, reason]))
    return reason


def _by_reason(fixes: Sequence[Fix]) -> list[Entry]:
    """Return one entry for each group of changes whose reasons differ only by addresses, paths or numbers."""
    groups: dict[str, list[Fix]] = {}
    for fix in fixes:
        reason = _reason(fix)
        is_an_error = fix.verdict in BROKEN  # elsewhere the numbers are the reason, as a count or a version
        groups.setdefault(steady_text(reason) if is_an_error else reason, []).append(fix)
    return [_alike(group) for group in groups.values()]


def _alike(fixes: Sequence[Fix]) -> Entry:
    notes = [*filter(None, [_reason(fixes[0])]), *_suggested_by(fixes)]
    return Entry(_joined([fix.name for fix in fixes]), notes)


def _joined(names: Sequence[str]) -> str:
    """Join names, with the releases of one package after a single mention of it."""
    versions: dict[str, list[str]] = {}
    for name in names:
        head, equals, version = name.partition("==")
        is_one_pin = equals and " " not in version
        versions.setdefault(head + equals if is_one_pin else name, []).extend([version] if is_one_pin else [])
    return "; ".join(head + ", ".join(found) for head, found in versions.items())


def _having(cell: CellResult, name: str) -> list[Fix]:
    return [fix for fix in cell.fixes if fix.outcome == name]


def successes(cell: CellResult) -> list[Section]:
    groups: dict[str, list[Entry]] = {}
    for name, title in _SUCCESSES.items():
        for fix in _having(cell, name):
            is_set_apart = fix.worked and is_unsafe(fix)
            groups.setdefault(_UNSAFE if is_set_apart else title, []).append(_with_patch(fix, cell))
    return [Section(title, entries, is_numbered=True) for title, entries in groups.items()]


def failures(cell: CellResult) -> list[Section]:
    known = {*_SUCCESSES, "not proven", *_GROUPS}
    later = {fix.outcome: f"Changes with the outcome {fix.outcome}" for fix in cell.fixes}
    titles = _GROUPS | {name: title for name, title in later.items() if name not in known}
    unproven = [_unproven(fix, cell) for fix in _having(cell, "not proven")]
    others = (Section(title, _by_reason(_having(cell, name))) for name, title in titles.items())
    return filled(Section("Changes that were not proven", unproven), *others)
