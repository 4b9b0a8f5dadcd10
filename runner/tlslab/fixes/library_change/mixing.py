"""Writes the files of one release with some hunks of the other, or with marks that tell what ran."""

import ast
from collections.abc import Iterable, Mapping, Sequence

from tlslab.fixes.library_change.hunks import Hunk, Module
from tlslab.fixes.source.source_file import SourceFile, after_docstring

Files = dict[str, bytes | None]
"""Contents by path below site-packages. None deletes the file."""

_MARK = '__import__("tlslab_probe.entered").entered.mark({})'


def mixed_files(base: int, chosen: Sequence[Hunk], helpers: Sequence[Hunk]) -> Files:
    """Return the files of the release on side `base` that change if it takes these hunks of the other."""
    files: Files = {}
    for module in dict.fromkeys(hunk.module for hunk in (*chosen, *helpers)):
        source, other = module.sources[base], module.sources[1 - base]
        if source and other:
            own, added = ([hunk for hunk in hunks if hunk.module is module] for hunks in (chosen, helpers))
            files[module.name] = _encoded(source, mixed_lines(module, base, own, added, filler="pass"))
        else:
            files[module.name] = other.data if other else None
    return files


def mixed_lines(
    module: Module, base: int, chosen: Sequence[Hunk], helpers: Sequence[Hunk] = (), filler: str = ""
) -> list[str]:
    """Return a file's lines with these hunks from the other side. `filler` keeps a block from being empty.

    An import that is only a helper is added beside the one that it replaced, which other code still needs.
    """
    edits = []
    for hunk in (*chosen, *helpers):
        here, there = hunk.parts[base], hunk.parts[1 - base]
        new = _moved(hunk, 1 - base) or ([here.indent + filler] if filler and here.indent else [])
        start = here.lines.stop if hunk.is_import and hunk not in chosen else here.lines.start
        # Of those that go in at one line, the inner ones end the block above it.
        edits.append(((start, here.lines.stop, -len(here.indent), there.lines.start), new))
    lines = lines_of(module.sources[base])
    for (start, stop, *_), new in sorted(edits, reverse=True):
        lines[start - 1 : stop - 1] = new
    return lines


def lines_of(source: SourceFile | None) -> list[str]:
    return [source.line(number) for number in range(1, source.line_count + 1)] if source else []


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


def marked_files(side: int, numbers: Mapping[ast.AST | Module, int], hunks: Sequence[Hunk]) -> Files:
    """Return a release's files, in which each function and module that has a hunk reports its number."""
    files: Files = {}
    for module in dict.fromkeys(hunk.module for hunk in hunks):
        if source := module.sources[side]:
            lines = [*lines_of(source), _MARK.format(numbers[module])]
            functions = {hunk.parts[side].function for hunk in hunks if hunk.module is module}
            for function in sorted(filter(None, functions), key=lambda function: -function.lineno):
                first = (after_docstring(function.body) or function.body)[0]
                if source.starts_line(first):
                    mark = source.indent(first) + _MARK.format(numbers[function])
                    lines.insert(source.lines(first).start - 1, mark)
            files[module.name] = _encoded(source, lines)
    return files
