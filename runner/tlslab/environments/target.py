"""The wheel tags and marker values of a target Python, which never runs on the host."""

from functools import cache, cached_property

from packaging import tags
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from tlslab.spec.release import LINUX_MARKERS

GLIBC_MINOR = 28

_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_NAMES = [(f"manylinux_2_{minor}", _OLD_NAMES.get(minor)) for minor in range(GLIBC_MINOR, 4, -1)]
_MANYLINUX = [f"{name}_x86_64" for names in _NAMES for name in names if name]
# The last is what `pip wheel` makes, and what private indexes often hold.
_PLATFORMS = [*_MANYLINUX, "linux_x86_64"]


class Target:
    def __init__(self, python: str) -> None:
        self.python = python
        major, minor = Version(python).release[:2]
        self.minor = (major, minor)
        self.meets = cache(self._meets)

    @cached_property
    def tag_rank(self) -> dict[tags.Tag, int]:
        """Every wheel tag that installs, the best lowest."""
        interpreter = "cp{}{}".format(*self.minor)
        abi = interpreter + ("mu" if self.minor < (3, 0) else "m" if self.minor < (3, 8) else "")
        ordered = [
            *tags.cpython_tags(self.minor, [abi], _PLATFORMS),
            *tags.compatible_tags(self.minor, interpreter, _PLATFORMS),
        ]
        return {tag: rank for rank, tag in enumerate(ordered)}

    def _meets(self, requires_python: str | None) -> bool:
        try:
            return SpecifierSet(requires_python or "").contains(self.python, prereleases=True)
        except InvalidSpecifier:
            return True  # as pip does

    def wants(self, requirement: Requirement, extra: str = "") -> bool:
        return requirement.marker is None or self.holds(requirement.marker, extra)

    def holds(self, marker: Marker, extra: str = "") -> bool:
        own = {
            "extra": extra,
            "implementation_version": self.python,
            "platform_release": "4.18.0",
            "platform_version": "",
            "python_full_version": self.python,
            "python_version": "{}.{}".format(*self.minor),
            "sys_platform": "linux2" if self.minor < (3, 0) else "linux",
        }
        return marker.evaluate(LINUX_MARKERS | own)
