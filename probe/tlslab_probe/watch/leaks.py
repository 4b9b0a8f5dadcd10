"""Takes a census of the process every so many requests, and looks closer at what keeps rising.

A census is taken by a caller that is about to send a request, so each finds the script at a like point.
Only finished requests count, and two censuses are further apart than the number of requests in flight.
"""

import os
import sys
import time

from tlslab_probe import clients, cpu, frames, service
from tlslab_probe.events import cpu_clock, emit, get_ident, loaded, running_loop, text
from tlslab_probe.type_names import Any  # noqa: F401

WARM_UP = 100  # requests
WINDOW = 20
WINDOWS = 4
LATER_WINDOW = 0.3  # of the requests so far
AGAIN = 4  # a close look is repeated once the requests have risen by this factor
LEAST_COUNT, LEAST_BYTES = 0.04, 200  # for each request
FREE_SECONDS, MOST_SHARE = 1.0, 0.02  # of the CPU, after which later censuses are put off
MOST_WAITS = 10
LONGEST_HOLD = 3.0

_sleep = time.sleep  # taken now, before gevent or eventlet replaces it


class _untraced(object):
    """Turns the probe's own tracers off for a block. They would slow it, and count it as the script's."""

    def __enter__(self):
        # type: () -> None
        hooks = [(sys.settrace, sys.gettrace()), (sys.setprofile, sys.getprofile())]  # type: Any
        self.hooks = [one for one in hooks if str(getattr(one[1], "__module__", "")).startswith("tlslab_")]
        for put, _ in self.hooks:
            put(None)

    def __exit__(self, *_):
        # type: (*Any) -> None
        for put, hook in self.hooks:
            put(hook)


def _free_the_search():
    # type: () -> None
    """Wait until what a search of the heap used is freed. The sampler may have its frames for a moment."""
    from tlslab_probe.leaks import census, graph

    for _ in range(MOST_WAITS):
        census.collect()
        if not graph.alive:
            return
        _sleep(0.01)


def _is_a_greenlet():
    # type: () -> bool
    current = loaded("greenlet", "getcurrent")
    return bool(current and current().parent is not None)


class Watcher(object):
    def __init__(self):
        # type: () -> None
        self.pid, self.is_early = os.getpid(), service.IS_SERVICE
        self.begun = {}  # type: dict[Any, int]
        self.ended = {}  # type: dict[Any, int]
        self.due, self.turn = WARM_UP, [True]  # whoever empties the list takes the census
        self.counter = None  # type: int | None  # the thread that is taking one
        self.censuses = []  # type: list[Any]
        self.sending = []  # type: list[Any]
        self.sizes = None  # type: Any
        self.sized_at = self.most_in_flight = 0
        self.looked_at = {}  # type: dict[str, int]
        self.survivors = {}  # type: dict[str, Any]
        self.own_bytes, self.unmeasured, self.own_cpu = 0, 0, 0.0

    def request_ended(self, layer):
        # type: (Any) -> None
        if layer in self.begun:
            self.ended[layer] = self.ended.get(layer, 0) + 1

    def request_begins(self, layer):
        # type: (Any) -> None
        if self.pid != os.getpid():
            self.__init__()  # type: ignore[misc]
        if self.is_early and service.is_starting():
            return
        self.is_early = False
        self._wait_for_a_census()
        self.begun[layer] = self.begun.get(layer, 0) + 1
        self.most_in_flight = max(self.most_in_flight, self.begun[layer] - self.ended.get(layer, 0))
        if self.ended.get(layer, 0) >= self.due and self.turn and self.turn.pop():
            self.counter = get_ident()
            try:
                with _untraced():
                    self.take_census()
            finally:
                self.counter = None

    def _wait_for_a_census(self):
        # type: () -> None
        """Hold a plain thread while another counts. Or a fast pool would use up the requests meanwhile."""
        if self.counter in (None, get_ident()) or running_loop() or _is_a_greenlet():
            return
        for _ in range(int(LONGEST_HOLD / 0.005)):  # the census may need a lock that this thread has
            if self.counter is None:
                return
            _sleep(0.005)

    def _requests(self):
        # type: () -> int
        """Return how many have ended. Other threads go on sending during a census."""
        return max(list(self.ended.values()))

    def take_census(self):
        # type: () -> None
        in_flight = max(count - self.ended.get(layer, 0) for layer, count in list(self.begun.items()))
        began, requests = cpu.own_cpu(), self._requests()
        window = max(in_flight, WINDOW if len(self.censuses) < WINDOWS else int(LATER_WINDOW * requests))
        try:
            if len(self.censuses) <= WINDOWS or self.own_cpu < FREE_SECONDS + MOST_SHARE * cpu_clock():
                self._count()
            self.due = max(requests + window, self._requests() + window // 2)
            self.turn.append(True)
        except Exception as error:  # the script must not notice, and no further census is taken
            emit("probe-warning", text="the search for leaks stopped: %s" % text(repr(error)))
        self.own_cpu += cpu.own_cpu() - began
        emit("traced", cpu_seconds=cpu.own_cpu() - began)

    def _count(self):
        # type: () -> None
        from tlslab_probe.leaks import census, origins

        census.collect()
        now = census.Census(self._requests(), self.own_bytes, self.unmeasured)
        emit(
            "census",
            requests=now.requests,
            measured=now.measured,
            in_flight=self.most_in_flight,
            counts=now.counts,
        )
        self.censuses = self.censuses[-WINDOWS:] + [now]
        self.sending = self.sending[-WINDOWS:] + [frames.exact(frames.callers(sys._getframe()))]
        for resource in census.COUNTED:
            if self._rose(resource, 1):
                origins.watch(resource)
        if self._look_closer(now):
            _free_the_search()
        self.own_bytes = census.memory() - now.counts["memory"]
        self.unmeasured += self._requests() - now.requests

    def _rose(self, resource, windows):
        # type: (str, int) -> bool
        """Check for a rise in each of the last windows. Memory varies with the requests in flight.

        So only its sum counts, and a service's gets one close look in any case.
        """
        last = self.censuses[-windows - 1 :]
        if len(last) <= windows:
            return False
        if resource == "memory":
            rates = [last[-1].rate_since(early, resource) for early in (last[0], self.censuses[0])]
            return bool(max(rates) >= LEAST_BYTES) or (
                service.IS_SERVICE and not self.looked_at.get(resource)
            )
        return all(last[at + 1].rate_since(last[at], resource) >= LEAST_COUNT for at in range(windows))

    def _is_news(self, resource, windows):
        # type: (str, int) -> bool
        is_due = self.censuses[-1].requests >= AGAIN * self.looked_at.get(resource, 0)
        return is_due and self._rose(resource, windows)

    def _look_closer(self, now):
        # type: (Any) -> bool
        """Search the heap if something has risen for long enough. Return whether it did."""
        from tlslab_probe.leaks import census

        rising = [resource for resource in census.COUNTED if self._is_news(resource, WINDOWS)]
        sizes = self.sizes
        if sizes and self.sized_at <= self.censuses[-3].requests:
            self.sizes = None
            rising += ["memory"] if self.most_in_flight > 1 or self._rose("memory", 2) else []
        elif not sizes and self._is_news("memory", 2) and "_pytest" not in sys.modules:  # it keeps reports
            self._note_sizes(now)
        if rising:
            self._report(rising, now, sizes)
        return bool(rising) or self.sizes is not sizes

    def _note_sizes(self, now):
        # type: (Any) -> None
        from tlslab_probe.leaks import census, growth, suspects

        everyone, requests = census.everyone(), self._requests()
        graph = suspects.graph_of(everyone)
        self.sizes = growth.Sizes(graph, graph.sizes(), requests)
        self.sized_at = now.requests

    def _report(self, rising, now, sizes):
        # type: (list[str], Any, Any) -> None
        from tlslab_probe.leaks import origins, suspects, syntax

        requests = self._requests()
        look = suspects.Suspects(self.censuses[0], now, origins.commonest(self.sending))
        for resource in rising:
            self.looked_at[resource] = now.requests
            if resource == "memory":
                look.memory(sizes, requests - sizes.requests)
            elif resource == "descriptor":
                look.descriptors()
            elif resource == "slot":
                look.slots()
            else:
                self.survivors[resource] = look.units(resource)
        syntax.forget()

    def finish(self):
        # type: () -> None
        for followed in filter(None, self.survivors.values() if self.pid == os.getpid() else ()):
            followed.report()


def install():
    # type: () -> Any
    watcher = Watcher()
    clients.on_begin.append(watcher.request_begins)
    clients.on_end.append(watcher.request_ended)
    return watcher.finish
