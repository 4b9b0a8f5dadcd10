"""Each scheduler with a blocking call, and its healthy twin. Both also wait where that holds up nobody."""

from watched import Script, on_both

_GEVENT = """
    from gevent import monkey; monkey.patch_all()
    import ctypes, gevent, requests
    def job():
        requests.get(URL)
        %s
    ctypes.CDLL(None).usleep(150000)
    gevent.joinall([gevent.spawn(job) for _ in range(3)], raise_error=True)
    gevent.spawn(ctypes.CDLL(None).usleep, 150000).join()
"""
_UNPATCHED = """
    import gevent, time
    def job():
        time.sleep(0.2)  # blocking
    gevent.joinall([gevent.spawn(job) for _ in range(3)], raise_error=True)
"""
_EVENTLET = """
    import eventlet; eventlet.monkey_patch()
    import ctypes
    from eventlet import tpool
    def job(_):
        %s
    list(eventlet.GreenPool().imap(job, range(3)))
    ctypes.CDLL(None).usleep(150000)
"""
_ASYNCIO = """
    import asyncio, time, requests, uvloop
    async def job():
        %s
    async def main():
        time.sleep(0.15)
        await asyncio.gather(*(job() for _ in range(3)))
        await asyncio.wait_for(asyncio.create_task(alone()), 60)
    async def alone():
        time.sleep(0.15)
    %s.run(main())
"""
_TRIO = """
    import time, trio
    async def job():
        %s
    async def alone():
        time.sleep(0.15)
    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(alone)
        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(job)
    trio.run(main)
"""
_TORNADO = """
    import time
    from tornado import gen, ioloop
    @gen.coroutine
    def job():
        %s
        yield gen.sleep(0.01)
    @gen.coroutine
    def main():
        time.sleep(0.15)
        yield [job() for _ in range(3)]
    ioloop.IOLoop.current().run_sync(main)
"""

BLOCKING = [
    *on_both("gevent, a wait in C", _GEVENT % "ctypes.CDLL(None).usleep(200000)  # blocking"),
    Script("gevent, with no patch, 2.6", _UNPATCHED, python="2.6 with gevent"),
    *on_both("eventlet, a wait in C", _EVENTLET % "ctypes.CDLL(None).usleep(200000)  # blocking"),
    Script("asyncio, requests", _ASYNCIO % ("requests.get(URL)  # blocking", "asyncio")),
    Script("uvloop, requests", _ASYNCIO % ("requests.get(URL)  # blocking", "uvloop")),
    Script("trio, time.sleep", _TRIO % "time.sleep(0.2)  # blocking"),
    *on_both("Tornado, time.sleep", _TORNADO % "time.sleep(0.2)  # blocking"),
]

HEALTHY = [
    *on_both("gevent, gevent.sleep", _GEVENT % "gevent.sleep(0.2)"),
    *on_both("eventlet, tpool", _EVENTLET % "tpool.execute(ctypes.CDLL(None).usleep, 200000)"),
    Script("asyncio, to_thread", _ASYNCIO % ("await asyncio.to_thread(requests.get, URL)", "asyncio")),
    Script("uvloop, to_thread", _ASYNCIO % ("await asyncio.to_thread(requests.get, URL)", "uvloop")),
    Script("trio, to_thread", _TRIO % "await trio.to_thread.run_sync(time.sleep, 0.2)"),
    *on_both("Tornado, gen.sleep", _TORNADO % "yield gen.sleep(0.2)"),
]
