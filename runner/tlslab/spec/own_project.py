"""One of the user's own projects, as an editable install leaves it in an environment."""

from typing import Annotated, NamedTuple

from packaging.utils import canonicalize_name
from pydantic import BaseModel, ConfigDict, Field

NO_VERSION = "0"

_Group = Annotated[str, Field(pattern=r"^\w[\w .:-]*$")]
_Name = Annotated[str, Field(pattern=r"^[^\[\s=][^=\r\n\x00]*$")]
_Target = Annotated[str, Field(pattern=r"^[\w.-]+( *: *[\w.]+)?( *\[[\w ,.-]*\])?$")]


class ProjectFacts(NamedTuple):
    """What a project's files, or its build, say of it."""

    name: str = ""
    version: str = NO_VERSION
    summary: str = ""
    entry_points: tuple[tuple[str, str, str], ...] = ()
    requires: tuple[str, ...] = ()
    """Those of an extra have it in their marker."""
    modules: tuple[str, ...] = ()
    """Top-level ones, as far as they are known."""
    generated: tuple[tuple[str, str], ...] = ()
    """The path in the wheel and the text of each module that its build writes, such as `_version.py`."""


class OwnProject(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: Annotated[str, Field(pattern=r"^([A-Za-z\d][\w.-]{0,150})?$")] = ""
    """With none, it has no metadata."""
    version: Annotated[str, Field(pattern=r"^\w[\w.+!]{0,80}$")] = NO_VERSION
    summary: Annotated[str, Field(pattern=r"^[^\r\n]*$")] = ""
    roots: tuple[str, ...] = ()
    """The folders that its modules are imported from, relative to the run's working folder."""
    entry_points: tuple[tuple[_Group, _Name, _Target], ...] = ()

    @property
    def key(self) -> str:
        return canonicalize_name(self.name)
