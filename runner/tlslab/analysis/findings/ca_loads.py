"""CA certificates that are loaded again and again."""

from collections import Counter

from tlslab.analysis import sites
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.typed_finding import CostFinding, Evidence
from tlslab.execution.events import CaLoad
from tlslab.execution.observation import Observation

# Ten requests that each load the CAs are what every plain script does, and are not worth a finding.
MANY = 20
DEAR_SECONDS = 0.5
NOTABLE_SECONDS = 0.1
NOTABLE_SHARE = 0.1
NOTABLE_AFTER_START_UP = 0.05
NOTABLE_MEGABYTES = 10
NEEDED = 2
"""By each process: the default store, and a bundle."""


class Load(CaLoad, sites.Spending):
    resident: tuple[int, int] | None = None
    """The bytes that the process had in memory, before and after. Only a watched run has them."""


class CaLoads(CostFinding):
    KIND = "ca-loads"
    RANK = 60
    WATCHERS = ("sampler",)
    QUOTES_ONLY_CODE = True
    NOUN = "CA loads"
    COST_NAME = KIND
    COUNT_NEEDS_WATCHERS = False

    @classmethod
    def count_in(cls, run: Judgement) -> int:
        return run.ca_loads or 0

    @classmethod
    def find(cls, evidence: Evidence) -> list["CaLoads"]:
        seen = evidence.seen
        loads = seen.counted(Load)
        spent = sum(load.cpu_seconds for load in loads)
        is_repeated = any(count > NEEDED for count in Counter(load.pid for load in loads).values())
        if not is_repeated or (len(loads) < MANY and spent < DEAR_SECONDS):
            return []
        share = sites.cpu_share(seen, spent)
        if share < NOTABLE_SHARE and spent < NOTABLE_SECONDS:
            return []
        dear = [load.site for load in loads if load.cpu_seconds * len(loads) >= spent / 2]
        stack = sites.commonest_stack(seen, dear)
        later_share = _share_after_start_up(seen, loads)
        is_slight = share < NOTABLE_SHARE and later_share < NOTABLE_AFTER_START_UP
        later = f" ({later_share:.0%} after start-up)" if share < NOTABLE_SHARE < later_share else ""
        text = (
            f"The CA certificates were loaded {len(loads)} times, for {sites.duration(spent)}, "
            f"{share:.0%} of the CPU{later}, from {sites.quoted(stack)}."
        )
        if (megabytes := _bytes_gained(loads) / 1e6) >= NOTABLE_MEGABYTES:
            text += f" The memory in use grew by {megabytes:.0f} MB during those loads."
        return [cls(text=text, stack=stack, count=len(loads), seconds=spent, share=share, remark=is_slight)]


def _share_after_start_up(seen: Observation, loads: list[Load]) -> float:
    """Return the share of the needless loads in the CPU that was used from the first of them on."""
    so_far: Counter[int] = Counter()
    needless = []
    for load in loads:
        so_far[load.pid] += 1
        if so_far[load.pid] > NEEDED:
            needless.append(load)
    return sites.cpu_share(seen, sum(load.cpu_seconds for load in needless), since=needless)


def _bytes_gained(loads: list[Load]) -> int:
    """Add up the growth during the loads. Where threads overlap, or memory is used again, it counts once."""
    reached: dict[int, int] = {}
    gained = 0
    for pid, (before, after) in sorted((load.pid, load.resident) for load in loads if load.resident):
        start = max(before, reached.get(pid, 0))
        gained += max(0, after - start)
        reached[pid] = max(start, after)
    return gained
