"""From the sampler's totals to the one line that held up other greenlets, if there is one."""

from collections import defaultdict

from tlslab.execution.observation import Event, Observation, frames
from tlslab.results.model import BlockedAt

WAITING_SECONDS = 0.1
# Every greenlet computes a little. It is only blocking when one line takes much of the run.
COMPUTING_SECONDS = 0.5
COMPUTING_SHARE = 0.3


def blocked_at(seen: Observation) -> BlockedAt | None:
    latest = {(event["pid"], event["key"]): event for event in seen.of("blocked") if event["stack"]}
    sampled = {event["pid"]: event["seconds"] for event in seen.of("sampled")}
    lines: dict[tuple[str, int, bool], list[Event]] = defaultdict(list)
    for event in latest.values():  # workers of one service block on the same line
        lines[event["stack"][-1]["file"], event["stack"][-1]["line"], event["waiting"]].append(event)

    found = []
    for (_, _, waiting), events in lines.items():
        seconds = sum(event["seconds"] for event in events)
        share = min(1, seconds / max(seconds, sum(sampled.get(event["pid"], 0) for event in events)))
        if (
            seconds >= WAITING_SECONDS
            if waiting
            else seconds >= COMPUTING_SECONDS and share >= COMPUTING_SHARE
        ):
            stack = frames(max(events, key=lambda event: event["seconds"])["stack"])
            found.append(
                BlockedAt(**dict(stack[-1]), seconds=seconds, share=share, waiting=waiting, stack=stack)
            )
    return max(found, key=lambda place: place.seconds, default=None)
