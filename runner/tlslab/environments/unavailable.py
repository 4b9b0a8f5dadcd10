"""The errors for packages that cannot be found, built or fetched."""

from tlslab.base.errors import LabError


class Unavailable(LabError):
    """Packages cannot be had. `problems` says why for each, so that `repro` can name its line or skip it."""

    def __init__(self, problems: dict[str, str]) -> None:
        self.problems = problems
        super().__init__("\n".join(f"{name}: {why}" for name, why in sorted(problems.items())))


class Unbuildable(Unavailable):
    """The files exist, but these sdists do not build."""


class Unreachable(LabError):
    """An index or a file's host did not answer, which says nothing of the package."""

    def __init__(self, message: str, http_status: int | None = None) -> None:
        super().__init__(message)
        self.http_status = http_status


class BadResponse(Unreachable):
    """The host is there, but did not give this page or file."""
