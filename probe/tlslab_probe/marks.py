"""What a script can tell the lab about itself."""

from tlslab_probe.events import cpu_clock, emit, wall_clock
from tlslab_probe.type_names import Any  # noqa: F401


class work(object):
    """`with work():` marks the part of the script that `seconds` and `cpu_seconds` cover.

    `with work("name"):` times another part, which is reported under that name. CA loads inside
    it are not counted.
    """

    def __init__(self, name=None):
        # type: (str | None) -> None
        self.name = name

    def __enter__(self):
        # type: () -> None
        emit("work-start", name=self.name)
        self.wall, self.cpu = wall_clock(), cpu_clock()

    def __exit__(self, *_):
        # type: (*Any) -> None
        emit("work", name=self.name, seconds=wall_clock() - self.wall, cpu_seconds=cpu_clock() - self.cpu)


def note(name, value):
    # type: (str, float | str) -> None
    """Add a number or a text to the cell's `notes`."""
    emit("note", name=name, value=value)
