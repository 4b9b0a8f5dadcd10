"""Short scripts, and what the probe must report of their attempts, unread errors and side effects."""

import json
import textwrap

from support import write
from watched import Script

# Runs each scene as a run of its own, to which this process and its sockets are strangers.
_DRIVER = """
import json, os, socket, subprocess, sys
from tlslab_probe import note

def listener(family, kind, address):
    sock = socket.socket(family, kind)
    sock.bind(address)
    if kind == socket.SOCK_STREAM:
        sock.listen(20)
    return sock

os.mkdir("outside")
tcp = listener(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
udp = listener(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
unix = listener(socket.AF_UNIX, socket.SOCK_STREAM, "outside/db")
spare = socket.socket()
spare.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
spare.bind(("127.0.0.1", 0))
ports = dict(TCP=tcp.getsockname()[1], UDP=udp.getsockname()[1], SPARE=spare.getsockname()[1])
for name, code in json.load(open("scenes.json")).items():
    os.mkdir(name)
    for word, port in ports.items():
        code = code.replace("$" + word, str(port))
    with open(name + "/app.py", "w") as script:
        script.write(code)
    events = os.path.abspath(name + "/events")
    variables = dict(os.environ, TLSLAB_EVENTS=events, TMPDIR=os.path.abspath("outside"))
    status = subprocess.call([sys.executable, "app.py"], cwd=name, env=variables, close_fds=True)
    seen = open(events).read().replace(os.path.realpath("outside"), "../outside")
    for word, port in ports.items():
        seen = seen.replace(':%d"' % port, ':%s"' % word).replace('port %d"' % port, 'port %s"' % word)
    note(name, json.dumps([status, [json.loads(line) for line in seen.splitlines()]]))
"""

SOCKETS = """
    import socket
    socket.create_connection(("127.0.0.1", $TCP))
    socket.create_connection(("127.0.0.1", $TCP))
    socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", $UDP))
    socket.socket(socket.AF_UNIX).connect("../outside/db")
    server = socket.socket()
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind(("127.0.0.1", $SPARE))
"""
SCENES = {
    "sockets": SOCKETS,
    "green_sockets": "    from gevent import monkey; monkey.patch_all()" + SOCKETS,
    "connection_from_c": """
        import ctypes, struct
        libc = ctypes.CDLL(None)
        address = struct.pack("=H", 2) + struct.pack("!H4B8x", $TCP, 127, 0, 0, 1)
        assert libc.connect(libc.socket(2, 1, 0), address, 16) == 0
    """,
    "keeps_to_itself": """
        import os, socket, subprocess, sys, requests
        socket.getaddrinfo("localhost", $TCP)
        assert socket.socket().connect_ex(("127.0.0.1", $SPARE))
        serve = "import socket, sys; s = socket.socket(); s.bind(('127.0.0.1', 0)); s.listen(1); " \\
            "print(s.getsockname()[1]); sys.stdin.read()"
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        child = subprocess.Popen([sys.executable, "-uc", serve], **pipes)
        socket.create_connection(("127.0.0.1", int(child.stdout.readline())))
        child.communicate()
        for _ in range(3):
            requests.get(os.environ["TLSLAB_URL"] + "/get")
    """,
    "retries_in_greenlets": """
        from gevent import monkey; monkey.patch_all()
        import os, gevent, requests
        def fetch():
            for _ in range(3):
                try:
                    requests.get(os.environ["TLSLAB_URL"] + "/get", verify="no-such-file")
                except IOError:
                    pass
        for _ in range(2):
            gevent.joinall([gevent.spawn(fetch) for _ in range(4)])
    """,
    "retries_in_urllib3": """
        import os, urllib3
        url = os.environ["TLSLAB_HTTP_URL"] + "/delay/5"
        urllib3.PoolManager().request("GET", url, timeout=0.05, retries=3)
    """,
    "hang": """
        import os, signal, gevent
        def wait():
            gevent.sleep(60)
        waiting = [gevent.spawn(wait) for _ in range(9)]
        gevent.sleep(0)
        os.kill(os.getpid(), signal.SIGURG)  # as the runner does at the timeout
        gevent.joinall(waiting)
    """,
    "pool": """
        from multiprocessing.pool import ThreadPool
        pool = ThreadPool(2)
        pool.apply_async(lambda: {}["unread"])
        try:
            pool.apply_async(lambda: 1 // 0).get()
        except ZeroDivisionError:
            pool.close(), pool.join()
    """,
}
PYTHON_3_SCENES = {
    "futures": """
        from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
        with ThreadPoolExecutor(2) as pool:
            kept = pool.submit(lambda: {}["unread"])
            wait([kept], return_when=FIRST_EXCEPTION)
            pool.submit(lambda: [][0]).exception()
            try:
                list(pool.map(lambda n: n // 0, range(4)))
            except ZeroDivisionError:
                pass
    """,
    "tasks": """
        import asyncio
        async def fail(key):
            {}[key]
        async def main():
            global kept
            kept = asyncio.ensure_future(fail("kept"))
            asyncio.ensure_future(fail("dropped"))
            await asyncio.gather(fail("read"), return_exceptions=True)
        asyncio.run(main())
    """,
}


DRIVER = Script("scenes", _DRIVER)

_STRANGERS = {"reached": ["127.0.0.1:TCP", "127.0.0.1:UDP", "../outside/db"], "holds": ["port SPARE"]}
_UNREAD = {"errors": [("future", "KeyError: 'unread'")]}
EXPECTED = {
    "sockets": _STRANGERS,
    "green_sockets": _STRANGERS,
    "connection_from_c": {"reached": ["127.0.0.1:TCP"]},
    "keeps_to_itself": {"attempts": [3], "reached": [], "holds": []},
    "retries_in_greenlets": {"last attempts": [4]},
    "retries_in_urllib3": {"status": 1, "attempts": [1]},
    "hang": {"status": 124, "first owner": ["the main thread"], "in wait": [["9 greenlets"]]},
    "pool": _UNREAD,
    "futures": _UNREAD,
    "tasks": {"errors": [("future", "KeyError: 'dropped'"), ("future", "KeyError: 'kept'")]},
}
EXPECTED = {name: {"status": 0} | expected for name, expected in EXPECTED.items()}


def write_scenes(folder, names):
    code = SCENES | PYTHON_3_SCENES
    write(folder / "scenes.json", json.dumps({name: textwrap.dedent(code[name]) for name in names}))


def _owners_in_wait(dump):
    stacks = zip(dump["owners"], dump["stacks"], strict=True)
    return [
        owner
        for owner, stack in stacks
        if ("app.py", "wait") in [(at["file"], at["function"]) for at in stack]
    ]


def _summary(status, events):
    def of(kind):
        return [event for event in events if event["kind"] == kind]

    attempts = [event["count"] for event in of("attempts")]
    return {
        "status": status,
        "reached": [event["what"] for event in of("reached")],
        "holds": [event["what"] for event in of("holds")],
        "attempts": attempts,
        "last attempts": attempts[-1:],
        "errors": sorted((event["source"], event["text"]) for event in of("error")),
        "first owner": [dump["owners"][0] for dump in of("stacks")],
        "in wait": [_owners_in_wait(dump) for dump in of("stacks")],
    }


def outcomes(notes):
    """Return what the driver noted of each scene, in the form of EXPECTED."""
    summaries = {name: _summary(*json.loads(note)) for name, note in notes.items()}
    return {name: {key: summary[key] for key in EXPECTED[name]} for name, summary in summaries.items()}
