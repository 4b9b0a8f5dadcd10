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

    def edits(self, summary: str) -> Iterator[SourceEdit]:
        for source, draft in self.items():
            imports.remove_unused(draft)
            if (after := draft.result()) != source.data:
                yield SourceEdit(file=source.name, before=source.data, after=after, summary=summary)


def offer(
    name: str,
    priority: Priority,
    write: Callable[[Drafts], object],
    caution: str = "",
    note: str = "",
    observation: str = "",
) -> Candidates:
    """Yield the candidate that `write` drafts, or its refusal. Yield nothing if it changes nothing."""
    drafts = Drafts()
    try:
        write(drafts)
        if changes := tuple(drafts.edits(name)):
            yield Candidate(
                name, changes, priority, Safety.caution(caution), note=note, observation=observation
            )
    except Unsuitable as reason:
        yield Candidate(name, (), priority, refused=str(reason), observation=observation)
