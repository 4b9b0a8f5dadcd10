"""Reports who made and who keeps the things of which the process has gained many."""

import gc
import io
import re
import types

from tlslab_probe import frames, lookups
from tlslab_probe.events import emit, loaded, qualified, text
from tlslab_probe.leaks import census, growth, holders, origins, survivors
from tlslab_probe.leaks.graph import Graph
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import responses, units

MOST_HOLDERS = 8
LEAST_BYTES = 200  # for each request
MOST_OF_THEM = 0.6

_NO_RESULTS = re.compile(r"^(traceback|_SSLContext)$")


def graph_of(everyone):
    # type: (list[units.Unit]) -> Graph
    return Graph([frame for unit in everyone for frame in unit.live])


def _descriptor_classes():
    # type: () -> list[Any]
    kinds = [
        loaded("_socket", "socket"),
        io.FileIO,
        getattr(types, "FileType", None),
        loaded("select", "epoll"),
    ]
    return [kind for kind in kinds if isinstance(kind, type)]


def _sort_of(target):
    # type: (str) -> str
    """Return "socket", "pipe", "file" or the like."""
    return "file" if target.startswith("/") else re.sub(r"anon_inode:|[^a-z]", "", target)


def _is_more_than_a_result(member):
    # type: (Any) -> bool
    """Check for a traceback or an SSL context in a member, or close below it."""
    level, seen = [member], set()  # type: list[Any], set[int]
    for _ in range(4):
        level = [
            one for one in level if id(one) not in seen and not (callable(one) or lookups.is_module(one))
        ]
        if any(_NO_RESULTS.match(base.__name__) for one in level for base in type(one).__mro__):
            return True
        seen.update(map(id, level))
        level = gc.get_referents(*level[:1000])
    return False


class Suspects(object):
    """One look at the whole heap, after a count has risen from the census `first` to the census `last`."""

    def __init__(self, first, last, sending):
        # type: (census.Census, census.Census, list[Any]) -> None
        self.first, self.last, self.sending = first, last, sending
        self.everyone = census.everyone()
        self.graph = graph_of(self.everyone)

    def _report(self, resource, made, **more):
        # type: (str, list[Any], **Any) -> None
        more.update(stack=frames.describe(made if frames.own(made) else self.sending or made))
        more.update(is_made_there=bool(frames.own(made)))
        emit("suspect", resource=resource, requests=self.last.requests, **more)

    def _holder(self, is_wanted, count):
        # type: (Any, int) -> dict[str, Any]
        at = self.graph.holder_of(is_wanted, MOST_OF_THEM * count)
        if at is None:
            return {}
        member = self.graph.things[(self.graph.children([at])[at] or [at])[-1]]
        return {
            "holders": [
                dict(holders.describe(self.graph.path(at)), member=qualified(lookups.type_of(member)))
            ]
        }

    def descriptors(self):
        # type: () -> None
        new = dict(set(self.last.descriptors.items()) - set(self.first.descriptors.items()))
        kinds = _descriptor_classes()
        any_kind = tuple(kinds)

        def is_new(thing):
            # type: (Any) -> bool
            if not issubclass(type(thing), any_kind):
                return False
            try:
                return next(kind for kind in kinds if lookups.is_a(thing, kind)).fileno(thing) in new
            except Exception:
                return False  # it is closed

        sorts = list(map(_sort_of, new.values()))
        sort = text(max(sorted(set(sorts)), key=sorts.count))
        gained = self.last.counts["descriptor"] - self.first.counts["descriptor"]
        made = origins.commonest(list(map(origins.of_descriptor, new)))
        self._report("descriptor", made, sort=sort, **self._holder(is_new, gained))

    def slots(self):
        # type: () -> None
        self._report("slot", origins.commonest(responses.unclosed()))

    def units(self, kind):
        # type: (str) -> survivors.Survivors | None
        new = [
            one for one in self.everyone if one.kind == kind and census.key_of(one) not in self.first.units
        ]
        alike = max(units.by_place(new) or [[]], key=len)
        if not alike:
            return None
        wanted = set(id(origins.object_of(one)) for one in alike) - set([id(None)])
        more = self._holder(lambda thing: id(thing) in wanted, len(alike))
        more["wait"] = dict(survivors.wait_of(alike[0]), stack=frames.describe(frames.exact(alike[0].live)))
        self._report(kind, origins.commonest(list(map(origins.of_unit, alike))), **more)
        return survivors.Survivors(alike)

    def memory(self, before, since):
        # type: (growth.Sizes, int) -> None
        sizes, requests = self.graph.sizes(), float(max(1, since))
        alike = {}  # type: dict[str, list[growth.Gain]]
        for gain in growth.gains(before, self.graph, sizes):
            alike.setdefault(holders.name_of(gain.path), []).append(gain)
        rates = [(sum(one.bytes for one in gains) / requests, name) for name, gains in alike.items()]
        found = []
        for rate, name in [one for one in sorted(rates)[::-1] if one[0] >= LEAST_BYTES][:MOST_HOLDERS]:
            gain = max(alike[name], key=lambda one: one.bytes)
            found.append(holders.describe(gain.path))
            found[-1].update(
                rate=rate,
                member=qualified(lookups.type_of(gain.member)),
                members=sum(one.members for one in alike[name]),
                is_chain=gain.is_chain,
                is_bounded=found[-1]["is_bounded"] or gain.has_fixed_length,
                has_only_results=not _is_more_than_a_result(gain.member),
            )
        total = sum(size for size, parent in zip(sizes, self.graph.parents) if parent < 0)
        self._report("memory", [], holders=found, rate=(total - before.total) / requests)
