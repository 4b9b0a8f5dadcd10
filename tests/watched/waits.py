"""Scripts that hang, time out or use the wrong loop, each with the words that its cause must have."""

import re
from dataclasses import dataclass

from tlslab.analysis.causes import cause_of
from tlslab.analysis.wait_chains import waits_only_on_own_code
from watched import Script

_URLS = '; BIG, NEVER = (os.environ["TLSLAB_URL"] + path for path in ("/bytes/2000000", "/delay/600"))'


@dataclass(frozen=True)
class Waiting:
    """In `says`, … stands for anything, and {mark} for the line whose comment is `# mark`."""

    name: str
    body: str
    says: str
    hangs: bool = True
    is_own: bool = False
    never: str | None = None

    @property
    def script(self) -> Script:
        return _WithUrls(self.name, self.body, hangs=self.hangs)

    def check(self, result) -> None:
        marks = (re.search(r"# (\w+)$", line) for line in self.script.source.splitlines())
        lines = {mark[1]: f"app.py:{number}" for number, mark in enumerate(marks, 1) if mark}
        pattern = ".*".join(map(re.escape, self.says.format(**lines).split("…")))
        cause = cause_of(result)
        assert cause and re.search(pattern, cause.text), (cause and cause.text, result.output)
        assert not self.never or self.never not in cause.text
        assert waits_only_on_own_code(result) == self.is_own


class _WithUrls(Script):
    @property
    def source(self) -> str:
        return super().source.replace("\n", _URLS + "\n", 1)


_CANCELS_A_STREAM = """
    import asyncio, httpx
    DRIPS = os.environ["TLSLAB_URL"] + "/drip?duration=600&numbytes=6000"
    async def listen(client, began):
        async with client.stream("GET", DRIPS) as answer:  # reads
            async for _ in answer.aiter_bytes():
                began.set()
    async def start(client):
        began = asyncio.Event()
        task = asyncio.create_task(listen(client, began))
        await began.wait()
        return task
    async def main():
        client = httpx.AsyncClient(limits=httpx.Limits(max_connections=1), timeout=None)
        task = await start(client)
        for _ in range({times}):
            task.cancel()
            await asyncio.sleep(0)
        await asyncio.wait([task])
        if {times} == 1:
            task = await start(client)
        await client.get(URL, timeout=httpx.Timeout(60, pool=0.2))  # waits
    asyncio.run(main())
"""

SCRIPTS = [
    Waiting(
        "a heartbeat beside the main task's queue",
        """
        import asyncio
        async def main():
            jobs, beat = asyncio.Queue(), asyncio.ensure_future(asyncio.sleep(600))
            jobs.put_nowait(1)
            await jobs.join()  # waits
        asyncio.run(main())
        """,
        "The main task was waiting at {waits}…`task_done()`",
        is_own=True,
    ),
    Waiting(
        "a lock that the main thread has released",
        """
        import threading
        lock = threading.Lock()
        def work():
            for _ in range(2):
                lock.acquire()  # waits
        lock.acquire()
        try:
            worker = threading.Thread(target=work)
        finally:
            lock.release()
        worker.start()
        worker.join()
        """,
        "waiting at {waits}…for the lock `lock`…). No other thread",
        is_own=True,
    ),
    Waiting(
        "two locks in opposite orders",
        """
        import threading
        first = threading.Lock()  # first
        second = threading.Lock()
        both = threading.Barrier(2)
        def move(source, target):
            with source:  # taken
                both.wait()
                with target:  # waits
                    pass
        for pair in ((first, second), (second, first)):
            threading.Thread(target=move, args=pair).start()
        """,
        "deadlock…{waits}…the lock `first` (made at {first}), which thread…had taken at {taken}",
        is_own=True,
    ),
    Waiting(
        "responses of requests that were dropped unread",
        """
        import requests
        session = requests.Session()
        session.mount("https://", requests.adapters.HTTPAdapter(pool_maxsize=2, pool_block=True))
        for _ in range(2):
            session.get(BIG, stream=True).status_code  # opens
        session.get(URL)  # waits
        """,
        "{waits}…maxsize = 2…All 2 of its connections…nor closed, opened at {opens}",
    ),
    Waiting(
        "responses of httpx that are never closed",
        """
        import httpx
        client = httpx.Client(limits=httpx.Limits(max_connections=2), timeout=httpx.Timeout(60, pool=0.1))
        kept = [client.send(client.build_request("GET", BIG), stream=True) for _ in range(2)]  # opens
        client.get(URL)  # waits
        """,
        "timeout of 0.1 s…{waits}…max_connections = 2…had not been sent…All 2…opened at {opens}",
        hangs=False,
    ),
    Waiting(
        "a lock whose holder waits for the server",
        """
        import aiohttp, asyncio
        async def job(session, lock):
            async with lock:  # waits
                await session.get(NEVER)  # reads
        async def main():
            lock = asyncio.Lock()
            async with aiohttp.ClientSession() as session:
                await asyncio.gather(*(job(session, lock) for _ in range(4)))
        asyncio.run(main())
        """,
        "3 tasks were waiting at {waits}…the lock `lock`…{reads}…for the server's answer",
    ),
]
LONG = [
    Waiting(
        "a lock that is taken twice",
        """
        import threading
        class Cache(object):
            def __init__(self):
                self.lock = threading.Lock()  # made
            def get(self):
                self.lock.acquire()  # taken
                self.load()
            def load(self):
                with self.lock:  # waits
                    pass
        Cache().get()
        """,
        "deadlock…{waits}…`self.lock` (made at {made}), which it had already taken at {taken}",
        is_own=True,
    ),
    Waiting(
        "a job that waits for a job of its own pool",
        """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        def outer():
            return pool.submit(print).result()  # waits
        pool.submit(outer).result()
        """,
        "{waits}…the result of a Future. No worker had begun that job.",
        is_own=True,
    ),
    Waiting(
        "a queue whose producer failed",
        """
        import queue, threading
        items = queue.Queue()  # made
        def produce():
            items.put({}["key"])  # fails
        threading.Thread(target=produce).start()
        items.get()  # waits
        """,
        "{waits}…an item of the Queue `items` (made at {made}). No other…KeyError at {fails}",
    ),
    Waiting(
        "greenlets at a semaphore whose holder sleeps",
        """
        from gevent import monkey; monkey.patch_all()
        import gevent, gevent.lock, time
        turn, MINUTES = gevent.lock.Semaphore(), 10
        def job():
            with turn:  # waits
                time.sleep(60 * MINUTES)  # sleeps
        gevent.joinall([gevent.spawn(job) for _ in range(3)])
        """,
        "2 greenlets were waiting at {waits}…Semaphore `turn`…{sleeps}…a sleep of 600 s",
        is_own=True,
    ),
    Waiting(
        "an event that nobody sets",
        """
        import asyncio
        async def main():
            ready = asyncio.Event()  # made
            await asyncio.gather(*(wait(ready) for _ in range(3)))
        async def wait(ready):
            await ready.wait()  # waits
        asyncio.run(main())
        """,
        "3 tasks were waiting at {waits}…the Event `ready` (made at {made}). No other",
        is_own=True,
    ),
    Waiting(
        "a back-off",
        """
        import requests, urllib3
        session = requests.Session()
        retry = urllib3.Retry(5, status_forcelist=[503], backoff_factor=30)
        session.mount("https://", requests.adapters.HTTPAdapter(max_retries=retry))
        session.get(os.environ["TLSLAB_URL"] + "/status/503", timeout=5)  # waits
        """,
        "{waits}…a sleep of 60 s…_sleep_backoff…back-off…does not cover",
    ),
    Waiting(
        "a read with no timeout",
        """
        import requests
        from concurrent.futures import ThreadPoolExecutor
        def fetch():
            requests.get(NEVER)  # reads
        with ThreadPoolExecutor(2) as pool:
            pool.submit(fetch)
        """,
        "{reads}…the server's answer. The server had had the request…The socket has no timeout.",
    ),
    Waiting(
        "a handshake that gets no answer",
        """
        import socket, ssl
        listener = socket.create_server(("127.0.0.1", 0))
        plain = socket.create_connection(listener.getsockname())
        ssl.create_default_context().wrap_socket(plain, server_hostname="localhost")  # waits
        """,
        "{waits}…a TLS handshake",
    ),
    Waiting(
        "a read's timeout",
        """
        import requests
        requests.get(NEVER, timeout=(30, 1))  # reads
        """,
        "timeout of 1 s ran out at {reads}…the server's answer",
        hangs=False,
    ),
    Waiting(
        "wait_for around requests that queue",
        """
        import asyncio, httpx
        async def main():
            async with httpx.AsyncClient(limits=httpx.Limits(max_connections=1), timeout=60) as client:
                slow = asyncio.ensure_future(client.get(NEVER))
                await asyncio.sleep(0.5)
                await asyncio.wait_for(client.get(URL), 1)  # waits
        asyncio.run(main())
        """,
        "timeout of 1 s ran out at {waits}…still in the queue…max_connections = 1…had not been sent",
        hangs=False,
    ),
    Waiting(
        "a client whose clean-up is cancelled too",
        _CANCELS_A_STREAM.format(times=2),
        "{waits}…Its one connection was still held for a request that had been cancelled at {reads}",
        hangs=False,
    ),
    Waiting(
        "a queue after a cancellation that was cleared up",
        _CANCELS_A_STREAM.format(times=1),
        "ran out at {waits}…still in the queue",
        hangs=False,
        never="cancelled",
    ),
    Waiting(
        "a session on another thread's loop",
        """
        import aiohttp, asyncio
        async def fetch(session):
            await session.get(URL)  # used
        async def main():
            async with aiohttp.ClientSession() as session:
                await asyncio.to_thread(asyncio.run, fetch(session))
        asyncio.run(main())
        """,
        "ClientSession belongs to one event loop…used on another at {used}…running in another thread",
        hangs=False,
    ),
    Waiting(
        "a closed session on a second loop",
        """
        import aiohttp, asyncio
        async def closed():
            async with aiohttp.ClientSession() as session:
                return session
        async def fetch(session):
            await session.get(URL)
        asyncio.run(fetch(asyncio.run(closed())))
        """,
        "Session is closed",
        hangs=False,
        never="loop",
    ),
    Waiting(
        "a queue after reads that were cancelled, of responses that are kept or dropped",
        """
        import asyncio, contextlib, gc, httpx
        async def start(client):
            request = client.build_request("GET", os.environ["TLSLAB_URL"] + "/drip?duration=6000")
            return await client.send(request, stream=True)
        async def main():
            client, kept = httpx.AsyncClient(limits=httpx.Limits(max_connections=1), timeout=None), []
            for _ in range(2):
                kept[:] = [await start(client)]
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(kept[0].aread(), 0.1)
            gc.collect()
            last = await start(client)
            await client.get(URL, timeout=httpx.Timeout(60, pool=0.2))
        asyncio.run(main())
        """,
        "Its one connection was kept by a response that",
        hangs=False,
    ),
    Waiting(
        "a pool's timeout in a nursery",
        """
        import httpx, trio
        async def main():
            client = httpx.AsyncClient(limits=httpx.Limits(max_connections=1), timeout=None)
            async with client.stream("GET", BIG), trio.open_nursery():
                await client.get(URL, timeout=httpx.Timeout(60, pool=0.2))  # waits
        trio.run(main)
        """,
        "ran out at {waits}…still in the queue…max_connections = 1",
        hangs=False,
    ),
    Waiting(
        "gevent's timeout at a pool",
        """
        from gevent import Timeout, monkey; monkey.patch_all()
        import requests
        session = requests.Session()
        session.mount("https://", requests.adapters.HTTPAdapter(pool_maxsize=1, pool_block=True))
        kept = session.get(BIG, stream=True)  # opens
        request = session.prepare_request(requests.Request("GET", URL))
        with Timeout(2):
            session.send(request)  # waits
        """,
        "ran out at {waits}…still in the queue…opened at {opens}",
        hangs=False,
    ),
    Waiting(
        "a timeout behind another task that blocks",
        """
        import aiohttp, asyncio, time
        async def report():
            time.sleep(2)  # blocks
        async def main():
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=0.5)) as session:
                task = asyncio.create_task(report())
                await session.get(URL)  # waits
        asyncio.run(main())
        """,
        "timeout of 0.5 s ran out at {waits}…{blocks}…blocked the event loop",
        hangs=False,
    ),
]
