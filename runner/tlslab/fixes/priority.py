"""The order in which candidates are tried. Nothing else depends on it."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Self

_PLACES_IN_A_TIER = 10


class Tier(Enum):
    """How strongly the run points at a change. The value is a rough chance that the change cures."""

    TLS_SETTING = 1.0
    """A setting that answers the refusal in the error. All are tried before any package is moved."""
    EVIDENT = 0.95
    """The run showed the cause itself, and the change undoes it."""
    LIKELY = 0.9
    """The usual cure for what a finding or the error shows."""
    PLAUSIBLE = 0.75
    """Another cure for it, or the usual one on weaker evidence."""
    POSSIBLE = 0.6
    """It fits the fault, but something else usually does better."""
    WEAK = 0.41
    """It fits the fault, and several others do better."""
    UNLIKELY = 0.4
    """Nothing that was seen points at it. Such an edit is tried only with an observation of its own."""
    LAST_RESORT = 0.09


@dataclass(frozen=True)
class Priority:
    tier: Tier
    rank: int = 0
    """Its place within the tier. 0 is first."""
    share: float = 1.0
    """The part of the tier's chance that it has, for a source that estimates one, as for a release."""

    @property
    def chance(self) -> float:
        return self.tier.value * self.share

    @property
    def key(self) -> tuple[float, int]:
        """The sort key. The least is tried first."""
        return -self.chance, self.rank

    def after(self, places: int = 1) -> Self:
        """Return a later place in the same tier."""
        return replace(self, rank=self.rank + places)

    def lower(self, tiers: int = 1) -> Self:
        """Return the same place in a lower tier. It stops at WEAK, and falls back within that instead."""
        below = [tier for tier in Tier if Tier.WEAK.value <= tier.value < self.tier.value][:tiers]
        return replace(self, tier=[self.tier, *below][-1]).after(_PLACES_IN_A_TIER * (tiers - len(below)))

    def scaled(self, share: float) -> Self:
        return replace(self, share=self.share * share)
