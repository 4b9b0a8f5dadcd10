"""Finds the uses of a name in the whole project, but for its tests."""

import ast
from collections.abc import Iterator

from tlslab.fixes.cure import Cure
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.suite_edits import OF_TESTS


def uses(cure: Cure, *words: str) -> Iterator[tuple[Codebase, str, Located[ast.expr]]]:
    project = cure.fault.files.mentioning(*words)
    for word in words:
        sites = project.mentions_of(word)
        yield from ((project, word, site) for site in sites if not OF_TESTS.search(site.source.name))
