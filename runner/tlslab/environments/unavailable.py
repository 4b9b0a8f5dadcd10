"""The ways in which packages cannot be had."""

from tlslab.base.errors import LabError


class Unavailable(LabError):
    """`problems` says why each package cannot be had, so that `repro` can point at its line or skip it."""

    def __init__(self, problems: dict[str, str]) -> None:
        self.problems = problems
        super().__init__("\n".join(f"{name}: {why}" for name, why in sorted(problems.items())))


class Unbuildable(Unavailable):
    """The files exist, but these sdists do not build."""


class Unreachable(LabError):
    """An index or a file's host did not answer, which says nothing of the package."""


class BadResponse(Unreachable):
    """The host is there, but did not give this page or file."""

    def __init__(self, message: str, http_status: int | None = None) -> None:
        super().__init__(message)
        self.http_status = http_status
        """The HTTP status, if one was the cause."""
