"""Keeps the lanes of one process and their places, and sends them as one event."""

from tlslab_probe import frames, service
from tlslab_probe.events import emit
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import lane_states
from tlslab_probe.watch.lane_marks import Lane

MAX_SENT = 16
MAX_PLACES = 300
LONG_WAIT = 0.08


def _needs_showing(lane):
    # type: (Lane) -> bool
    """Check for the user's work. In a service, the rest is the server's own."""
    return bool(lane.own_line or lane.has_blocked or (lane.does_work and not service.IS_SERVICE))


def _described(position):
    # type: (Any) -> Any
    """Return a position's file, line, text and owner."""
    described = frames.describe([position[:2]])[0]
    return [described[key] for key in ("file", "line", "code", "owner")]


class Report(object):
    def __init__(self, began, unix_time):
        # type: (float, float) -> None
        self.began, self.unix_time = began, unix_time
        self.lanes = []  # type: list[Lane]
        self.unfollowed = 0
        self.parked_in = {}  # type: dict[int | None, str]  # by place: the scheduler that a unit gave way to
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

    def parent_line(self):
        # type: () -> Any
        """Return the user's line that waits for the others, if there is no doubt which one that is."""
        lanes = [lane for lane in self.lanes if lane.ended is None and lane.own_line]
        parents = [lane for lane in lanes if lane.state == lane_states.OTHERS]
        parents = [lane for lane in parents if lane.kind != "main"] or parents
        return parents[0].own_line if len(parents) == 1 else None

    def chosen(self):
        # type: () -> tuple[list[Lane], int]
        """Return the lanes to send, in order, and how many of the user's are left out."""
        lanes = [lane for lane in self.lanes if lane.marks and _needs_showing(lane)]
        states = set(
            mark[1] for lane in lanes if lane.own_line and lane.kind != "main" for mark in lane.marks
        )
        if lane_states.NETWORK in states:  # the user's units make the requests, and the rest only help them
            lanes = [lane for lane in lanes if lane.own_line or lane.has_blocked]
        first = sorted(lanes, key=lambda lane: (lane.kind != "main", not lane.has_blocked))[:MAX_SENT]
        return [lane for lane in lanes if lane in first], len(lanes) - len(first)

    def main_wait(self, lanes, now):
        # type: (list[Lane], float) -> tuple[str, int] | None
        """Return the state and place of the wait that the chain leads to.

        Each lane has a say with its spans that block, and with its last long wait for the network.
        """
        totals = {}  # type: dict[Any, float]
        for lane in lanes:
            ends = [mark[0] for mark in lane.marks[1:]] + [lane.ended or now]
            spans = [
                (end - mark[0], mark[1:]) for mark, end in zip(lane.marks, ends) if self.is_work(mark[2])
            ]
            network = [span for span in spans if span[1][0] == lane_states.NETWORK]
            last = [span for span in network if span[0] >= LONG_WAIT][-1:] or sorted(network)[-1:]
            # Every lane waits for one that blocks.
            blocking = [
                (len(lanes) * span[0], span[1]) for span in spans if span[1][0] == lane_states.BLOCKING
            ]
            for seconds, key in blocking + last:
                totals[key] = totals.get(key, 0.0) + seconds
        return max(totals, key=totals.__getitem__) if totals else None

    def is_work(self, place):
        # type: (int | None) -> bool
        """Check for a place other than a service's wait for its next request."""
        return place is not None and bool(self.places[place][0] or not service.IS_SERVICE)

    def milliseconds(self, at):
        # type: (float) -> int
        return max(0, int(1000 * (at - self.began)))

    def send(self, now):
        # type: (float) -> None
        lanes, left_out = self.chosen()
        if not lanes:
            return
        used = set(mark[2] for lane in lanes for mark in lane.marks) - set([None])
        wait = self.main_wait(lanes, now)
        lines, places = self.lines_at(used)
        emit(
            "lanes",
            began=round(self.unix_time, 3),
            lanes=[self.described(lane, now) for lane in lanes],
            lines=lines,
            places=places,
            left_out=left_out + self.unfollowed,
            merged=sum(lane.merged for lane in lanes),
            wait=wait and self.path_to(*wait),
        )

    def path_to(self, state, place):
        # type: (str, int) -> dict[str, Any]
        scheduler = self.parked_in.get(place) if state == lane_states.NETWORK else None
        return dict(lane_states.path(self.places[place][2]), state=state, place=place, scheduler=scheduler)

    def described(self, lane, now):
        # type: (Lane, float) -> str
        """Return a lane as "task 0r 12n3 200": each mark's time, state's initial and place, then the end."""
        marks = [
            "%d%s%s" % (self.milliseconds(at), state[0], "" if place is None else place)
            for at, state, place in lane.marks
        ]
        return " ".join([lane.kind] + marks + [str(self.milliseconds(lane.ended or now))])

    def lines_at(self, numbers):
        # type: (set[int]) -> tuple[list[Any], dict[int, Any]]
        """Return each line of some places once, and each place as two indexes into that list."""
        pairs = dict(
            (number, [at and _described(at) for at in self.places[number][:2]]) for number in numbers
        )
        lines = sorted(set(tuple(line) for pair in pairs.values() for line in pair if line))
        return lines, dict(
            (n, [line and lines.index(tuple(line)) for line in pair]) for n, pair in pairs.items()
        )
