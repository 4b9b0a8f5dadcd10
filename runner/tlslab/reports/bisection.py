"""A bisection's steps, and the paragraph to paste into a bug report."""

from itertools import pairwise

from tlslab.base.text import printable
from tlslab.reports import format, grid
from tlslab.reports.terminal import blocks
from tlslab.results.model import Results

_TITLES = {"python": "Python", "openssl": "OpenSSL"}


def paragraph(results: Results) -> str:
    found = results.bisection
    assert found
    name = _TITLES.get(found.name, found.name)
    outcomes = {step.version: step.outcome for step in found.steps}
    good, bad = results.last_good or "", results.first_bad or ""
    sentences = [
        f"Bisected {name} by {found.criterion}.",
        f"The last good release is {good}: {outcomes.get(good)}.",
        f"The first bad release is {bad}: {outcomes.get(bad)}.",
    ]
    if found.undecided:
        sentences.append(
            f"That is a range and not a pair: {', '.join(found.undecided)} between them could not be built, "
            "or behaved like neither end."
        )
    decided = [step for step in found.steps if step.side != "unbuilt"]
    changes = [
        f"{a.version} ({a.side}) to {b.version} ({b.side})" for a, b in pairwise(decided) if a.side != b.side
    ]
    if found.exhaustive and len(changes) > 1:
        sentences.append(f"Every release was run, and it changes {len(changes)} times: {'; '.join(changes)}.")
    if cell := next((cell for cell in results.cells if cell.variant == f"{found.name}=={bad}"), None):
        sentences.append(
            f"Seen on Python {cell.python} with OpenSSL {format.openssl(cell)}, by tlslab {results.tlslab}."
        )
    return " ".join(sentences)


def summary(results: Results) -> str:
    assert results.bisection
    rows = [
        {results.bisection.name: s.version, "side": s.side, "outcome": s.outcome[:300] or "-"}
        for s in results.bisection.steps
    ]
    table = grid.table(rows, ("outcome",), grid.PROSE)
    repeating = ["To repeat it:", f"    {printable(results.command or '')}"]
    return blocks([table, grid.wrapped(paragraph(results)), repeating])
