"""`checks.py unpatched|patched|more-threads`: COUNT greenlets, each with a new connection."""

import sys

from gevent import monkey

if sys.argv[1] == "unpatched":
    monkey.patch_all(dns=False)
else:
    monkey.patch_all()

import os
import ssl

import gevent
import urllib3

from tlslab_probe import work

url = f"{os.environ['TLSLAB_URL']}/delay/{os.environ['TLSLAB_DELAY']}"
count = int(os.environ["TLSLAB_COUNT"])
pool = urllib3.PoolManager(maxsize=count, ssl_context=ssl.create_default_context())


def check() -> int:
    return int(pool.request("GET", url, timeout=60).status)


if sys.argv[1] == "more-threads":
    gevent.get_hub().threadpool.maxsize = count

with work():
    print([job.get() for job in [gevent.spawn(check) for _ in range(count)]])
