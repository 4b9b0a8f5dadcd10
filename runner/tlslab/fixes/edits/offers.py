"""Turns what a rule drafts into a candidate, or into the reason why the edit is refused."""

from collections.abc import Callable, Iterator

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import SourceFile, Unsuitable
from tlslab.spec.change import SourceEdit


class Drafts(dict[SourceFile, Draft]):
    """One draft for each file that an edit touches."""

    def __missing__(self, source: SourceFile) -> Draft:
        return self.setdefault(source, Draft(source))

    def edits(self, summary: str) -> tuple[SourceEdit, ...]:
        results = {source: draft.result() for source, draft in self.items()}
        return tuple(
            SourceEdit(file=source.name, before=source.data, after=after, summary=summary)
            for source, after in results.items()
            if after != source.data
        )


def offer(
    name: str, promise: float, write: Callable[[Drafts], object], hint: str = ""
) -> Iterator[Candidate]:
    """The candidate that `write` drafts, or its refusal. Nothing if it changes nothing."""
    drafts = Drafts()
    try:
        write(drafts)
        changes = drafts.edits(name)
    except Unsuitable as reason:
        yield Candidate(name=name, changes=(), promise=promise, refused=str(reason))
    else:
        if changes:
            yield Candidate(name=name, changes=changes, promise=promise, hint=hint)
