"""Scripts that look as if they had a fault."""

from watched import Script, on_both

SCRIPTS = [
    Script(
        "asyncio, busy beside busy threads",
        """
        import asyncio, time
        def compute():
            while time.thread_time() < 0.2: sum(range(10000))
        async def chatter():
            for _ in range(40):
                sum(range(100000))
                await asyncio.sleep(0)
        async def main():
            await asyncio.gather(asyncio.to_thread(compute), asyncio.to_thread(compute), chatter(), chatter())
        asyncio.run(main())
        """,
    ),
    Script(
        "aiohttp, staggered starts",
        """
        import aiohttp, asyncio
        async def job(session, number):
            await asyncio.sleep(0.25 * number)
            async with session.get(URL) as reply:
                await reply.read()
        async def main():
            async with aiohttp.ClientSession() as session:
                await asyncio.gather(*(job(session, number) for number in range(4)))
        asyncio.run(main())
        """,
    ),
    Script(
        "threads, idle workers",
        """
        import queue, threading, requests
        from concurrent.futures import ThreadPoolExecutor
        session, jobs = requests.Session(), queue.Queue()
        def work():
            while True:
                url = jobs.get()
                session.get(url)
                jobs.task_done()
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(session.get, [URL] * 4))
            for _ in range(3):
                pool.submit(session.get, URL).result()
        for _ in range(3):
            jobs.put(URL)
            jobs.join()
        """,
    ),
    Script(
        "uvloop, one task that computes and gives way",
        """
        import asyncio, uvloop
        async def chatter():
            for _ in range(400):
                sum(range(100000))
                await asyncio.sleep(0)
        async def main():
            idle = asyncio.create_task(asyncio.sleep(100))
            await chatter()
        uvloop.run(main())
        """,
    ),
    Script(
        "a client for each loop, and a session handed to one child",
        """
        import asyncio, httpx, requests
        s = requests.Session()
        async def get():
            s.get(URL)
            async with httpx.AsyncClient(timeout=60) as c:
                await c.get(URL)
        asyncio.run(get()); asyncio.run(get())
        if os.fork() == 0:
            s.get(URL); os._exit(0)
        os.wait()
        """,
    ),
    Script(
        "a pool of processes",
        """
        import multiprocessing, requests
        def get(_): return requests.get(URL).status_code
        with multiprocessing.Pool(3) as p: p.map(get, range(6))
        """,
    ),
    Script(
        "a token fetched once under a lock",
        """
        import asyncio, aiohttp
        async def job(s, lock, token):
            async with lock:
                if not token:
                    async with s.get(URL) as r: token.append(await r.read())
            for _ in range(3):
                async with s.get(URL) as r: await r.read()
        async def main():
            async with aiohttp.ClientSession() as s:
                lock, token = asyncio.Lock(), []
                await asyncio.gather(*[job(s, lock, token) for _ in range(5)])
        asyncio.run(main())
        """,
    ),
    Script(
        "a pool of the declared size",
        """
        import requests
        from concurrent.futures import ThreadPoolExecutor
        s = requests.Session()
        with ThreadPoolExecutor(4) as p: list(p.map(s.get, [URL] * 16))
        """,
        count=4,
    ),
    Script(
        "consumers without work",
        """
        import asyncio, aiohttp
        async def worker(q, s):
            while True:
                u = await q.get()
                async with s.get(u) as r: await r.read()
                q.task_done()
        async def main():
            q = asyncio.Queue()
            async with aiohttp.ClientSession() as s:
                ws = [asyncio.create_task(worker(q, s)) for _ in range(5)]
                for n in (5, 1, 1, 1):
                    for _ in range(n): q.put_nowait(URL)
                    await q.join()
        asyncio.run(main())
        """,
    ),
    Script(
        "tasks that await a broker's next job",
        """
        import asyncio, aiohttp
        class Broker:
            waiting = []
            async def pop(self):
                self.waiting.append(asyncio.get_running_loop().create_future())
                return await self.waiting[-1]
        async def worker(broker, s):
            while True:
                url, done = await broker.pop()
                async with s.get(url) as r: await r.read()
                done.set()
        async def main():
            async with aiohttp.ClientSession() as s:
                ws = [asyncio.create_task(worker(Broker(), s)) for _ in range(8)]
                for _ in range(6):
                    await asyncio.sleep(0)
                    done = asyncio.Event()
                    Broker.waiting.pop(0).set_result((URL, done))
                    await done.wait()
        asyncio.run(main())
        """,
    ),
    *on_both(
        "greenlets that wait to be woken",
        """
        from gevent import monkey; monkey.patch_all()
        import gevent, requests, threading
        session, done = requests.Session(), threading.Semaphore(0)
        def worker(wake):
            while True:
                wake.wait()
                wake.clear()
                session.get(URL)
                done.release()
        wakes = [threading.Event() for _ in range(6)]
        workers = [gevent.spawn(worker, wake) for wake in wakes]
        for wake in wakes:
            wake.set()
            done.acquire()
        """,
    ),
    *on_both(
        "greenlets that wait for a descriptor, as in a green query",
        """
        from gevent import monkey; monkey.patch_all()
        import gevent, requests
        from gevent.socket import wait_read
        session, pipes = requests.Session(), [os.pipe() for _ in range(7)]
        def job(number):
            wait_read(pipes[number][0])
            session.get(URL)
            os.write(pipes[number + 1][1], b"x")
        os.write(pipes[0][1], b"x")
        gevent.joinall([gevent.spawn(job, number) for number in range(6)])
        """,
    ),
]
