"""Reports which of a library's functions ran. The runner writes the calls into a sandbox's copy of them."""

from tlslab_probe.marks import note

_seen = set()  # type: set[int]


def mark(number):
    # type: (int) -> None
    """Note the place's turn among those reached, the first time only."""
    if number not in _seen:
        _seen.add(number)
        note("entered %d" % number, len(_seen))
