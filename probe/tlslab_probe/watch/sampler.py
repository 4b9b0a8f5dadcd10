"""Finds the lines that keep a hub or an event loop from its other work.

The background thread looks at each scheduler's thread every few milliseconds. While one unit keeps
that thread, the time goes to the user's innermost line, in one of three states:

- *waiting*: the kernel has the thread asleep, and its CPU clock stands still. A thread that is
  starved of CPU is not asleep, and one that waits for the GIL wakes every few milliseconds.
- *disk*: the same, in a wait for a disk.
- *computing*: the unit has used much CPU without giving way.

To learn whether other units were ready may take a search of the heap, during which nothing is sampled.
On a busy machine that outlasts a wait. So a wait is timed first, and the script is paused for the search.
"""

import collections
import weakref

from tlslab_probe import costs, frames, pausing, service
from tlslab_probe.events import emit
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import background, lanes, schedulers, socket_layers
from tlslab_probe.watch.lines import MAX_CHAINS, LineTotals

REPORT_EVERY = 0.1
WORTH_REPORTING = 0.03
TIMED_ENOUGH = 0.05  # the wait from which the runner makes a finding
LONG_TURN = 0.08  # of CPU. Every unit computes a little, and a shorter turn is not held against it
STILL_BESIDE_THREADS = 0.025  # beside busy threads, a shorter wait may be for the GIL or a mutex
LOCKED_OUT = 0.04
GIL_RETRY = 0.005
FIRST_SIGHT = 0.01  # the most that one sample counts for, however late it came
# On a busy machine a call that computes looks asleep now and then, but only briefly and seldom.
BRIEF_WAIT = 0.25
MOSTLY_COMPUTES = 4
MAX_UNREAD = 200  # of the samples that are kept for the lanes
# Waits for a new thread or process to be given a core, which take long only on a busy machine.
STARTING = (("threading.py", "start"), ("subprocess.py", "_execute_child"))
# The probe's functions that work in the script's own thread. Those that explain an error search the heap.
REPORTING = ("emit", "failed", "report", "_note_if_cancelled", "take_census")


def _is_excused(live, scheduler, state):
    # type: (list[Any], schedulers.Scheduler, str) -> bool
    """Check whether the frames below the user's last one show work that is no fault of that line's."""
    only_stdlib = True
    for depth, frame in enumerate(live[::-1]):
        code = frame.f_code
        owner, name = frames.place(code.co_filename) or (None, "")
        if owner == "script":
            return False
        if code is costs.LOADING or code.co_filename.startswith("<frozen importlib"):
            return True  # loading CAs has a finding of its own, and an import happens once
        if (name, code.co_name) in STARTING or (owner is None and code.co_name in REPORTING):
            return True
        if state == "waiting" and only_stdlib and name.startswith(scheduler.files):
            # The scheduler's own wait. A green library also wraps calls that it cannot make cooperative.
            return not isinstance(scheduler, schedulers.Hub) or (depth == 0 and "hub" in name)
        only_stdlib = only_stdlib and owner != "package"
    return False


class Tracker(object):
    """Follows one scheduler's thread from sample to sample. A turn is one unit's time on that thread."""

    def __init__(self, sampler, scheduler):
        # type: (Sampler, schedulers.Scheduler) -> None
        self.sampler, self.system = sampler, sampler.system
        self.scheduler, self.thread = scheduler, scheduler.thread
        self.at, cpu, self.starved = self.thread.at_first
        self.turn_began = self.still_since = self.at
        self.is_exact = cpu is not None
        self.cpu = self.system.cpu_clock() if cpu is None else cpu
        self.paused = self.system.paused_seconds()
        self.turn = self.where = self.found = self.last_answer = self.unit = None  # type: Any
        self.ask_again = 0.0
        self.turn_cpu = self.lead_in = 0.0  # a wait begins some time before the sample that first finds it
        self.number = 0
        self.mostly_sleeps = True
        self.pending = []  # type: list[Any]  # samples of this turn that count once it has lasted
        self.stacks = {}  # type: dict[Any, list[Any]]
        self.balance = {}  # type: dict[Any, float]  # of each instruction: its CPU, less its weighted waits

    def clock(self):
        # type: () -> float
        cpu = self.thread.cpu()
        self.is_exact = cpu is not None
        return float(self.system.cpu_clock() if cpu is None else cpu)

    def look(self, top, locked_out):
        # type: (Any, bool) -> None
        """Note where the thread is. It moves on whenever this one reads a file, so that comes later."""
        turn = self.scheduler.turn(top)
        is_wanted = turn is not None and (locked_out or turn == self.turn or self.mostly_sleeps)
        live = [frames.FrameCopy(frame) for frame in frames.callers(top)] if is_wanted else []
        self.found = (turn, turn and (id(top.f_code), top.f_lasti), live)
        unit = self.scheduler.running_unit() if live else None
        self.unit = None if unit is None else weakref.ref(unit)
        now = self.system.wall_clock()
        if live and locked_out and now > self.ask_again:  # such a turn is over by the next sample
            self.last_answer, _, self.ask_again = self.ask(live, now - self.at, True)

    def sample(self, now, locked_out, paused):
        # type: (float, bool, float) -> float
        """Account for the time since the last sample, and return the CPU that the thread used in it."""
        turn, where, live = self.found
        same_turn = turn is not None and turn == self.turn
        same_place = same_turn and where == self.where
        wall, used = self.advance(now, paused)
        self.turn, self.where = turn, where
        if not same_turn:
            self.sampler.turns += 1
            self.number, self.turn_began, self.turn_cpu, self.pending = self.sampler.turns, now, 0.0, []
        if not same_place or (used and self.is_exact):
            self.still_since = now
        self.scheduler.is_being_timed = bool(live) and now - self.still_since < TIMED_ENOUGH
        if where:
            self.balance[where] = self.balance.get(where, 0.0) + used
        if not live:
            self.lead_in = min(wall - used, background.INTERVAL)
        elif not (locked_out and self.slept_with_gil(wall, used)) and not self.waits(wall, used, same_place):
            self.lead_in = 0.0 if same_place else min(wall - used, background.INTERVAL)
            self.runs(wall, used, same_turn)
        return used

    def advance(self, now, paused):
        # type: (float, float) -> tuple[float, float]
        """Return the thread's wall and CPU seconds since the last sample."""
        cpu = self.clock()
        wall, used = max(0.0, now - self.at), max(0.0, cpu - self.cpu)
        if used and self.is_exact:  # it woke, and so may have spent a pause in waiting for the probe
            wall = max(0.0, wall - (paused - self.paused))
        self.at, self.cpu, self.paused = now, cpu, paused
        self.mostly_sleeps = self.is_exact and used < wall / 2
        return wall, used

    def slept_with_gil(self, wall, used):
        # type: (float, float) -> bool
        """Count a gap in the samples as a wait, if the thread slept in C code that kept the GIL."""
        before, self.starved = self.starved, self.thread.starved()
        if before is None or self.starved is None or self.at < self.sampler.contended_until:
            return False
        awake = used + self.starved - before
        slept = wall - awake
        # A thread also sleeps while this one has the GIL. So it must have had the GIL while asleep.
        if self.sampler.kept_out - awake <= LOCKED_OUT / 2 or slept <= wall / 2:
            return False
        if not self.is_noise(slept, slept):
            self.count("waiting", self.found[2], slept, 0.0, self.last_answer)
        return True

    def waits(self, wall, used, same_place):
        # type: (float, float, bool) -> bool
        """Count the sample as a wait, if the thread is asleep."""
        is_alone = self.at > self.sampler.contended_until
        # A wait that is shorter than the interval is seen only once, and stands for the whole interval.
        is_first_sight = self.mostly_sleeps and not same_place and is_alone
        state = self.sleep_state() if is_first_sight or (same_place and used < wall / 4) else None
        if not state:
            return False
        seconds = min(wall - used, FIRST_SIGHT) if is_first_sight else wall + max(0.0, self.lead_in)
        if not self.is_noise(seconds, self.at - self.still_since):
            self.pending.append((state, self.found[2], seconds, 0.0))
        if is_alone or self.at - self.still_since > STILL_BESIDE_THREADS:
            self.count_pending("waiting", "disk")
        self.lead_in = 0.0
        return True

    def runs(self, wall, used, same_turn):
        # type: (float, float, bool) -> None
        """Count the sample as computing, once the turn is a long one."""
        self.pending = [each for each in self.pending if each[0] == "computing"][-MAX_CHAINS:]
        if same_turn and used > wall / 20:
            self.turn_cpu += used
            self.pending.append(("computing", self.found[2], wall, used))
            if self.turn_cpu >= LONG_TURN:
                self.count_pending("computing")

    def is_noise(self, seconds, lasted):
        # type: (float, float) -> bool
        """Check whether a wait is a brief one, at an instruction that has mostly been seen to compute."""
        self.balance[self.where] = self.balance.get(self.where, 0.0) - MOSTLY_COMPUTES * seconds
        return lasted < BRIEF_WAIT and self.balance[self.where] > 0

    def sleep_state(self):
        # type: () -> str | None
        """Return why the thread sleeps, or None. This gives up the GIL, so one that wanted it is awake."""
        state = self.thread.state()
        if self.is_exact and self.clock() != self.cpu:
            return None
        return {"S": "waiting", "D": "disk", None: "waiting"}.get(state)

    def count_pending(self, *states):
        # type: (*str) -> None
        due = [each for each in self.pending if each[0] in states]
        self.pending = [each for each in self.pending if each[0] not in states]
        for each in due:
            self.count(*each)

    def count(self, state, live, seconds, cpu, answer=None):
        # type: (str, list[Any], float, float, Any) -> None
        scheduler, stack = self.scheduler, frames.exact(live)
        if not frames.visible(stack) or _is_excused(live, scheduler, state):
            return
        chain = frames.identity(stack)
        if chain not in self.stacks:
            if len(self.stacks) > 10 * MAX_CHAINS:
                self.stacks.clear()
            with self.system.script_paused():  # a task's parent is sought on the heap
                self.stacks[chain] = frames.visible(frames.exact(scheduler.stack(live)))
        stack = self.stacks[chain]
        code, number = (frames.own(stack) or stack)[-1][:2]
        key = (code.co_filename, number, state, scheduler.name)
        line = self.sampler.lines.get(key)
        if line is None:
            line = self.sampler.lines[key] = LineTotals(scheduler.name_for(live), state)
        line.add(self.number, stack, seconds, cpu)
        line.judge(answer or self.ask_if_due(line, live, max(seconds, self.at - self.turn_began)))
        sample = (self, self.unit, self.number, line, frames.exact(live), self.at - seconds, self.at)
        self.sampler.held.append(sample)

    def ask_if_due(self, line, live, seconds):
        # type: (LineTotals, list[Any], float) -> tuple[bool, bool] | None
        """Check whether other units are ready. Return None if the line's searches are rate-limited."""
        # A line that held up nobody may do so in its next turn. A long wait leaves time to look.
        is_new = not line.holds_others and line.asked_in != self.number
        has_time = line.state == "waiting" and seconds > max(WORTH_REPORTING, 3 * line.search_cost)
        if self.system.wall_clock() < line.ask_again and not (is_new and has_time):
            return None
        is_timed = line.state == "computing" or max(line.in_turn, line.unjudged) >= TIMED_ENOUGH
        answer, cost, ask_again = self.ask(live, seconds, is_timed)
        if answer or is_timed:
            line.asked_in, line.search_cost, line.ask_again = self.number, cost, ask_again
        return answer

    def ask(self, live, seconds, may_search):
        # type: (list[Any], float, bool) -> tuple[tuple[bool, bool] | None, float, float]
        """Return the scheduler's answer, its cost in CPU seconds, and the time from which to ask again."""
        began = self.system.own_cpu()
        with self.system.script_paused():
            answer = self.scheduler.answer(live, seconds, self.is_in_turn, may_search)
        if not (answer and answer[0]) and self.scheduler.serves():
            answer = True, bool(answer and answer[1])
        cost = self.system.own_cpu() - began
        return answer, cost, self.system.wall_clock() + max(0.02, 50 * min(0.02, cost))

    def is_in_turn(self):
        # type: () -> bool
        return bool(self.scheduler.turn(self.system.top_frames().get(self.thread.ident)) == self.found[0])


class Sampler(object):
    """Samples every scheduler. `system` has the clocks and the threads' frames, so a test can supply them."""

    def __init__(self, system):
        # type: (Any) -> None
        self.system = system
        self.reset()

    def reset(self):
        # type: () -> None
        self.trackers = {}  # type: dict[Any, Tracker]
        self.lines = {}  # type: dict[Any, LineTotals]
        self.held = collections.deque(maxlen=MAX_UNREAD)  # type: Any  # counted samples, which the lanes take
        self.turns = 0
        self.at = self.reported = self.system.wall_clock()
        self.script_cpu = self.wakeups = self.kept_out = self.contended_until = 0.0
        self.sampled = self.sampled_reported = 0.0
        self.is_early, self.is_late = service.IS_SERVICE, False

    def tick(self, now):
        # type: (float) -> None
        if self.is_late:
            return
        if self.is_early:  # what a service does before its load holds up no request
            background.system_calls[0] += 1
            if not service.is_starting():
                self.is_early, self.lines, self.sampled = False, {}, 0.0
        wall, self.at = now - self.at, now
        before, self.wakeups = self.wakeups, self.system.wakeups()
        # A thread that waits for the GIL is woken to try again. One that is starved or stopped is not.
        self.kept_out = (self.wakeups - before - 2) * GIL_RETRY
        if self.trackers:
            self.sampled += wall
        trackers = [self.trackers.get(each) or Tracker(self, each) for each in schedulers.alive()]
        if trackers or self.trackers:
            self.sample(trackers, now, wall > LOCKED_OUT and self.kept_out > LOCKED_OUT / 2)
            if now - self.reported > REPORT_EVERY:
                self.report_progress(now)

    def sample(self, trackers, now, locked_out):
        # type: (list[Tracker], float, bool) -> None
        """Sample each scheduler, and note whether other threads compete with them for the GIL."""
        before, self.script_cpu = self.script_cpu, self.system.script_cpu()
        used, paused = self.script_cpu - before, self.system.paused_seconds()
        with pausing.alone():
            has_threads = self.look(trackers, locked_out) > 1
        busiest = 0.0
        for tracker in self.trackers.values():
            if has_threads and locked_out and used - (tracker.clock() - tracker.cpu) > 0.001:
                self.contended_until = now + 0.1
            busiest = max(busiest, tracker.sample(now, locked_out, paused))
        if has_threads and used - busiest > 0.001:
            self.contended_until = now + 0.1

    def look(self, trackers, locked_out):
        # type: (list[Tracker], bool) -> int
        """Note where each scheduler is, and return the number of threads. No frame outlives this call."""
        tops = self.system.top_frames()
        self.trackers = dict((each.scheduler, each) for each in trackers if each.thread.ident in tops)
        for tracker in self.trackers.values():
            tracker.look(tops[tracker.thread.ident], locked_out)
        return len(tops)

    def report_progress(self, now):
        # type: (float) -> None
        self.reported = now
        if not self.is_early:
            if service.IS_SERVICE:
                background.system_calls[0] += 1
                self.is_late = service.has_reached(service.STOPPING)
            self.report(self.is_late)
        for tracker in self.trackers.values():
            tracker.starved = tracker.thread.starved()

    def report(self, is_last=False):
        # type: (bool) -> None
        changed = False
        for key, line in list(self.lines.items()):
            is_ongoing = any(tracker.number == line.turn for tracker in self.trackers.values())
            if line.seconds >= WORTH_REPORTING and (line.seconds, is_ongoing) != line.reported:
                changed, line.reported = True, (line.seconds, is_ongoing)
                emit("blocked", key=hash(key), is_ongoing=is_ongoing, **line.figures())
        is_due = self.sampled_reported and (is_last or self.sampled > 1.02 * self.sampled_reported)
        if changed or is_due:
            self.sampled_reported = self.sampled
            emit("sampled", seconds=self.sampled)

    def finish(self):
        # type: () -> None
        background.stop()
        self.report(is_last=True)


def install(system=background):
    # type: (Any) -> Any
    sampler = Sampler(system)
    schedulers.install()
    background.every_tick(sampler.tick, sampler.reset, is_first=True)  # a snapshot asks what it just saw
    followed = lanes.Lanes(sampler)
    background.every_tick(followed.tick, followed.reset)
    socket_layers.install()

    def finish():
        # type: () -> None
        sampler.finish()
        followed.finish()

    return finish
