"""The hashes that a user's files list for one release."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tlslab.environments.distribution import Distribution


@dataclass(frozen=True)
class Hashes:
    listed: frozenset[str] = frozenset()
    """Each is `ALGORITHM:HEX`. With none, every file is allowed."""

    @property
    def _algorithms(self) -> set[str]:
        return {value.partition(":")[0] for value in self.listed}

    def names_any(self, dists: Iterable[Distribution]) -> bool:
        return any(f"sha256:{dist.sha256}" in self.listed for dist in dists)

    def may_allow(self, dist: Distribution) -> bool:
        """Check that the hash which the index states does not rule the file out."""
        return not dist.sha256 or self._algorithms != {"sha256"} or self.names_any([dist])

    def allows(self, path: Path) -> bool:
        for algorithm in self._algorithms & hashlib.algorithms_guaranteed:
            with path.open("rb") as file:
                if f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}" in self.listed:
                    return True
        return not self.listed

    def why_refused(self, filename: str, sha256: str) -> str:
        first, *others = sorted(self.listed)
        more = f" or one of {len(others)} others" if others else ""
        return (
            f"{filename} has the wrong hash, so it was not used: it should have {first}{more}, "
            f"but has sha256:{sha256}. If the version was changed, change its hashes too"
        )
