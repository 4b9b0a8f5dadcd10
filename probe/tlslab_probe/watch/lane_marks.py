"""One lane of the picture: the states of a greenlet, task or thread over time, in bounded space."""

from tlslab_probe.type_names import Any  # noqa: F401

MAX_MARKS = 48


def coarsened(marks, step):
    # type: (list[Any], float) -> list[Any]
    """Merge each series of spans shorter than `step` into spans of about that length.

    A merged span takes the state and place that had most of its time. The last mark stays as it is.
    """
    groups = []  # type: list[Any]  # each holds a start, and seconds by state and place
    is_open = False
    for mark, following in zip(marks, marks[1:]):  # noqa: RUF007
        seconds = following[0] - mark[0]
        if seconds >= step or not is_open:
            groups.append((mark[0], {}))
        start, shares = groups[-1]
        shares[mark[1:]] = shares.get(mark[1:], 0.0) + seconds
        is_open = following[0] - start < step
    kept = []  # type: list[Any]
    for start, shares in groups:
        longest = max(shares, key=shares.get)
        if not kept or kept[-1][1:] != longest:
            kept.append((start,) + longest)
    return kept + marks[-1:]


class Lane(object):
    """A list of marks: (time, state, place). Each holds until the next, and the last until `ended`."""

    def __init__(self, kind):
        # type: (str) -> None
        self.kind = kind
        self.marks = []  # type: list[Any]
        self.merged = 0
        self.ended = None  # type: float | None
        self.own_line = None  # type: Any  # its latest position in the user's code
        self.does_work = self.has_blocked = False
        self.where = None  # type: Any  # a value that stays equal while the unit does not move
        self.still_since = 0.0
        self.is_settled = False  # the reason why it stands there is known
        self.held_in = None  # type: int | None  # the turn in which the last mark is a wait
        self.cpu = None  # type: float | None

    @property
    def state(self):
        # type: () -> str | None
        return self.marks[-1][1] if self.marks else None

    def mark(self, at, state, place):
        # type: (float, str, Any) -> None
        """Set the state from a time on, in place of all later marks."""
        while self.marks and self.marks[-1][0] >= at:
            self.marks.pop()
        if self.marks and self.marks[-1][1:] == (state, place):
            return
        self.marks.append((at, state, place))
        if len(self.marks) > MAX_MARKS:
            count = len(self.marks)
            self.marks = coarsened(self.marks, (at - self.marks[0][0]) / (MAX_MARKS // 3))
            self.merged += count - len(self.marks)

    def relabel(self, state):
        # type: (str) -> None
        """Give the last span another state."""
        at, _, place = self.marks[-1]
        self.mark(at, state, place)
