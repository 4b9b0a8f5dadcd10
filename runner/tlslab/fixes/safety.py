"""Whether a change is safe to take unread: what it gives up, and what it may do that no run shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

_WHOLE_PROCESS = 10_000
"""The exposure of a weakening that is not kept to one client. No sum of settings reaches it."""


@dataclass(frozen=True)
class Safety:
    """The default gives up nothing that its source knows of. Its run may still show that it does."""

    cautions: tuple[str, ...] = ()
    """The harm that it may do, a sentence each. One is enough to make it unsafe."""
    weakenings: tuple[str, ...] = ()
    """What security it gives up, a clause each."""
    exposure: int = 0
    """How much security that is: 0 for none, and more for worse or wider."""
    is_tls_setting: bool = False
    """True if it only changes TLS settings in the user's source, whose cost is known without a run."""

    @classmethod
    def caution(cls, text: str) -> Self:
        """Return the safety of a change with one caution, or with none if the text is empty."""
        return cls(cautions=(text,) if text else ())

    @classmethod
    def of_setting(cls, weakens: str, exposure: int, caution: str = "") -> Self:
        """Return the safety of a TLS setting. `weakens` is empty for one that gives up nothing."""
        return cls((caution,) if caution else (), (weakens,) if weakens else (), exposure, True)

    @classmethod
    def of_process(cls, weakenings: Sequence[str]) -> Self:
        """Return the safety of a change that weakens every connection of the process."""
        return cls(weakenings=tuple(weakenings), exposure=_WHOLE_PROCESS if weakenings else 0)

    @classmethod
    def combined(cls, parts: Sequence["Safety"]) -> Self:
        """Return the safety of several changes made together. It keeps every caution of each."""
        return cls(
            cautions=tuple(dict.fromkeys(text for part in parts for text in part.cautions)),
            weakenings=tuple(text for part in parts for text in part.weakenings),
            exposure=sum(part.exposure for part in parts),
            is_tls_setting=all(part.is_tls_setting for part in parts),
        )

    @property
    def is_safe(self) -> bool:
        return not (self.cautions or self.weakenings)

    @property
    def risk(self) -> tuple[bool, int]:
        """Lower is better: a safe change, then one that weakens no security, then the least exposure."""
        return not self.is_safe, self.exposure

    @property
    def weakens(self) -> str | None:
        return "; ".join(self.weakenings) or None
