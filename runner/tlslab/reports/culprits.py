"""The pins that make the difference between a good freeze and a bad one."""

from tlslab.analysis.findings.leak import Leak
from tlslab.base.text import plural, printable
from tlslab.reports import fitting, fixes, format, grid, outcome
from tlslab.reports.fitting import Rows
from tlslab.reports.real_runs import NO_SEAL
from tlslab.reports.terminal import blocks
from tlslab.results.model import NOT_RUN, CellResult, Culprit, Results

_MOST_NAMED = 8


def _end(results: Results, role: str) -> CellResult | None:
    return next((cell for cell in results.cells if cell.role == role), None)


def _move(culprit: Culprit) -> str:
    if culprit.good is None:
        return f"{culprit.name} {culprit.bad} was added"
    if culprit.bad is None:
        return f"{culprit.name} {culprit.good} was removed"
    return f"{culprit.name} went from {culprit.good} to {culprit.bad}"


def _stopped(results: Results, bad: CellResult) -> str | None:
    ended = bad.search.ended if bad.search else None
    if results.interrupted or ended == "interrupted":
        return "The search was interrupted"
    if bad.search and ended == "side-effects":
        why = " ".join(bad.search.problems)
        if why == NO_SEAL:
            return "This system cannot seal a run, and the bad freeze ran once"
        return why.rstrip(".")
    return "The search stopped at its --budget" if ended == "budget" else None


def _no_culprit(results: Results, stopped: str | None) -> str:
    if stopped:
        return f"{stopped}, so no pin is blamed."
    if any(cell.verdict in NOT_RUN for cell in results.cells if cell.role != "remedy"):
        return "Both freezes must run before a pin can be blamed."
    if results.culprits is None:
        return "The lab saw no fault in the bad freeze that the good one cures, so no pin is blamed."
    return "No set of pins was found that cures the bad freeze."


def _answer(results: Results, bad: CellResult) -> list[str]:
    stopped = _stopped(results, bad)
    if not results.culprits:
        return [_no_culprit(results, stopped)]
    is_one = len(results.culprits) == 1
    proof = next(iter(bad.fixes), None)
    does_harm = bool(proof and proof.outcome == fixes.CHANGED)
    is_doubtful = stopped or (proof and not (proof.worked or does_harm))
    noun = ("suspect" if is_doubtful else "culprit") + ("" if is_one else "s")
    sentences = [f"The {noun}: {format.listed(list(map(_move, results.culprits)), _MOST_NAMED, '; ')}."]
    if proof and proof.worked:
        sentences.append(fixes.evidence(proof, bad, f"With only {'that' if is_one else 'those'} put back"))
    elif proof and does_harm:
        sentences.append(
            f"Going back removes the fault, but changes behaviour: {format.full_stop(proof.detail)}"
        )
    elif proof:
        sentences.append(f"That is not proven: {fixes.counts(proof)}.")
        sentences += [format.as_sentence(proof.detail)] if stopped and proof.detail else []
    return sentences + ([f"{stopped}, so fewer pins may be enough."] if stopped and not is_one else [])


def _effort(results: Results) -> list[str]:
    mixtures = {cell.id: cell for cell in results.cells if cell.role == "remedy"}.values()
    unbuilt = sum(cell.verdict in NOT_RUN for cell in mixtures)
    failed = f", of which {unbuilt} could not be built" if unbuilt else ""
    return [f"The lab tried {plural(len(mixtures), 'mixture')} of the two{failed}."] if mixtures else []


def paragraph(results: Results) -> str:
    bad, good = _end(results, "subject"), _end(results, "control")
    if not bad:
        return "Neither freeze was run, so no pin is blamed."
    ends = {"bad": bad, "good": good}
    seen = [f"With the {name} freeze, it {outcome.predicate(cell)}" for name, cell in ends.items() if cell]
    seen[1:1] = [leak.text for leak in Leak.faults_among(bad.findings)[:1]]
    return " ".join([*_answer(results, bad), *seen, *_effort(results)])


def _undoing(results: Results) -> tuple[str, str]:
    """Return a title and the commands that put the culprits back, if that is a proven fix."""
    fix = next((fix for cell in results.cells for fix in cell.fixes if fix.worked and fix.change), None)
    if not fix:
        return "", ""
    return "To undo it, which is unsafe:" if fixes.is_unsafe(fix) else "To undo it:", fix.change


def _remarks(results: Results) -> list[str]:
    """Return why an end did not run, and the warnings of both ends unless a culprit was found."""
    ends = [cell for cell in results.cells if cell.role != "remedy"]
    warnings = [] if results.culprits else [warning for cell in ends for warning in cell.warnings]
    errors = [f"{cell.id}: {cell.error}" for cell in ends if cell.verdict in NOT_RUN and cell.error]
    return [*errors, *dict.fromkeys(warnings)]


def summary(results: Results, is_brief: bool = False) -> str:
    """Return the whole answer or, if it is to be brief and is too long, as much as fits one screen."""
    rows = [
        {"package": culprit.name, "good": culprit.good or "absent", "bad": culprit.bad or "absent"}
        for culprit in results.culprits or []
    ]
    table = grid.table(rows, (), grid.PROSE) if rows else []
    title, commands = _undoing(results)
    undoing = [title, *(f"    {printable(line)}" for line in commands.splitlines())] if title else []
    repeating = ["To repeat it:", f"    {printable(results.command)}"] if results.command else []
    remarks = (grid.wrapped(text, hang=2) for text in _remarks(results))
    whole = blocks([grid.wrapped(paragraph(results)), table, undoing, *remarks, repeating])
    if not is_brief or fitting.is_short(whole):
        return whole
    parts = [
        [fitting.prose(paragraph(results), Rows(1, 14, 20))],
        [fitting.fixed(table, rank=2)],
        [fitting.prose(title, Rows(1, 1, 1)), fitting.code(commands, Rows(0, 6, 12))],
        [fitting.items(_remarks(results), Rows(1, 8, 20))],
        [fitting.fixed(repeating, rank=1)],
    ]
    return fitting.as_comparison(parts)
