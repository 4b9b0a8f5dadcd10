"""Keeps the lanes of one process and their places, and sends them as one event."""

from tlslab_probe import frames, service
from tlslab_probe.events import emit
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import lane_states
from tlslab_probe.watch.lane_marks import Lane

MAX_SENT = 16
MAX_PLACES = 300


def _needs_showing(lane):
    # type: (Lane) -> bool
    """Check for the user's work. In a service, the rest is the server's own."""
    return lane.has_own_code or lane.has_blocked or (lane.does_work and not service.IS_SERVICE)


def _described(position):
    # type: (Any) -> Any
    return position and frames.describe([position[:2]])[0]


class Report(object):
    def __init__(self, began, unix_time):
        # type: (float, float) -> None
        self.began, self.unix_time = began, unix_time
        self.lanes = []  # type: list[Lane]
        self.unfollowed = 0
        self.numbers = {}  # type: dict[Any, int]
        self.places = []  # type: list[Any]  # each holds the user's line, the waiting line and a whole stack

    def add(self, kind):
        # type: (str) -> Lane
        self.lanes.append(Lane(kind))
        return self.lanes[-1]

    def add_thread(self, is_main, most):
        # type: (bool, int) -> Lane
        """Return a new lane for a thread. With no room for it, it has ended already."""
        if is_main or len(self.lanes) < most:
            return self.add("main" if is_main else "thread")
        self.unfollowed += 1
        lane = Lane("thread")
        lane.ended = self.began
        return lane

    def end(self, lane, at):
        # type: (Lane, float) -> None
        if lane.ended is None:
            lane.ended = max([at] + [mark[0] for mark in lane.marks[-1:]])
            if not _needs_showing(lane):
                self.lanes.remove(lane)

    def place(self, own, call, stack):
        # type: (Any, Any, list[Any]) -> int | None
        """Return a number for a pair of positions, either of which may be None."""
        call = None if call is own else call
        key = tuple(position and (id(position[0]), position[1]) for position in (own, call))
        if key not in self.numbers and (own or call) and len(self.places) < MAX_PLACES:
            self.numbers[key] = len(self.places)
            self.places.append((own, call, stack))
        return self.numbers.get(key)

    def chosen(self):
        # type: () -> tuple[list[Lane], int]
        """Return the lanes to send, in order, and how many of the user's are left out."""
        lanes = [lane for lane in self.lanes if lane.marks and _needs_showing(lane)]
        if any(lane.has_own_code and lane.kind != "main" for lane in lanes):  # the rest are their helpers
            lanes = [lane for lane in lanes if lane.has_own_code or lane.has_blocked]
        first = sorted(lanes, key=lambda lane: (lane.kind != "main", not lane.has_blocked))[:MAX_SENT]
        return [lane for lane in lanes if lane in first], len(lanes) - len(first)

    def longest_wait(self, lanes, now):
        # type: (list[Lane], float) -> tuple[str, int] | None
        """Return the state and place at which most time was spent blocking or waiting for the network."""
        totals = {}  # type: dict[Any, float]
        for lane in lanes:
            ends = [mark[0] for mark in lane.marks[1:]] + [lane.ended or now]
            for (at, state, place), end in zip(lane.marks, ends):
                is_the_users = place is not None and (self.places[place][0] or not service.IS_SERVICE)
                if state in (lane_states.BLOCKING, lane_states.NETWORK) and is_the_users:
                    weight = len(lanes) if state == lane_states.BLOCKING else 1  # they all wait for it
                    totals[state, place] = totals.get((state, place), 0.0) + weight * (end - at)
        return max(totals, key=totals.__getitem__) if totals else None

    def milliseconds(self, at):
        # type: (float) -> int
        return int(1000 * (at - self.began))

    def send(self, now):
        # type: (float) -> None
        lanes, left_out = self.chosen()
        if not lanes:
            return
        used = set(mark[2] for lane in lanes for mark in lane.marks) - set([None])
        wait = self.longest_wait(lanes, now)
        emit(
            "lanes",
            began=round(self.unix_time, 3),
            lanes=[self.described(lane, now) for lane in lanes],
            places=dict((number, list(map(_described, self.places[number][:2]))) for number in used),
            left_out=left_out + self.unfollowed,
            merged=sum(lane.merged for lane in lanes),
            wait=wait and dict(lane_states.path(self.places[wait[1]][2]), state=wait[0], place=wait[1]),
        )

    def described(self, lane, now):
        # type: (Lane, float) -> dict[str, Any]
        marks = [(self.milliseconds(at), state, place) for at, state, place in lane.marks]
        return {"kind": lane.kind, "marks": marks, "end": self.milliseconds(lane.ended or now)}
