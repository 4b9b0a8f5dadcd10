"""Finds the line that asked for a monkey-patch: the user's, or that of a launcher or a worker class."""

from collections.abc import Sequence

from tlslab.results.model import Frame, own_frame


def top_folder(at: Frame) -> str:
    """Return the name under which a package's frame is imported."""
    return at.file.partition("/")[0].removesuffix(".py")


def up_to_the_caller(stack: Sequence[Frame]) -> list[Frame]:
    """Return a stack without the package, or the library's module, in which it ends."""
    return [at for at in stack if at.owner == "script" or top_folder(at) != top_folder(stack[-1])]


def asking_line(stack: Sequence[Frame]) -> Frame | None:
    """Return the user's innermost line, or else the innermost outside the package that patched."""
    packages = [at for at in stack if at.owner == "package"]
    return own_frame(stack) or next(reversed(up_to_the_caller(packages)), None) or next(iter(packages), None)
