"""CA certificates that are loaded again and again."""

from collections import Counter

from tlslab.analysis import sites
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.typed_finding import CostFinding, Evidence
from tlslab.execution.events import CaLoad

# Ten requests that each load the CAs are what every plain script does, and are not worth a finding.
MANY = 20
DEAR_SECONDS = 0.5
NOTABLE_SHARE = 0.1
NEEDED = 2
"""By each process: the default store, and a bundle."""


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
        loads = seen.counted(CaLoad)
        spent = sum(load.cpu_seconds for load in loads)
        share = sites.cpu_share(seen, spent)
        is_repeated = any(count > NEEDED for count in Counter(load.pid for load in loads).values())
        if not is_repeated or share < NOTABLE_SHARE or (len(loads) < MANY and spent < DEAR_SECONDS):
            return []
        dear = [load.site for load in loads if load.cpu_seconds * len(loads) >= spent / 2]
        stack = sites.commonest_stack(seen, dear)
        text = (
            f"The CA certificates were loaded {len(loads)} times, for {sites.duration(spent)}, "
            f"{share:.0%} of the CPU, from {sites.quoted(stack)}."
        )
        return [CaLoads(text=text, stack=stack, count=len(loads), seconds=spent, share=share)]
