"""`any_client.py HOW CLIENT`: COUNT requests at once, for `repro` and `doctor` with no script.

HOW is grequests, gevent, eventlet, threads or asyncio. CLIENT is requests, httpx, urllib3, urllib
or aiohttp. Each is imported in the order that its own manual asks for.
"""

import os
import sys

from tlslab_probe import work

MYPY = False
if MYPY:
    from typing import Any

HOW, CLIENT = sys.argv[1:3]
URL = "%s/delay/%s" % (os.environ["TLSLAB_URL"], os.environ["TLSLAB_DELAY"])
COUNT = int(os.environ["TLSLAB_COUNT"])
CA = os.environ["TLSLAB_CA"]

if HOW == "grequests":
    import grequests
elif HOW == "gevent":
    import gevent.monkey

    gevent.monkey.patch_all()
elif HOW == "eventlet":
    import eventlet

    eventlet.monkey_patch()


def trusting():
    # type: () -> Any
    return __import__("ssl").create_default_context(cafile=CA)


def getter():
    # type: () -> Any
    if CLIENT == "requests":
        import requests

        return lambda: requests.get(URL, verify=CA)
    if CLIENT == "httpx":
        import httpx

        return lambda: httpx.get(URL, verify=trusting(), timeout=None)
    if CLIENT == "urllib3":
        import urllib3

        return lambda: urllib3.PoolManager(cert_reqs="CERT_REQUIRED", ca_certs=CA).request("GET", URL)
    urllib = __import__("urllib2") if sys.version_info[0] == 2 else __import__("urllib.request").request
    if sys.version_info < (2, 7, 9):  # it checks no certificate, and cannot be made to
        return lambda: urllib.urlopen(URL).read()
    return lambda: urllib.urlopen(URL, context=trusting()).read()


def in_threads(get):
    # type: (Any) -> None
    import threading

    threads = [threading.Thread(target=get) for _ in range(COUNT)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_greenlets(get):
    # type: (Any) -> None
    if HOW == "gevent":
        gevent.joinall([gevent.spawn(get) for _ in range(COUNT)])
    else:
        for job in [eventlet.spawn(get) for _ in range(COUNT)]:
            job.wait()


# As text, so that this file still compiles on Python 2.
ASYNC = """
import asyncio
library = __import__(CLIENT)

async def get_all():
    if CLIENT == "httpx":
        limits = library.Limits(max_connections=COUNT)
        client = library.AsyncClient(verify=trusting(), timeout=None, limits=limits)
    else:
        client = library.ClientSession(connector=library.TCPConnector(ssl=trusting(), limit=0))
    async with client:
        await asyncio.gather(*[client.get(URL) for _ in range(COUNT)])

with work():
    asyncio.new_event_loop().run_until_complete(get_all())
"""

if HOW == "asyncio":
    exec(ASYNC)
elif HOW == "grequests":
    with work():
        grequests.map([grequests.get(URL, verify=CA) for _ in range(COUNT)])
else:
    get = getter()
    with work():
        (in_threads if HOW == "threads" else in_greenlets)(get)
