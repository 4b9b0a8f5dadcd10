"""Compares two graphs, to find the objects that have gained what is below them."""

from tlslab_probe.leaks.graph import Graph, Variable  # noqa: F401
from tlslab_probe.type_names import Any  # noqa: F401

NOTABLE_BYTES = 1000
MOST_HOLDERS = 200


def _length(thing):
    # type: (Any) -> int | None
    """Return the length of a list or a dict, and run no code of the script's."""
    kinds = [kind for kind in (list, dict) if issubclass(type(thing), kind)]  # type: list[Any]
    return kinds[0].__len__(thing) if kinds else None


class Sizes(object):
    """The bytes below each notable object of a graph. It refers to none of them."""

    def __init__(self, graph, sizes, requests):
        # type: (Graph, list[int], int) -> None
        self.requests = requests
        self.total = sum(size for size, parent in zip(sizes, graph.parents) if parent < 0)
        below = graph.children([at for at, size in enumerate(sizes) if size >= NOTABLE_BYTES])
        self.known = dict(
            (graph.key(at), (sizes[at], len(below[at]), _length(graph.things[at]))) for at in below
        )


class Gain(object):
    """An object that keeps more than it did, with its newest member."""

    def __init__(self, path, gained, member, members):
        # type: (list[Any], int, Any, int) -> None
        self.path, self.bytes, self.member, self.members = path, gained, member, members
        self.is_chain = False  # one value took the place of another, and holds or repeats it
        self.has_fixed_length = False  # it only fills places that it had


def gains(before, graph, sizes):
    # type: (Sizes, Graph, list[int]) -> list[Gain]
    """Return the objects whose own members account for a growth, and which had grown before."""
    notable = [(at, graph.key(at)) for at, size in enumerate(sizes) if size >= NOTABLE_BYTES]
    old = dict((at, before.known[key]) for at, key in notable if key in before.known)
    own = dict((at, sizes[at] - old[at][0]) for at in old)
    for at in old:
        if graph.parents[at] in own:
            own[graph.parents[at]] -= sizes[at] - old[at][0]
    grown = [at for at in own if NOTABLE_BYTES <= own[at] <= 1.5 * old[at][0]]
    below = graph.children(sorted(grown, key=own.__getitem__)[-MOST_HOLDERS:])
    found = []
    for at, members in below.items():
        new = [member for member in members if member not in old]
        largest = max(new or members or [at], key=sizes.__getitem__)
        gain = Gain(graph.path(at), own[at], graph.things[largest], len(members))
        if sizes[largest] >= 1.5 * own[at] and largest in new:
            gain.path, gain.is_chain = graph.path(largest), True
        elif type(graph.things[at]) is Variable or (members and len(members) <= old[at][1]):
            continue  # more calls are under way, or its members were replaced
        elif old[at][2] is not None:
            gain.has_fixed_length = _length(graph.things[at]) == old[at][2]
        found.append(gain)
    return found
