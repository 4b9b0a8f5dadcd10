"""Reports the units that wait behind others, from a snapshot taken when the process has gone idle.

Units with the same stack form a group. A group may be a queue if another is further on in the same
function. The runner decides, by comparing the group ahead with what the server held at that moment.
This watcher also starts `leaks`, since both read what it remembers of responses.
"""

import re
import sys
import time

from tlslab_probe import costs, frames, pausing
from tlslab_probe.events import emit, qualified
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import background, kernel, leaks, pools, responses, schedulers, stalls, units

QUIET = 0.015  # seconds in which the process must have used next to no CPU
NEXT_TO_NONE = 0.0004
ONE_STEP = 0.0001  # with less CPU used since the last snapshot, nothing has moved
MIN_GAP = 0.04
LONGEST_DELAY = 0.1  # of a snapshot, while the sampler times a wait
ALLOWANCE = 0.4  # seconds of snapshots, after which they are kept to MAX_LOAD
EARLY_LOAD = 0.15
MAX_LOAD = 0.03
MAX_GROUPS = 40
# From 3.11 on, two frames in one call may differ in f_lasti by the length of its inline cache.
SAME_CALL = 10 if sys.version_info >= (3, 11) else 0

# A unit that is here waits for time to pass or for the network, and not for its turn.
NOT_A_TURN = re.compile(
    r"sleep|handshake|getaddrinfo|resolve|create_connection|sock_connect|start_tls|connect_tcp|wrap_socket|trampoline"
    r"|^_?(recv|receive|read|select|poll)(_into|line|into|_some|_event)?$|^wait_(read|write)"
)
# The same for a call into compiled code, which has no frame.
NO_TURN_ON_LINE = re.compile(r"sleep\(|\b(wait_(read|write)\w*|select|poll|recv\w*)\(")
TAKES_WORK = re.compile(r"^(async )?for |\.(get|receive|recv)\w*\(")
LOOP = re.compile(r"^(while|for|async for)\b")
ACQUIRES = re.compile(r"^_?acquire|get_conn|wait_for_\w*connection")
ENTERS = re.compile(r"^(async )?with |\bacquire\w*\(")
LOCK = re.compile(r"(lock|semaphore)$", re.IGNORECASE)
HANDS_OVER = re.compile(r"spawn|add|submit|start|wait_available|acquire")

_time = time.time


class Group(object):
    def __init__(self, unit):
        # type: (units.Unit) -> None
        self.first = self.last = unit
        self.count = 0
        self.live = [frame for frame in unit.live if frames.owner(frame.f_code)]
        self.stack = frames.exact(self.live)

    def own_depth(self):
        # type: () -> int
        """Return the depth of the user's innermost frame, or -1 if there is none."""
        return len(units.up_to_own(self.live)) - 1

    def called_from(self, depth):
        # type: (int) -> list[str]
        """Return the names of the functions below a depth, outermost first."""
        return [at[0].co_name for at in self.stack[depth + 1 :]]


def groups_of(everyone):
    # type: (list[units.Unit]) -> list[Group]
    found = {}  # type: dict[Any, Group]
    for unit in everyone:
        key = tuple([(id(frame.f_code), frame.f_lineno) for frame in unit.live])
        if key not in found:
            found[key] = Group(unit)
        found[key].count += 1
        found[key].last = unit
    return sorted([group for group in found.values() if group.live], key=lambda group: -group.count)


def falls_behind(waiting, ahead):
    # type: (list[Any], list[Any]) -> int | None
    """Return the depth of the outermost function in which the first stack is earlier than the second."""
    start = 0
    for depth, (code, line, instruction) in enumerate(waiting):
        for index in range(start, len(ahead)):
            if ahead[index][0] is code:
                if (line, instruction + SAME_CALL) < ahead[index][1:]:
                    return depth
                start = index + 1
                break
    return None


def _is_in_a_loop(code, number):
    # type: (Any, int) -> bool
    margin = sys.maxsize
    for line in frames.source(code.co_filename)[code.co_firstlineno : number][::-1]:
        words = line.lstrip()
        if words and not words.startswith(b"#") and len(line) - len(words) < margin:
            margin = len(line) - len(words)
            if LOOP.match(words.decode("ascii", "replace")):
                return True
    return False


def _asks_for_a_place(group):
    # type: (Group) -> bool
    """Check that the user's innermost line enters a lock, or has led to a call that acquires one."""
    own = group.own_depth()
    code, number = group.stack[own][:2]
    if ENTERS.search(frames.source_line(code.co_filename, number)):
        return True
    for name in group.called_from(own):
        if name == "wait":  # an event or a condition, which has locks of its own
            return False
        if ACQUIRES.search(name):
            return True
    return False


def _waits_its_turn(group, depth):
    # type: (Group, int) -> bool
    code, number = group.stack[depth][:2]
    if frames.owner(code) == "stdlib":  # all sorts of waits meet in its primitives
        return False
    innermost = frames.source_line(group.stack[-1][0].co_filename, group.stack[-1][1])
    if NO_TURN_ON_LINE.search(innermost) or any(map(NOT_A_TURN.search, group.called_from(depth))):
        return False
    if not _is_in_a_loop(code, number):
        return True
    # A worker without work is also earlier in its loop than a busy one.
    if TAKES_WORK.search(frames.source_line(code.co_filename, number)):
        return False
    if frames.owner(code) == "script":
        return _asks_for_a_place(group)
    files = set(frames.file_name(at[0]) for at in group.stack[: depth + 1]) - set(["threading.py"])
    return group.first.kind == "task" or len(files) > 1


def _limiters(unit, depth):
    # type: (units.Unit, int) -> list[Any]
    """Return the objects that a unit waits at, from the function in which it fell behind inwards."""
    live = [frame for frame in unit.live if frames.place(frame.f_code.co_filename)][depth:]
    found = [frames.receiver(frame) for frame in live if frames.owner(frame.f_code) != "script"]
    for frame in [frame for frame in live if frames.owner(frame.f_code) == "script"][-1:]:
        found = found or pools.named_on_line(frame)[:1]  # its methods are compiled
    return [thing for thing in found if thing is not None]


class Snapshot(object):
    def __init__(self):
        # type: () -> None
        self.at = _time()
        with pausing.script_paused():
            self.everyone = units.threads() + units.parked()
            self.groups = groups_of(self.everyone)
            # While one unit blocks its scheduler, the others wait for that and not for their turn.
            self.held_up = schedulers.kinds_held_up()
            self.full = pools.full(set(id(unit.thing) for unit in self.everyone if unit.kind != "thread"))

    def site(self, group):
        # type: (Group) -> int
        """Return a group's site. With no frame of the user's, the code that waits for it goes first."""
        unit, before = group.first, []  # type: units.Unit, list[Any]
        if not units.has_own_frame(group.live):
            if unit.kind == "task":
                before = units.parent_frames(unit.thing, [u.thing for u in self.everyone if u.kind == "task"])
            # What the main code has called meanwhile, or the task that it runs, did not call this.
            before = before or units.up_to_own(units.outside_tasks(self.main().live))
        return costs.site_of(frames.exact(before) + group.stack, whole=True)

    def main(self):
        # type: () -> Group
        """Return the main greenlet where it has given way, else the main thread."""
        found = [unit for unit in self.everyone if unit.kind == "greenlet" and unit.thing.parent is None]
        found = [unit for unit in found if units.has_own_frame(unit.live)]
        found += [unit for unit in self.everyone if unit.is_main_thread]
        return Group((found + self.everyone)[0])

    def parked_queues(self):
        # type: () -> list[dict[str, Any]]
        found = []
        groups = self.groups[:MAX_GROUPS]
        for group in groups:
            alike = [other for other in groups if other.first.kind == group.first.kind]
            behind = [(falls_behind(group.stack, other.stack), other.count) for other in alike]
            ahead = [(at, count) for at, count in behind if at is not None and _waits_its_turn(group, at)]
            if ahead and group.first.kind not in self.held_up:
                found.append(self.described(group, max(at for at, _ in ahead), [count for _, count in ahead]))
        return found

    def stuck(self):
        # type: () -> list[dict[str, Any]]
        """Return the groups that wait for a lock or a pooled connection, whether or not anybody is ahead."""
        found = []
        for group in self.groups[:MAX_GROUPS]:
            own = group.own_depth()
            if own < 0 or group.first.kind in self.held_up or (group.first.kind == "thread" and self.held_up):
                continue
            called = group.called_from(own)
            queue = self.described(group, own, [])
            if any(map(ACQUIRES.search, called)) if called else LOCK.search(queue["limiter"] or ""):
                found.append(queue)
        return found

    def described(self, group, depth, ahead):
        # type: (Group, int, list[int]) -> dict[str, Any]
        shared = set(map(id, _limiters(group.last, depth)))
        limiters = [thing for thing in _limiters(group.first, depth) if id(thing) in shared]
        return {
            "site": self.site(group),
            "unit": group.first.kind,
            "waiters": group.count,
            "ahead": ahead,
            "limiter": qualified(type(limiters[0])) if limiters else None,
            "settings": pools.settings_along(limiters),
        }

    def is_kept_out(self, group, pool):
        # type: (Group, Any) -> bool
        """Check that a unit waits for a pool. It may have the one place of a limiter made for its call."""
        return group.first.kind not in self.held_up and not pools.has_only(pool, group.first.thing)

    def full_pools(self):
        # type: () -> list[dict[str, Any]]
        """Return the work that has no frames: in a pool's backlog, or behind a parked producer."""
        found = []
        for pool, setting, backlog in self.full:
            inside = [(g, f) for g in self.groups[:MAX_GROUPS] for f in g.live if frames.receiver(f) is pool]
            producers = [group for group, frame in inside if HANDS_OVER.search(frame.f_code.co_name)]
            producers = [group for group in producers if self.is_kept_out(group, pool)]
            if not backlog and not producers:
                continue
            tasks = [g for g in self.groups if g.first.kind == "task" and units.has_own_frame(g.live)]
            site = self.site((producers + tasks + [self.main()])[0])
            limit = {"ahead": [setting["value"]], "limiter": setting["holder_class"], "settings": [setting]}
            found.append(dict(limit, site=site, unit="job", waiters=backlog or None))
        return found

    def queues(self):
        # type: () -> list[dict[str, Any]]
        return self.parked_queues() + self.full_pools()


class Trigger(object):
    """Takes one snapshot each time the process goes idle, as far as its share of the time allows."""

    def __init__(self, system):
        # type: (Any) -> None
        self.system = system
        self.reset()

    def reset(self):
        # type: () -> None
        self.looked = self.not_before = self.spent = 0.0
        self.cpu = self.cpu_at_snapshot = -1.0
        self.due_since = None  # type: float | None

    def tick(self, now):
        # type: (float) -> None
        if now - self.looked < QUIET or now < self.not_before - QUIET:
            return
        before, self.cpu, self.looked = self.cpu, self.system.script_cpu(), now
        if self.cpu - before > NEXT_TO_NONE or self.cpu - self.cpu_at_snapshot < ONE_STEP:
            self.due_since = None
            return
        # The sampler shares this thread, and on a busy machine a snapshot outlasts a wait.
        self.due_since = self.due_since or now
        if now - self.due_since < LONGEST_DELAY and any(each.is_being_timed for each in schedulers.running):
            return
        self.due_since, started = None, self.system.own_cpu()
        if not kernel.another_thread_is_ready():  # a process that is starved uses no CPU either
            _report(Snapshot.queues)
            self.cpu_at_snapshot = self.cpu
        cost = self.system.own_cpu() - started
        self.spent += cost
        load = EARLY_LOAD if self.spent < ALLOWANCE else MAX_LOAD
        self.not_before = self.system.wall_clock() + max(MIN_GAP, cost / load)


def _report(find):
    # type: (Any) -> None
    try:
        snapshot = Snapshot()
        queues = find(snapshot)
    except (RuntimeError, StopIteration, AttributeError, IndexError):
        return  # the process woke, and changed what was being read
    for queue in queues:
        emit("queue", at=snapshot.at, **queue)


def _finish():
    # type: () -> None
    background.stop()
    stalls.report_schedulers()
    _report(Snapshot.stuck)


def install(system=background):
    # type: (Any) -> Any
    schedulers.install()
    responses.install()
    stalls.install(system)
    trigger = Trigger(system)
    background.every_tick(trigger.tick, trigger.reset)
    finish_leaks = leaks.install()

    def finish():
        # type: () -> None
        finish_leaks()
        _finish()

    return finish
