"""What `latency`, `slow-dns` and `dead-ipv6` cost a run, in words."""

from tlslab.analysis import sites
from tlslab.analysis.findings.dead_address import LITTLE_SECONDS
from tlslab.analysis.slow_network import Fallbacks, LookUps, RoundTrips
from tlslab.base.text import plural
from tlslab.results.model import CellResult


def sentences(cell: CellResult) -> list[str]:
    """Say what the server measured, or nothing under another injection. The first sentence is short."""
    ledger = cell.server
    struck = ledger.injected.struck if ledger.injected else 0
    if round_trips := RoundTrips.of(ledger):
        return _of_round_trips(round_trips)
    if look_ups := LookUps.of(ledger):
        return _of_look_ups(look_ups, struck, ledger.requests)
    if fallbacks := Fallbacks.of(ledger):
        return _of_fallbacks(fallbacks, struck)
    return []


def waits_at_a_dead_address(cell: CellResult) -> bool:
    """Check that every connection lost more there than Happy Eyeballs would."""
    lost = Fallbacks.of(cell.server)
    return bool(lost and lost.count and lost.least >= LITTLE_SECONDS)


def _of_round_trips(counted: RoundTrips) -> list[str]:
    new, pooled = counted.new, counted.pooled
    if not counted.total:
        return ["No request arrived, so no round trip was counted."]
    if new.requests:
        first = f"A request took {plural(new.each, 'round trip')} on a new connection"
        first += f", and {pooled.each} on a pooled one." if pooled.requests else ", and none was pooled."
    else:
        first = f"A request took {plural(pooled.each, 'round trip')}, and all were on pooled connections."
    requests, setting_up = new.requests + pooled.requests, new.requests * counted.to_connect
    total = f"{plural(requests, 'request')} waited for {plural(counted.total, 'round trip')} in all, or "
    total += sites.duration(counted.total * counted.seconds)
    total += f": {setting_up} were to open {plural(new.requests, 'connection')}." if setting_up else "."
    return [first, total]


def _of_look_ups(served: LookUps, count: int, requests: int) -> list[str]:
    if not count:
        return ["No name was looked up, so a slow resolver went untested."]
    together = "one at a time" if served.at_once == 1 else f"at most {served.at_once} at a time"
    first = f"{plural(count, 'look-up')} for {plural(requests, 'request')}"
    if count == 1:
        return [f"{first}."]
    if count > len(served.arrivals):
        return [f"{first}, {together}."]
    gaps = (later - earlier for earlier, later in zip(served.arrivals, served.arrivals[1:], strict=False))
    busy = served.seconds + sum(min(gap, served.seconds) for gap in gaps)
    return [f"{first}, {together}.", f"The resolver owed an answer for {sites.duration(busy)} in all."]


def _of_fallbacks(lost: Fallbacks, tries: int) -> list[str]:
    if not tries:
        return ["No connection tried IPv6, so the dead address cost nothing."]
    if not lost.count:
        return [f"{plural(tries, 'connection')} tried the dead address, and none went on to IPv4."]
    which = "The connection" if lost.count == 1 else f"Each of {lost.count} connections"
    said = [f"{which} lost {sites.duration(lost.median)} before it went on to IPv4."]
    left = tries - lost.count
    return [*said, f"{plural(left, 'other')} tried only the dead address."] if left > 0 else said
