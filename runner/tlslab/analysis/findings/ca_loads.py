"""CA certificates that are loaded again and again."""

from tlslab.analysis import sites
from tlslab.analysis.evidence import Evidence
from tlslab.execution.events import CaLoad
from tlslab.results.model import Finding

KIND = "ca-loads"
RANK = 60
WATCHERS = ("sampler",)
FAULT = "cost"

# Ten requests that each load the CAs are what every plain script does, and are not worth a finding.
MANY = 20
DEAR_SECONDS = 0.5
NOTABLE_SHARE = 0.1


def find(evidence: Evidence) -> list[Finding]:
    seen = evidence.seen
    loads = seen.counted(CaLoad)
    spent = sum(load.cpu_seconds for load in loads)
    share = sites.cpu_share(seen, spent)
    if share < NOTABLE_SHARE or not (len(loads) >= MANY or (len(loads) > 2 and spent >= DEAR_SECONDS)):
        return []
    stack = sites.commonest_stack(seen, (load.site for load in loads))
    text = sites.sentence(f"The CA certificates were loaded {len(loads)} times", share, stack)
    return [Finding(kind=KIND, text=text, stack=stack, count=len(loads), seconds=spent, share=share)]
