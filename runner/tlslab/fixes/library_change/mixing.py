"""Writes the files of one release with some hunks of the other, or with marks that tell what ran."""

from collections.abc import Iterable, Mapping, Sequence

from tlslab.fixes.library_change.helpers import Mixture
from tlslab.fixes.library_change.hunks import Hunk, Module
from tlslab.fixes.source.source_file import Function, SourceFile, after_docstring

Files = dict[str, bytes | None]
"""Contents by path below site-packages. None deletes the file."""
Place = Function | Module

_MARK = '__import__("tlslab_probe.entered").entered.mark({})'


def mixed_files(mixture: Mixture) -> Files:
    """Return the files in which a mixture differs from the release that it runs."""
    files: Files = {}
    hunks = [*mixture.hunks, *mixture.helpers]
    for module in dict.fromkeys(hunk.module for hunk in hunks):
        source, other = module.sources[mixture.base], module.sources[1 - mixture.base]
        own = [hunk for hunk in hunks if hunk.module is module]
        if source and other:
            files[module.name] = _encoded(source, _mixed_lines(source, own, mixture))
        elif other or own[0] not in mixture.kept:
            files[module.name] = other.data if other else None
    return files


def _mixed_lines(source: SourceFile, hunks: Sequence[Hunk], mixture: Mixture) -> list[str]:
    edits = []
    for hunk in hunks:
        here, there = hunk.parts[mixture.base], hunk.parts[1 - mixture.base]
        new = _moved(hunk, 1 - mixture.base) or ([f"{here.indent}pass"] if here.indent else [])
        start = here.lines.stop if hunk in mixture.kept else here.lines.start
        # Of those that go in at one line, the inner ones end the block above it.
        edits.append(((start, here.lines.stop, -len(here.indent), there.lines.start), new))
    lines = _lines_of(source)
    for (start, stop, *_), new in sorted(edits, reverse=True):
        lines[start - 1 : stop - 1] = new
    return lines


def _lines_of(source: SourceFile) -> list[str]:
    return [source.line(number) for number in range(1, source.line_count + 1)]


def _moved(hunk: Hunk, side: int) -> list[str]:
    """Return a hunk's lines on one side, with the indentation of the other."""
    source, part, indent = hunk.module.sources[side], hunk.parts[side], hunk.parts[1 - side].indent
    if not source:
        return []

    def moved(number: int) -> str:
        line = source.line(number)
        stays = part.indent == indent or not line.startswith(part.indent) or source.in_string(number)
        return line if stays else indent + line.removeprefix(part.indent)

    return list(map(moved, part.lines))


def _encoded(source: SourceFile, lines: Iterable[str]) -> bytes:
    text = "".join(f"{line}\n" for line in lines)
    return text.encode(source.encoding, "backslashreplace")


def marked_files(side: int, numbers: Mapping[Place, int], hunks: Sequence[Hunk]) -> Files:
    """Return a release's files, in which each function and module that has a hunk reports its number."""
    files: Files = {}
    for module in dict.fromkeys(hunk.module for hunk in hunks):
        if source := module.sources[side]:
            lines = [*_lines_of(source), _MARK.format(numbers[module])]
            functions = {hunk.parts[side].function for hunk in hunks if hunk.module is module}
            for function in sorted(filter(None, functions), key=lambda function: -function.lineno):
                first = (after_docstring(function.body) or function.body)[0]
                if source.starts_line(first):
                    mark = source.indent(first) + _MARK.format(numbers[function])
                    lines.insert(source.lines(first).start - 1, mark)
            files[module.name] = _encoded(source, lines)
    return files
