"""Scripts that leak, and healthy ones that grow for a while or for a reason."""

from textwrap import dedent

from watched import Script

_START = """
GET, BYTES = (os.environ["TLSLAB_URL"] + path for path in ("/get", "/bytes/20000"))
import requests; session = requests.Session()"""


def _script(name: str, body: str, says: str = "", python: str = "3.12") -> Script:
    return Script(name, _START + dedent(body), python, says=says)


FAULTY = [
    _script(
        "sessions in a list",
        """
        sessions = []
        def check():
            own = requests.Session()
            own.get(GET)
            sessions.append(own)  # leak
        for _ in range(200): check()
        """,
        "1 socket and",
    ),
    _script(
        "closed httpx clients on an object",
        """
        import httpx
        class Api:
            def __init__(self): self.clients = {}
            def call(self, number):
                with httpx.Client() as client:
                    self.clients[number] = client  # leak
                    client.get(GET)
        def main():
            api = Api()
            for number in range(200): api.call(number)
        main()
        """,
        "each Client in `self.clients`",
    ),
    _script(
        "a thread for each request",
        """
        import threading, time
        def watch():
            while True: time.sleep(5)
        for _ in range(200):
            threading.Thread(target=watch, daemon=True).start()  # leak
            session.get(GET)
        """,
        "1 thread",
    ),
    _script(
        "a task for each request",
        """
        import asyncio, httpx
        async def renew():
            await asyncio.sleep(3600)
        async def work(client):
            for _ in range(50):
                asyncio.create_task(renew())  # leak
                await client.get(GET)
        async def main():
            async with httpx.AsyncClient() as client:
                await asyncio.gather(*(work(client) for _ in range(5)))
        asyncio.run(main())
        """,
        "1 task",
    ),
    _script(
        "a greenlet for each request",
        """
        import gevent
        for _ in range(200):
            gevent.spawn(gevent.sleep, 3600)  # leak
            session.get(GET)
            gevent.sleep(0)
        """,
        "1 greenlet",
    ),
    _script(
        "executors that are kept",
        """
        from concurrent.futures import ThreadPoolExecutor
        pools = []
        for _ in range(200):
            pools.append(ThreadPoolExecutor(1))
            pools[-1].submit(session.get, GET).result()  # leak
        """,
        "1 thread",
    ),
    _script(
        "a descriptor from mkstemp",
        """
        import tempfile
        for _ in range(200):
            body = session.get(GET).content
            os.unlink(tempfile.mkstemp()[1])  # leak
        """,
        "never closed",
    ),
    _script(
        "one stream in five is not closed",
        """
        import httpx
        client = httpx.Client()
        for number in range(250):
            response = client.send(client.build_request("GET", BYTES), stream=True)  # leak
            if number % 5: response.read()
        """,
        "0.2 pool slots",
    ),
    _script(
        "a cache with no limit, filled by threads",
        """
        from concurrent.futures import ThreadPoolExecutor
        bodies = {}
        def size(number):
            if number not in bodies:
                bodies[number] = session.get(BYTES).content  # leak
            return len(bodies[number])
        with ThreadPoolExecutor(8) as pool: print(sum(pool.map(size, range(1000))))
        """,
        "KB of memory",
    ),
    _script(
        "lru_cache with no limit",
        """
        import functools
        @functools.lru_cache(maxsize=None)  # leak
        def fetch(number): return session.get(BYTES).content
        for number in range(200): fetch(number)
        """,
        "20 KB of memory",
    ),
    _script(
        "one exception that is raised again",
        """
        UNCHANGED = LookupError("unchanged")
        def poll():
            response = session.get(GET)
            raise UNCHANGED  # leak
        for _ in range(200):
            try: poll()
            except LookupError: pass
        """,
        "its traceback",
    ),
    _script(
        "errors that are kept with their frames",
        """
        errors = []
        def parse(): return session.get(BYTES).json()
        for _ in range(200):
            try: parse()
            except ValueError as error: errors.append(error)  # leak
        print(set(map(type, errors)))
        """,
        "in `errors`",
    ),
    _script(
        "an adapter is mounted for each request",
        """
        for number in range(200):
            session.mount("https://%d.example/" % number, requests.adapters.HTTPAdapter())  # leak
            session.get(GET)
        """,
        "in `session.adapters`",
    ),
    _script(
        "a string that is added to",
        """
        class Log:
            text = b""
            def note(self, body): self.text += body  # leak
        log = Log()
        for _ in range(200): log.note(session.get(BYTES).content)
        """,
        "making `log.text` longer",
    ),
    _script(
        "forked workers",
        """
        def work(seen=[]):
            seen.append(requests.get(GET))  # leak
        for _ in range(2):
            if os.fork() == 0:
                for _ in range(200): work()
                os._exit(0)
        os.wait(), os.wait()
        """,
        "Each of 2 processes leaks 1 socket",
    ),
    _script(
        "aiohttp sessions that are kept",
        """
        import asyncio, aiohttp
        clients = set()
        async def main():
            for _ in range(200):
                client = aiohttp.ClientSession()
                clients.add(client)  # leak
                await (await client.get(GET)).read()
        asyncio.run(main())
        """,
        "1 socket",
    ),
    _script(
        "a cache whose eviction is never called",
        """
        import time
        cache = {}
        def expire():
            for key in [key for key, (at, _) in cache.items() if time.time() - at > 60]: del cache[key]
        for number in range(200):
            cache[number] = time.time(), session.get(BYTES)  # leak
        """,
        "Nothing calls expire()",
    ),
    _script(
        "a timeout that is waited for again and again",
        """
        import threading
        def watch(stop):
            while not stop.wait(60): pass
        for _ in range(200):
            threading.Thread(target=watch, args=[threading.Event()], daemon=True).start()  # leak
            session.get(GET)
        """,
        "never end",
    ),
]

HEALTHY = [
    _script(
        "rings and tables that are still filling",
        """
        ring, keyed, table = [None] * 1000, {}, dict.fromkeys(range(1000))
        for number in range(200):
            ring[number] = requests.get(GET)
            keyed[number % 1000] = session.get(BYTES).content
            table[number] = session.get(BYTES).content
        """,
    ),
    _script(
        "results that are read by subscripts",
        """
        results = {}
        def fetch(number): results[number] = session.get(BYTES)
        for number in range(200): fetch(number)
        print(results[0].status_code, results[199].status_code)
        """,
    ),
    _script(
        "a cache whose eviction has yet to run",
        """
        import threading
        cache = {}
        def expire(): cache.clear()
        timer = threading.Timer(600, expire)
        timer.daemon = True
        timer.start()
        for number in range(200): cache[number] = session.get(BYTES)
        """,
    ),
    *(
        _script(
            f"threads that end after {wait}",
            f"""
            import queue, threading, time
            held = threading.Lock()
            held.acquire()
            def work():
                {wait}
            for _ in range(200):
                session.get(GET)
                threading.Thread(target=work, daemon=True).start()
            """,
        )
        for wait in ("time.sleep(300)", "queue.Queue().get(True, 300)", "held.acquire(timeout=300)")
    ),
    _script(
        "tasks that end at a timeout",
        """
        import asyncio, httpx
        async def work():
            async with asyncio.timeout(300):
                while True: await asyncio.sleep(100)
        async def main():
            async with httpx.AsyncClient() as client:
                for _ in range(200):
                    asyncio.create_task(work())
                    await client.get(GET)
        asyncio.run(main())
        """,
    ),
    _script(
        "caches that are still filling",
        """
        import collections, functools, queue
        recent, by_hand, waiting, last = collections.deque(maxlen=1000), {}, queue.Queue(1000), []
        @functools.lru_cache(1024)
        def fetch(number): return session.get(BYTES).content
        for number in range(250):
            body = fetch(number)
            recent.append(body + b"1")
            by_hand[number] = body + b"2"
            if len(by_hand) > 1000: del by_hand[next(iter(by_hand))]
            waiting.put(body + b"3")
            last.append(body + b"4")
            last = last[-1000:]
        """,
    ),
    _script(
        "results that are then used",
        """
        statuses, parsed, pages, responses = [], [], {}, []
        for number in range(200):
            response = session.get(GET)
            statuses.append(response.status_code)
            parsed.append(response.json())
            pages[number] = response.content * 50
            responses.append(response)
        print(len(statuses), len(parsed), [len(pages[n]) for n in range(200)], all(r.ok for r in responses))
        """,
    ),
    _script(
        "comprehensions and a pool's map",
        """
        from concurrent.futures import ThreadPoolExecutor
        print(len({number: session.get(BYTES).content for number in range(200)}))
        with ThreadPoolExecutor(8) as pool: print(len(list(pool.map(session.get, [BYTES] * 900))))
        """,
    ),
    _script(
        "responses that are gathered",
        """
        import asyncio, aiohttp
        async def get(client, turn):
            async with turn, client.get(BYTES) as response: return response, await response.read()
        async def main():
            async with aiohttp.ClientSession() as client:
                turn = asyncio.Semaphore(20)
                print(len(await asyncio.gather(*(get(client, turn) for _ in range(400)))))
        asyncio.run(main())
        """,
    ),
    _script(
        "sessions in cycles",
        """
        class Job:
            def __init__(self): self.me, self.response = self, requests.get(GET)
        for _ in range(250): Job()
        """,
    ),
    _script(
        "a backlog of tasks",
        """
        import asyncio, httpx
        async def store(body, turn):
            async with turn: await asyncio.sleep(0)
        async def main():
            turn, tasks = asyncio.Lock(), set()
            async with httpx.AsyncClient() as client, turn:
                for _ in range(200):
                    tasks.add(asyncio.create_task(store((await client.get(BYTES)).content, turn)))
            await asyncio.wait(tasks)
        asyncio.run(main())
        """,
    ),
    _script(
        "threads that end soon, or are waited for",
        """
        import threading
        turn = threading.Lock()
        def store():
            with turn: pass
        with turn:
            for _ in range(200):
                session.get(GET)
                threading.Thread(target=store).start()
        """,
    ),
    _script(
        "timers that have yet to fire",
        """
        import threading
        for _ in range(200):
            session.get(GET)
            timer = threading.Timer(600, print)
            timer.daemon = True
            timer.start()
        """,
    ),
    _script(
        "growth that levels off",
        """
        kept = []
        for number in range(420):
            response = requests.get(GET) if number < 220 else session.get(GET)
            if number < 220: kept.append(response)
        """,
    ),
    _script(
        "streams that are dropped, at a pool that does not block",
        """
        for _ in range(200): session.get(BYTES, stream=True)
        """,
    ),
    _script(
        "a burst of Tornado's",
        """
        import asyncio, tornado.httpclient
        async def main():
            client = tornado.httpclient.AsyncHTTPClient()
            await asyncio.gather(*[client.fetch(os.environ["TLSLAB_HTTP_URL"] + "/get") for _ in range(600)])
        asyncio.run(main())
        """,
    ),
    _script(
        "a document and a database that are filled",
        """
        import io, sqlite3, xml.dom.minidom
        out, rows, page = io.BytesIO(), sqlite3.connect(":memory:"), xml.dom.minidom.parseString("<a/>")
        rows.execute("create table t (body)")
        for _ in range(200):
            body = session.get(BYTES).content
            out.write(body), rows.execute("insert into t values (?)", [body])
            page.documentElement.appendChild(page.createTextNode(body.hex()))
        print(len(out.getvalue()), len(page.toxml()))
        """,
    ),
]
