"""The lines that keep a hub or an event loop from its other work.

The background thread looks at each scheduler's thread every few milliseconds. While one unit keeps
that thread, the time goes to the user's innermost line, in one of three states:

- *waiting*: the kernel has the thread asleep, and its CPU clock stands still. A thread that is
  starved of CPU is not asleep, and one that waits for the GIL wakes every few milliseconds.
- *disk*: the same, in a wait for a disk.
- *computing*: the unit has used much CPU without giving way.
"""

import sys

from tlslab_probe import costs, frames, service
from tlslab_probe.events import cpu_clock, emit, wall_clock
from tlslab_probe.watch import background, kernel, schedulers
from tlslab_probe.watch.lines import MAX_CHAINS, Line

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

REPORT_EVERY = 0.1
WORTH_REPORTING = 0.03
LONG_TURN = 0.08  # of CPU. Every unit computes a little, and a shorter turn is not held against it
STILL_BESIDE_THREADS = 0.025  # beside busy threads, a shorter wait may be for the GIL or a mutex
LOCKED_OUT = 0.04
GIL_RETRY = 0.005
FIRST_SIGHT = 0.01  # the most that one sample counts for, however late it came
# On a busy machine a call that computes looks asleep now and then, but only briefly and seldom.
BRIEF_WAIT = 0.25
MOSTLY_COMPUTES = 4
# Waits for a new thread or process to be given a core, which take long only on a busy machine.
STARTING = (("threading.py", "start"), ("subprocess.py", "_execute_child"))


def _is_excused(live, scheduler, state):
    # type: (list[Any], schedulers.Scheduler, str) -> bool
    """Whether the time since the user's last frame goes to something that is no fault of that line's."""
    only_stdlib = True
    for depth, frame in enumerate(live[::-1]):
        code = frame.f_code
        owner, name = frames.place(code.co_filename) or (None, "")
        if owner == "script":
            return False
        if code is costs.LOADING or code.co_filename.startswith("<frozen importlib"):
            return True  # loading CAs has a finding of its own, and an import happens once
        if (name, code.co_name) in STARTING or (owner is None and code.co_name == "emit"):
            return True
        if state == "waiting" and only_stdlib and name.startswith(scheduler.files):
            # The scheduler's own wait. A green library also wraps calls that it cannot make cooperative.
            return not isinstance(scheduler, schedulers.Hub) or (depth == 0 and "hub" in name)
        only_stdlib = only_stdlib and owner != "package"
    return False


def _after_a_rest(cost):
    # type: (float) -> float
    """When the heap may be searched again, given the CPU seconds of the last search."""
    return wall_clock() + max(0.02, 50 * min(0.02, cost))


class Watch(object):
    """Follows one scheduler from sample to sample."""

    def __init__(self, sampler, scheduler):
        # type: (Sampler, schedulers.Scheduler) -> None
        self.sampler, self.scheduler, self.thread = sampler, scheduler, scheduler.thread
        self.at, cpu, self.starved = self.thread.at_first
        self.turn_began = self.still_since = self.at
        self.is_exact = cpu is not None
        self.cpu = cpu_clock() if cpu is None else cpu
        self.turn = self.where = self.found = self.last_answer = None  # type: Any
        self.ask_again = 0.0
        self.unanswered = None  # type: Line | None
        self.turn_cpu = self.lead_in = 0.0  # a wait begins some time before the sample that first finds it
        self.number = 0
        self.mostly_sleeps = True
        self.unproven = []  # type: list[Any]  # samples of this turn that count once it has lasted
        self.stacks = {}  # type: dict[Any, list[Any]]
        self.balance = {}  # type: dict[Any, float]  # of each instruction: its CPU, less its weighted waits

    def clock(self):
        # type: () -> float
        cpu = self.thread.cpu()
        self.is_exact = cpu is not None
        return cpu_clock() if cpu is None else cpu

    def look(self, top, locked_out):
        # type: (Any, bool) -> None
        """Note where the thread is. It moves on whenever this one reads a file, so that comes later."""
        turn = self.scheduler.turn(top)
        is_wanted = turn is not None and (locked_out or turn == self.turn or self.mostly_sleeps)
        live = [frames.Still(frame) for frame in frames.callers(top)] if is_wanted else []
        self.found = (turn, turn and (id(top.f_code), top.f_lasti), live)
        if live and locked_out and wall_clock() > self.ask_again:  # such a turn is over by the next sample
            began = background.own_cpu()
            self.last_answer = self.answer(live, wall_clock() - self.at)
            self.ask_again = _after_a_rest(background.own_cpu() - began)

    def sample(self, now, locked_out):
        # type: (float, bool) -> float
        """Account for the time since the last sample. Returns the CPU that the thread used in it."""
        turn, where, live = self.found
        same_turn = turn is not None and turn == self.turn
        same_place = same_turn and where == self.where
        cpu = self.clock()
        wall, used = max(0.0, now - self.at), max(0.0, cpu - self.cpu)
        self.at, self.cpu, self.turn, self.where = now, cpu, turn, where
        self.mostly_sleeps = self.is_exact and used < wall / 2
        if not same_turn:
            self.sampler.turns += 1
            self.number, self.turn_began, self.turn_cpu, self.unproven = self.sampler.turns, now, 0.0, []
        if not same_place or (used and self.is_exact):
            self.still_since = now
        if where:
            self.balance[where] = self.balance.get(where, 0.0) + used
        if not live:
            self.lead_in = min(wall - used, background.INTERVAL)
            return used

        slept = self.slept(wall, used) if locked_out else 0.0
        if slept > wall / 2:
            if not self.is_noise(slept, slept):
                self.count("waiting", live, slept, 0.0, self.last_answer)
            return used
        # A wait that is shorter than the interval is seen only once, and stands for the whole interval.
        is_first_sight = self.mostly_sleeps and not same_place and now > self.sampler.contended_until
        state = self.sleep_state(cpu) if is_first_sight or (same_place and used < wall / 4) else None
        if state:
            seconds = min(wall - used, FIRST_SIGHT) if is_first_sight else wall + max(0.0, self.lead_in)
            if not self.is_noise(seconds, now - self.still_since):
                self.unproven.append((state, live, seconds, 0.0))
            if now > self.sampler.contended_until or now - self.still_since > STILL_BESIDE_THREADS:
                self.prove(("waiting", "disk"))
            self.lead_in = 0.0
            return used
        self.lead_in = 0.0 if same_place else min(wall - used, background.INTERVAL)
        self.unproven = [each for each in self.unproven if each[0] == "computing"][-MAX_CHAINS:]
        if same_turn and used > wall / 20:
            self.turn_cpu += used
            self.unproven.append(("computing", live, wall, used))
            if self.turn_cpu >= LONG_TURN:
                self.prove(("computing",))
        return used

    def is_noise(self, seconds, lasted):
        # type: (float, float) -> bool
        """Whether a wait is a brief one, at an instruction that has mostly been seen to compute."""
        self.balance[self.where] = self.balance.get(self.where, 0.0) - MOSTLY_COMPUTES * seconds
        return lasted < BRIEF_WAIT and self.balance[self.where] > 0

    def sleep_state(self, cpu):
        # type: (float) -> str | None
        """Reading the state gives up the GIL, so a thread that only wanted the GIL is awake by then."""
        state = self.thread.state()
        if self.is_exact and self.clock() != cpu:
            return None
        return {"S": "waiting", "D": "disk", None: "waiting"}.get(state)

    def slept(self, wall, used):
        # type: (float, float) -> float
        """How long the thread slept in a gap in the samples, in C code that kept the GIL."""
        before, self.starved = self.starved, self.thread.starved()
        if before is None or self.starved is None or self.at < self.sampler.contended_until:
            return 0.0
        awake = used + self.starved - before
        # A thread also sleeps while this one has the GIL. So it must have had the GIL while asleep.
        return wall - awake if self.sampler.kept_out - awake > LOCKED_OUT / 2 else 0.0

    def prove(self, states):
        # type: (tuple[str, ...]) -> None
        proven = [each for each in self.unproven if each[0] in states]
        self.unproven = [each for each in self.unproven if each[0] not in states]
        for each in proven:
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
            self.stacks[chain] = frames.visible(frames.exact(scheduler.stack(live)))
        stack = self.stacks[chain]
        code, number = (frames.own(stack) or stack)[-1][:2]
        key = (code.co_filename, number, state, scheduler.name)
        line = self.sampler.lines.get(key)
        if line is None:
            line = self.sampler.lines[key] = Line(scheduler.name_for(live), state)
        answer = answer or self.ask(line, live, max(seconds, self.at - self.turn_began), state)
        if answer:
            line.holds_others, line.in_unit = answer
        line.add(self.number, stack, seconds, cpu)

    def ask(self, line, live, seconds, state):
        # type: (Line, list[Any], float, str) -> tuple[bool, bool] | None
        """The answer for this turn, unless the line has had its share of searches."""
        # A line that held up nobody may do so in its next turn. A long wait leaves time to look.
        is_new = not line.holds_others and line.asked_in != self.number
        has_time = state == "waiting" and seconds > max(WORTH_REPORTING, 3 * line.search_cost)
        if wall_clock() < line.ask_again and not (is_new and has_time):
            return None
        # A search of the heap may outlast a short turn. What it found then serves for the next one.
        hurried = self.scheduler.is_hurried = self.unanswered is line
        began = background.own_cpu()
        answer = self.answer(live, seconds)
        self.scheduler.is_hurried, line.asked_in = False, self.number
        if not hurried:
            line.search_cost = background.own_cpu() - began
        self.unanswered = None if answer or hurried else line
        line.ask_again = 0.0 if self.unanswered else _after_a_rest(line.search_cost)
        return answer

    def answer(self, live, seconds):
        # type: (list[Any], float) -> tuple[bool, bool] | None
        """Whether another unit could run, and whether this is one. None if the turn ends meanwhile."""
        try:
            found = self.scheduler.holds_others(live, seconds), self.scheduler.is_inside_a_unit()
        except (AttributeError, RuntimeError, TypeError):
            return None  # the scheduler has moved on, and changed what was being read
        with background.alone():
            turn = self.scheduler.turn(sys._current_frames().get(self.thread.ident))
        return found if turn == self.found[0] else None


class Sampler(object):
    def __init__(self):
        # type: () -> None
        self.reset()

    def reset(self):
        # type: () -> None
        self.watches = {}  # type: dict[Any, Watch]
        self.lines = {}  # type: dict[Any, Line]
        self.turns = 0
        self.at = self.reported = wall_clock()
        self.others_cpu = self.wakeups = self.kept_out = self.contended_until = 0.0
        self.sampled = self.sampled_reported = 0.0
        self.is_early, self.is_late = service.IS_SERVICE, False

    def tick(self, now):
        # type: (float) -> None
        if self.is_late:
            return
        if self.is_early:  # what a service does before its load holds up no request
            kernel.system_calls[0] += 1
            if not service.is_starting():
                self.is_early, self.lines, self.sampled = False, {}, 0.0
        wall, self.at = now - self.at, now
        if not schedulers.running and not self.watches:
            self.wakeups = background.wakeups() - kernel.system_calls[0]
            return
        cpu, wakeups = background.script_cpu(), background.wakeups() - kernel.system_calls[0]
        # A thread that waits for the GIL is woken to try again. One that is starved or stopped is not.
        self.kept_out = (wakeups - self.wakeups - 2) * GIL_RETRY
        locked_out = wall > LOCKED_OUT and self.kept_out > LOCKED_OUT / 2
        used, self.others_cpu, self.wakeups = cpu - self.others_cpu, cpu, wakeups
        before = self.watches
        if before:
            self.sampled += wall
        watches = [before.get(each) or Watch(self, each) for each in schedulers.alive()]
        with background.alone():
            threads = self.look(watches, locked_out)
        busiest = 0.0
        for watch in self.watches.values():
            if threads > 1 and locked_out and used - (watch.clock() - watch.cpu) > 0.001:
                self.contended_until = now + 0.1
            busiest = max(busiest, watch.sample(now, locked_out))
        if threads > 1 and used - busiest > 0.001:
            self.contended_until = now + 0.1
        if now - self.reported > REPORT_EVERY:
            self.reported = now
            if not self.is_early:
                kernel.system_calls[0] += service.IS_SERVICE
                self.is_late = service.has_reached(service.STOPPING)
                self.report(self.is_late)
            for watch in self.watches.values():
                watch.starved = watch.thread.starved()

    def look(self, watches, locked_out):
        # type: (list[Watch], bool) -> int
        """Returns the number of threads. No frame outlives this call."""
        tops = sys._current_frames()
        tops.pop(frames.get_ident(), None)  # this frame, which would make a cycle with the others in it
        self.watches = dict((watch.scheduler, watch) for watch in watches if watch.thread.ident in tops)
        for watch in self.watches.values():
            watch.look(tops[watch.thread.ident], locked_out)
        return len(tops)

    def report(self, is_last=False):
        # type: (bool) -> None
        changed = False
        for key, line in list(self.lines.items()):
            is_ongoing = any(watch.number == line.turn for watch in self.watches.values())
            if line.seconds >= WORTH_REPORTING and (line.seconds, is_ongoing) != line.reported:
                changed, line.reported = True, (line.seconds, is_ongoing)
                emit(
                    "blocked",
                    key=hash(key),
                    scheduler=line.scheduler,
                    state=line.state,
                    seconds=line.seconds,
                    held=line.held,
                    cpu_seconds=line.cpu,
                    longest=line.longest,
                    count=line.count,
                    in_unit=line.in_unit,
                    is_ongoing=is_ongoing,
                    tests=line.tests,
                    site=costs.site_of(line.main_chain(), whole=True),
                )
        is_due = self.sampled_reported and (is_last or self.sampled > 1.02 * self.sampled_reported)
        if changed or is_due:
            self.sampled_reported = self.sampled
            emit("sampled", seconds=self.sampled)

    def finish(self):
        # type: () -> None
        background.stop()
        self.report(is_last=True)


def install():
    # type: () -> Any
    sampler = Sampler()
    schedulers.install()
    background.every_tick(sampler.tick, sampler.reset)
    return sampler.finish
