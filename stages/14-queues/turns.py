"""`turns.py lock|pool|client-limit|free`: COUNT requests from threads, behind one kind of limit."""

import contextlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from tlslab_probe import work

limit = sys.argv[1]
count = int(os.environ["TLSLAB_COUNT"])
url = f"{os.environ['TLSLAB_URL']}/delay/{os.environ['TLSLAB_DELAY']}"

lock = threading.Lock() if limit == "lock" else contextlib.nullcontext()
pool = ThreadPoolExecutor(max_workers=1 if limit == "pool" else count)
limits = httpx.Limits(max_connections=1 if limit == "client-limit" else count)
client = httpx.Client(limits=limits, timeout=None)


def fetch(number: int) -> int:
    with lock:
        return int(client.get(url).status_code)


with work(), client, pool:
    print(list(pool.map(fetch, range(count))))
