"""Regular expressions that are compiled at first use. Most runs need few of the masking rules."""

import re
from typing import Any, cast


class _Pattern:
    def __init__(self, text: str, flags: int) -> None:
        self._source = text, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, method := getattr(re.compile(*self._source), name))
        return method


def pattern(text: str, flags: int = 0) -> re.Pattern[str]:
    return cast(re.Pattern[str], _Pattern(text, flags))
