"""Locks, pools and limits.

Each queue must outlast several snapshots. Those are furthest apart on a slow machine, and on the large heap
that httpx brings.
"""

from watched import Script, on_both

SCRIPTS = [
    *on_both(
        "a gevent lock",
        """
        from gevent import monkey; monkey.patch_all()
        import gevent, gevent.lock, requests
        lock, session = gevent.lock.Semaphore(), requests.Session()
        def job():
            with lock: session.get(URL)  # queueing
        gevent.joinall([gevent.spawn(job) for _ in range(5)])
        """,
        held=1,
    ),
    Script(
        "a thread lock, after a warm-up",
        """
        import threading, requests
        from concurrent.futures import ThreadPoolExecutor
        lock, session = threading.Lock(), requests.Session()
        def job(_):
            with lock:  # queueing
                session.get(URL)
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(session.get, [URL] * 2))
            list(pool.map(job, range(10)))
        """,
        held=1,
    ),
    Script(
        "a thread lock, 2.6",
        """
        import threading, urllib2
        lock = threading.Lock()
        def job():
            with lock:  # queueing
                urllib2.urlopen(URL).read()
        for _ in range(5):
            threading.Thread(target=job).start()
        """,
        python="2.6",
        held=1,
    ),
    Script(
        "an asyncio semaphore",
        """
        import aiohttp, asyncio
        async def job(session, turn):
            async with turn:  # queueing
                async with session.get(URL) as reply:
                    await reply.read()
        async def main():
            async with aiohttp.ClientSession() as session:
                turn = asyncio.Semaphore(2)
                await asyncio.gather(*(job(session, turn) for _ in range(12)))
        asyncio.run(main())
        """,
        count=12,
        held=2,
    ),
    Script(
        "a lock in a worker's loop",
        """
        import requests, threading
        lock, session, jobs = threading.Lock(), requests.Session(), [URL] * 10
        def work():
            while jobs:
                url = jobs.pop()
                lock.acquire()  # queueing
                session.get(url)
                lock.release()
        for _ in range(5):
            threading.Thread(target=work).start()
        """,
        held=1,
    ),
    Script(
        "a semaphore behind a helper, in a worker's loop",
        """
        import aiohttp, asyncio
        async def enter(turn):
            await turn.acquire()  # queueing
        async def work(session, turn):
            for _ in range(2):
                await enter(turn)
                async with session.get(URL) as reply:
                    await reply.read()
                turn.release()
        async def main():
            async with aiohttp.ClientSession() as session:
                turn = asyncio.Semaphore(2)
                await asyncio.gather(*(work(session, turn) for _ in range(8)))
        asyncio.run(main())
        """,
        count=8,
        held=2,
    ),
    Script(
        "httpx's limit",
        """
        import asyncio, httpx
        async def main():
            async with httpx.AsyncClient(limits=httpx.Limits(max_connections=2), timeout=60) as client:
                await asyncio.gather(*(client.get(URL) for _ in range(18)))  # queueing
        asyncio.run(main())
        """,
        count=18,
        setting="_max_connections",
        held=2,
    ),
    Script(
        "aiohttp's limit",
        """
        import aiohttp, asyncio
        async def job(session):
            async with session.get(URL) as reply:  # queueing
                await reply.read()
        async def main():
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=2)) as session:
                await asyncio.gather(*(job(session) for _ in range(12)))
        asyncio.run(main())
        """,
        count=12,
        setting="_limit",
        held=2,
    ),
    Script(
        "urllib3's pool",
        """
        import urllib3
        from concurrent.futures import ThreadPoolExecutor
        http = urllib3.PoolManager(maxsize=2, block=True)
        def job(_):
            http.request("GET", URL)  # queueing
        list(ThreadPoolExecutor(12).map(job, range(12)))
        """,
        count=12,
        setting="maxsize",
        held=2,
    ),
    Script(
        "an executor",
        """
        import requests
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(requests.Session().get, [URL] * 12))  # queueing
        """,
        count=12,
        setting="_max_workers",
        held=2,
    ),
    Script(
        "gevent's Pool",
        """
        from gevent import monkey; monkey.patch_all()
        import gevent.pool, requests
        gevent.pool.Pool(2).map(requests.Session().get, [URL] * 12)  # queueing
        """,
        count=12,
        setting="size",
        held=2,
    ),
    Script(
        "trio's limiter",
        """
        import httpx, trio
        async def job(client, limiter):
            async with limiter:  # queueing
                await client.get(URL)
        async def main():
            limiter = trio.CapacityLimiter(2)
            async with httpx.AsyncClient(timeout=60) as client, trio.open_nursery() as nursery:
                for _ in range(18):
                    nursery.start_soon(job, client, limiter)
        trio.run(main)
        """,
        count=18,
        setting="_total_tokens",
        held=2,
    ),
    Script(
        "eventlet's GreenPool",
        """
        import eventlet; eventlet.monkey_patch()
        from urllib.request import urlopen
        pool = eventlet.GreenPool(2)
        for _ in range(12):
            pool.spawn(urlopen, URL)  # queueing
        pool.waitall()
        """,
        count=12,
        setting="size",
        held=2,
    ),
    *on_both(
        "Tornado's limit",
        """
        from tornado import gen, httpclient, ioloop
        @gen.coroutine
        def main():
            client = httpclient.AsyncHTTPClient(max_clients=2)
            yield [client.fetch(URL, ca_certs=os.environ["TLSLAB_CA"]) for _ in range(12)]  # queueing
        ioloop.IOLoop.current().run_sync(main)
        """,
        count=12,
        setting="max_clients",
        held=2,
    ),
    Script(
        "a hang at a pool whose connections leaked",
        """
        import urllib3
        http = urllib3.PoolManager(maxsize=2, block=True)
        kept = []
        for _ in range(3):
            kept.append(http.request("GET", URL, preload_content=False))  # queueing
        """,
        hangs=True,
        setting="maxsize",
        held=0,
    ),
    Script(
        "a lock in each of two workers",
        """
        import requests, threading
        child = os.fork()
        lock, s = threading.Lock(), requests.Session()
        def job():
            with lock:  # queueing
                s.get(URL)
        ts = [threading.Thread(target=job) for _ in range(8)]
        [t.start() for t in ts]; [t.join() for t in ts]
        if child: os.wait()
        """,
        held=1,
        says="Each worker is serial",
    ),
]
