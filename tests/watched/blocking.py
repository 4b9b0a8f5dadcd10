"""Other ways to block."""

from watched import Script

SCRIPTS = [
    Script(
        "asyncio, two lines",
        """
        import asyncio, sqlite3, time
        holder = sqlite3.connect("locked.db", isolation_level=None); holder.execute("begin exclusive")
        async def job():
            try:
                sqlite3.connect("locked.db", timeout=0.3).execute("begin exclusive")  # blocking
            except sqlite3.OperationalError:
                time.sleep(0.2)  # blocking
        async def main():
            await asyncio.gather(job(), job(), job())
        asyncio.run(main())
        """,
    ),
    Script(
        "many waits of 10 ms, beside a heap that takes longer to search",
        """
        import asyncio, time
        heap = [[] for _ in range(300000)]
        async def job():
            for _ in range(30):
                time.sleep(0.01)  # blocking
                await asyncio.sleep(0)
        async def main():
            await asyncio.gather(job(), job())
        asyncio.run(main())
        """,
    ),
    Script(
        "asyncio, a wait that keeps the GIL",
        """
        import asyncio, ctypes
        async def job():
            ctypes.PyDLL(None).usleep(300000)  # blocking
            await asyncio.sleep(0.05)
        async def main():
            await asyncio.gather(*(job() for _ in range(6)))
        asyncio.run(main())
        """,
    ),
    Script(
        "uvloop, a callback, in a thread",
        """
        import threading, time, uvloop
        def callback():
            time.sleep(0.2)  # blocking
        def serve():
            loop = uvloop.new_event_loop()
            for step in (callback, callback, callback, loop.stop):
                loop.call_soon(step)
            loop.run_forever()
        threading.Thread(target=serve).start()
        """,
    ),
    Script(
        "asyncio, computing",
        """
        import asyncio, time
        def compute(until):
            while time.thread_time() < until: sum(range(10000))  # blocking
        async def job():
            compute(time.thread_time() + 0.3)
        async def main():
            await asyncio.gather(job(), job(), job())
        asyncio.run(main())
        """,
        says="computing",
    ),
    Script(
        "a server with one client",
        """
        import asyncio, time, threading, urllib.request
        from aiohttp import web
        async def handle(request):
            time.sleep(0.3)  # blocking
            return web.Response(text="x")
        async def main():
            app = web.Application(); app.router.add_get("/", handle)
            runner = web.AppRunner(app); await runner.setup()
            site = web.TCPSite(runner, "127.0.0.1", 0); await site.start()
            port = runner.addresses[0][1]
            await asyncio.to_thread(urllib.request.urlopen, "http://127.0.0.1:%d/" % port)
            await runner.cleanup()
        asyncio.run(main())
        """,
    ),
    Script(
        "behind a semaphore, which is not the cause",
        """
        import asyncio, requests
        async def job(sem):
            async with sem:
                await asyncio.sleep(0)
                requests.get(URL)  # blocking
        async def main():
            sem = asyncio.Semaphore(2)
            await asyncio.gather(*[job(sem) for _ in range(6)])
        asyncio.run(main())
        """,
    ),
    Script(
        "a hang at a thread's lock",
        """
        import asyncio, threading
        lock = threading.Lock()
        async def job():
            with lock:  # blocking
                await asyncio.sleep(0.1)
        async def main():
            await asyncio.gather(job(), job())
        asyncio.run(main())
        """,
        hangs=True,
        says="had not returned",
    ),
    Script(
        "a greenlet with no frame of the user's",
        """
        import gevent.pool, requests
        gevent.pool.Pool(4).map(requests.get, [URL] * 4)  # blocking
        """,
    ),
    Script(
        "two serial workers",
        """
        import multiprocessing, requests, asyncio
        async def job():
            requests.get(URL)  # blocking
        async def main(): await asyncio.gather(job(), job(), job())
        def work(_): asyncio.run(main())
        ps = [multiprocessing.Process(target=work, args=(1,)) for _ in range(2)]
        [p.start() for p in ps]; [p.join() for p in ps]
        """,
        says="Each worker is serial: 2 processes",
    ),
]
