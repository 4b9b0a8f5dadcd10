"""Follows who holds the slots of each pool of connections. It is on only under `--inject outage`.

`pools` keeps the records and reports them. Each module that is named for a library fills them, and `tries`
counts the requests that failed, in any client.
"""

from tlslab_probe.recovery import aiohttp_pools, httpcore_pools, pools, tries, urllib3_pools
from tlslab_probe.type_names import Any  # noqa: F401


def _finish():
    # type: () -> None
    tries.report()
    pools.report()


def install():
    # type: () -> Any
    for part in (urllib3_pools, httpcore_pools, aiohttp_pools, tries):
        part.install()
    return _finish
