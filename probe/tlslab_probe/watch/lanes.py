"""Follows what each greenlet, task and thread does, for the picture. The sampler starts it.

A unit that is parked, and a plain thread, get their state from their stacks. A wait inside a unit's
turn is taken from the sampler, which also knows whether it held others up.
"""

import time
import weakref

from tlslab_probe import frames, pausing
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import lane_states
from tlslab_probe.watch.holding import Holding
from tlslab_probe.watch.lane_marks import Lane  # noqa: F401
from tlslab_probe.watch.lane_report import Report
from tlslab_probe.watch.lane_states import BLOCKING, NETWORK, OTHERS, RUNNING, TURN, UNKNOWN
from tlslab_probe.watch.thread_clocks import cpu_of

INTERVAL = 0.007
MAX_LOAD = 0.03  # of one core
MAX_CREDIT = 0.03  # seconds of CPU that can be saved up for a busy stretch
BLIND = 0.1  # after so long a gap in the ticks, nothing says when a thread moved
MAX_LANES = 40  # twice as many for units that block
FIRST_REPORT = 4.0  # in case the process is killed. Each further one comes four times as late

_time = time.time


class Lanes(object):
    def __init__(self, sampler):
        # type: (Any) -> None
        self.sampler, self.system = sampler, sampler.system
        self.reset()

    def reset(self):
        # type: () -> None
        self.began = self.looked = self.ticked = self.system.wall_clock()
        self.report = Report(self.began, _time())
        self.threads = {}  # type: dict[int, Lane]
        self.units = {}  # type: dict[int, Any]  # by id: a weak reference, the scheduler, and a lane or None
        self.holdings = {}  # type: dict[Any, Holding]
        self.credit = MAX_CREDIT
        self.script_cpu = 0.0
        self.report_after = FIRST_REPORT
        self.is_over = False

    def tick(self, now):
        # type: (float) -> None
        gap, self.ticked = now - self.ticked, now
        self.credit = min(MAX_CREDIT, self.credit + gap * MAX_LOAD)
        if self.sampler.is_early:
            self.sampler.held.clear()
            self.began = now
        elif self.sampler.is_late:
            self.finish()
        elif now - self.looked >= INTERVAL and self.credit > 0:
            before = self.system.own_cpu()
            try:
                self.look(now, gap > BLIND)
            except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
                for lane in self.report.lanes:  # a unit moved on, and changed what was being read
                    lane.where = None
            self.looked, self.credit = now, self.credit - (self.system.own_cpu() - before)
            if now - self.began > self.report_after:
                self.report_after *= 4
                self.report.send(now)

    def finish(self):
        # type: () -> None
        if not (self.is_over or self.sampler.is_early):
            self.is_over = True
            self.report.send(self.system.wall_clock())

    def look(self, now, was_blind):
        # type: (float, bool) -> None
        before, self.script_cpu = self.script_cpu, self.system.script_cpu()
        is_quiet = self.script_cpu - before < (now - self.looked) / 20
        trackers = dict((each.thread.ident, each) for each in self.sampler.trackers.values())
        self.holdings = dict((s, self.holdings.get(s) or Holding()) for s in self.sampler.trackers)
        waiting = self.take_held()
        plain = [lane for ident, lane in self.threads.items() if ident not in trackers and lane.ended is None]
        with pausing.alone():  # nothing here reads a file, so the units stay where they are
            sights = self.sights_of_threads(trackers, now) + self.sights_of_units(now)
        for lane in plain:
            if was_blind and lane.state != RUNNING and now in (lane.still_since, lane.ended):
                lane.mark(self.looked + INTERVAL, UNKNOWN, None)
        for lane, sight, stack, scheduler, ident in sights:
            if lane in waiting:
                lane.where = None
                continue
            self.note_resumed(lane, scheduler)
            if sight == "thread":
                self.note_thread(lane, ident, stack, now, is_quiet)
            else:
                self.note(lane, now, sight, stack, scheduler)
                if lane.state == NETWORK:
                    self.report.parked_in[lane.marks[-1][2]] = scheduler.name
        for tracker in trackers.values():
            self.holdings[tracker.scheduler].look(tracker.turn and tracker.number)

    def take_held(self):
        # type: () -> set[Lane]
        """Mark the waits that the sampler has timed. Return the lanes that are still in one."""
        waiting, last_stack = set(), None
        while self.sampler.held:
            tracker, unit, turn, line, stack, start, end = self.sampler.held.popleft()
            scheduler = tracker.scheduler
            if unit is None:
                lane = self.threads.get(tracker.thread.ident)
            else:
                lane = self.lane_of(unit(), scheduler, 2 * MAX_LANES)
            if scheduler in self.holdings:
                self.holdings[scheduler].add(lane, turn, start, end)
            if lane is None or line.state == "computing":
                continue
            self.note_resumed(lane, scheduler)
            if line.holds_others and lane.held_in == turn:
                lane.relabel(BLOCKING)  # the sampler times a wait before it asks who else could run
            if lane.held_in != turn or stack != last_stack:
                self.note(lane, start, BLOCKING if line.holds_others else None, stack, scheduler)
            last_stack = stack
            lane.where, lane.held_in = None, turn
            if tracker.number == turn and tracker.still_since <= end:
                waiting.add(lane)
        return waiting

    def lane_of(self, unit, scheduler, most=MAX_LANES):
        # type: (Any, Any, int) -> Lane | None
        """Return a unit's lane, or None if there was no room for one."""
        if unit is None:
            return None
        known = self.units.get(id(unit))
        if known is None or known[0]() is not unit:
            if known and known[2]:
                self.report.end(known[2], self.looked)
            known = self.units[id(unit)] = [weakref.ref(unit), scheduler, None]
            self.report.unfollowed += 1
        elif most == MAX_LANES:
            return known[2]  # type: ignore[no-any-return]
        if known[2] is None and len(self.report.lanes) < most:
            known[2] = self.report.add(scheduler.unit_kind)
            self.report.unfollowed -= 1
        return known[2]  # type: ignore[no-any-return]

    def sights_of_threads(self, trackers, now):
        # type: (dict[int, Any], float) -> list[Any]
        """Return what is new in each thread's lane. Under a hub, that lane is the main greenlet's."""
        tops, sights = self.system.top_frames(), []
        for ident in set(self.threads) - set(tops):
            self.report.end(self.threads.pop(ident), now)
        for ident, top in tops.items():
            if ident not in self.threads:
                self.threads[ident] = self.report.add_thread(ident == frames.main_thread[0], MAX_LANES)
            lane, scheduler = self.threads[ident], getattr(trackers.get(ident), "scheduler", None)
            if lane.ended is None:
                sight, frame = scheduler.own_sight(top) if scheduler else ("thread", top)
                stack = frames.exact(frames.callers(frame))
                if (
                    _has_moved(lane, (sight, frames.identity(stack), frame.f_lasti), now)
                    or not lane.is_settled
                ):
                    sights.append((lane, sight, stack, scheduler, ident))
            if scheduler and scheduler.running_unit() is not None:
                running = self.lane_of(scheduler.running_unit(), scheduler)
                if running and _has_moved(running, (id(top), top.f_lasti), now):
                    sights.append((running, RUNNING, frames.exact(scheduler.above(top)), scheduler, ident))
        return sights

    def sights_of_units(self, now):
        # type: (float) -> list[Any]
        """Return what is new in the lanes of the greenlets and tasks that are not running."""
        ready, sights = set(), []  # type: set[int], list[Any]
        for scheduler in self.holdings:
            waiting = scheduler.ready_units()
            ready.update(map(id, waiting))
            for unit in scheduler.new_units() + waiting:
                self.lane_of(unit, scheduler)
        for key, (reference, scheduler, lane) in list(self.units.items()):
            unit = reference()
            if unit is None or scheduler not in self.holdings or (lane and scheduler.has_ended(unit)):
                del self.units[key]
                if lane:
                    self.note_resumed(lane, scheduler)
                    self.report.end(lane, (self.looked + now) / 2)
            elif lane and unit is not scheduler.running_unit():
                sight, where = scheduler.sight(unit)
                sight = TURN if key in ready else sight
                is_seen = where is not None or sight  # a greenlet in compiled code is not
                if is_seen and (_has_moved(lane, (sight, where), now) or scheduler.has_run(unit)):
                    sights.append((lane, sight, frames.exact(scheduler.frames_of(unit)), scheduler, None))
        return sights

    def note_resumed(self, lane, scheduler):
        # type: (Lane, Any) -> None
        """Turn a wait for the network into one for the thread, for as long as others held that before it."""
        if scheduler in self.holdings and lane.state == NETWORK and lane.held_in is None:
            parked, _, place = lane.marks[-1]
            since = self.holdings[scheduler].held_from(parked)
            if since is not None:
                lane.mark(since, TURN, place)

    def note_thread(self, lane, ident, stack, now, is_quiet):
        # type: (Lane, int, list[Any], float, bool) -> None
        """Mark a plain thread. It waits if it stands still, at a known wait or without using CPU."""
        stack = frames.visible(stack)
        has_moved = lane.still_since == now
        if not has_moved or (stack and frames.file_name(stack[-1][0]) in lane_states.WAITING_FILES):
            state = lane_states.reason(stack)
            before, lane.cpu = lane.cpu, cpu_of(ident) if state == UNKNOWN else None
            is_asleep = not has_moved and (is_quiet if lane.cpu is None else lane.cpu == before)
            if state != UNKNOWN or is_asleep:
                self.note(lane, lane.still_since, state, stack, None)
                lane.is_settled = state != UNKNOWN
                return
        self.note(lane, now, RUNNING, stack, None)
        lane.is_settled = False

    def note(self, lane, at, state, stack, scheduler):
        # type: (Lane, float, str | None, list[Any], Any) -> None
        """Mark a state. With none, the stack says what the unit waits for."""
        stack = frames.visible(stack)
        state = state or lane_states.reason(stack)
        own = (frames.own(stack) or [None])[-1]
        lane.own_line = own or lane.own_line
        lane.does_work = lane.does_work or lane_states.does_work(stack)
        lane.has_blocked = lane.has_blocked or state == BLOCKING
        if stack and not lane.own_line and lane.kind != "main":  # as in pool.map(session.get, urls)
            origin = frames.own(scheduler.origin()) if scheduler else []
            own = origin[-1] if origin else self.report.parent_line()
        is_wait = stack and state not in (RUNNING, OTHERS)
        call = stack[lane_states.call_depth(stack)] if is_wait else None
        lane.mark(at, state, self.report.place(own, call, stack))
        lane.is_settled, lane.held_in = True, None


def _has_moved(lane, where, now):
    # type: (Lane, Any, float) -> bool
    if where == lane.where:
        return False
    lane.where, lane.still_since, lane.cpu = where, now, None
    return True
