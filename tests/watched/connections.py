"""Connections that are shared or opened again, and names that were bound before a patch."""

from watched import Script, on_both

SCRIPTS = [
    Script(
        "a session used by two children",
        """
        import requests
        session = requests.Session()
        session.get(URL)
        for _ in range(2):
            if os.fork() == 0:
                try: session.get(URL, timeout=60)  # shared-connection
                finally: os._exit(0)
            os.wait()
        """,
        says="opened at app.py:4",
    ),
    Script(
        "httpx on two loops",
        """
        import asyncio, httpx
        client = httpx.AsyncClient(timeout=60)
        async def get():
            return await client.get(URL)  # shared-connection
        asyncio.run(get())
        asyncio.run(get())
        """,
        says="called from app.py:6",
    ),
    Script(
        "aiohttp on two loops",
        """
        import asyncio, aiohttp
        session = None
        async def get():
            global session
            session = session or aiohttp.ClientSession()
            async with session.get(URL) as r:  # shared-connection
                await r.read()
        asyncio.run(get())
        asyncio.run(get())
        """,
        says="called from app.py:9",
    ),
    Script(
        "a context and a connection for each request",
        """
        import ssl
        from urllib.request import urlopen
        url = os.environ["TLSLAB_URL"] + "/get"
        for _ in range(30):
            urlopen(url, context=ssl.create_default_context())  # connections ca-loads
        """,
        says="loaded 30 times",
    ),
    Script(
        "uvloop, connections closed after use",
        """
        import asyncio, aiohttp, uvloop
        async def main():
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as s:
                async def one():
                    async with s.get(os.environ["TLSLAB_URL"] + "/delay/0.05") as r:  # connections
                        await r.read()
                for _ in range(5):
                    await asyncio.gather(*[one() for _ in range(10)])
        uvloop.run(main())
        """,
        says="of 50 opened",
    ),
    Script(
        "a full pool",
        """
        import requests
        from concurrent.futures import ThreadPoolExecutor
        session = requests.Session()
        session.mount("https://", requests.adapters.HTTPAdapter(pool_maxsize=1))  # connections
        with ThreadPoolExecutor(8) as pool:
            for _ in range(3):
                list(pool.map(session.get, [URL] * 8))
        """,
        says="was full, and discarded",
    ),
    *on_both(
        "a stale sleep",
        """
        from time import sleep  # stale-reference
        from gevent import monkey; monkey.patch_all()
        import gevent
        def job():
            sleep(0.2)  # blocking
        gevent.joinall([gevent.spawn(job) for _ in range(4)])
        """,
    ),
    Script(
        "a stale socket class, beside a stale name that is not used",
        r"""
        from socket import socket  # stale-reference
        from time import sleep
        from gevent import monkey; monkey.patch_all()
        import gevent
        port = int(os.environ["TLSLAB_HTTP_URL"].rsplit(":")[-1])
        def job():
            s = socket()
            s.connect(("localhost", port))
            s.sendall(b"GET /delay/0.2 HTTP/1.0\r\n\r\n")
            s.recv(100)  # blocking
        gevent.joinall([gevent.spawn(job) for _ in range(4)])
        """,
    ),
    Script(
        "requests before the patch",
        """
        import requests  # stale-reference
        from gevent import monkey; monkey.patch_all()
        requests.get(URL, verify=os.environ["TLSLAB_CA"])
        """,
        says="`urllib3.util.ssl_.SSLContext`",
    ),
    Script(
        "a context made before the patch",
        """
        import requests  # stale-reference
        from gevent import monkey; monkey.patch_all()
        requests.get(URL)
        """,
        says="_preloaded_ssl_context",
    ),
]
