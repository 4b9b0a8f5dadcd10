"""Turns what a rule drafts into a candidate, or into the reason why the edit is refused."""

from collections.abc import Callable, Iterator

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.priority import Priority
from tlslab.fixes.safety import Safety
from tlslab.fixes.source import imports
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import SourceFile, Unsuitable
from tlslab.spec.change import SourceEdit

Candidates = Iterator[Candidate]


class Drafts(dict[SourceFile, Draft]):
    """One draft for each file that an edit touches."""

    def __missing__(self, source: SourceFile) -> Draft:
        return self.setdefault(source, Draft(source))

    def edits(self, summary: str) -> tuple[SourceEdit, ...]:
        for draft in self.values():
            imports.remove_unused(draft)
        results = {source: draft.result() for source, draft in self.items()}
        return tuple(
            SourceEdit(file=source.name, before=source.data, after=after, summary=summary)
            for source, after in results.items()
            if after != source.data
        )


def offer(
    name: str, priority: Priority, write: Callable[[Drafts], object], caution: str = "", note: str = ""
) -> Candidates:
    """Yield the candidate that `write` drafts, or its refusal. Yield nothing if it changes nothing."""
    drafts = Drafts()
    try:
        write(drafts)
        if changes := drafts.edits(name):
            yield Candidate(name, changes, priority, Safety.caution(caution), note)
    except Unsuitable as reason:
        yield Candidate(name, (), priority, refused=str(reason))
