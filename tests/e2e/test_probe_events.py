"""What the probe reports of attempts, unread errors and side effects, on old and new Pythons."""

import json
import textwrap
import tomllib

import pytest

from support import ROOT, tlslab, write

# Runs each scene as a run of its own, to which this process and its sockets are strangers.
DRIVER = """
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


@pytest.fixture(scope="module", params=["2.7", "3.7", "3.13"])
def scenes(request, once):
    """The events of each scene, in one of stage 2's environments."""
    python = request.param

    def run(folder):
        table = tomllib.loads(next(ROOT.glob("stages/2-*/stage.toml")).read_text())["python"][python]
        keys = [
            f"{key} = {json.dumps(table[key])}" for key in {"version", "openssl", "packages"} & set(table)
        ]
        head = ["format = 1", 'title = "scenes"', 'script = "app.py"', 'files = ["scenes.json"]']
        write(folder / "stage.toml", "\n".join([*head, f'[python."{python}"]', *keys]))
        chosen = SCENES | ({} if python == "2.7" else PYTHON_3_SCENES)
        write(folder / "scenes.json", json.dumps({name: textwrap.dedent(chosen[name]) for name in chosen}))
        write(folder / "app.py", DRIVER)
        cell = tlslab("run", folder, "--backend", "local", "--timeout", 300).first
        assert set(cell["notes"]) == set(chosen), cell["output"]
        return {name: [*json.loads(note), cell["output"]] for name, note in cell["notes"].items()}

    ran = once(f"scenes {python}", run)

    def seen(scene, kind, key, status=0):
        if scene not in ran:
            return None
        assert ran[scene][0] == status, ran[scene][2]
        return [event[key] for event in ran[scene][1] if event["kind"] == kind]

    return seen


@pytest.mark.parametrize("scene", ["sockets", "green_sockets"])
def test_a_fixed_port_and_each_stranger_are_reported_once(scenes, scene):
    assert scenes(scene, "reached", "what") == ["127.0.0.1:TCP", "127.0.0.1:UDP", "../outside/db"]
    assert scenes(scene, "holds", "what") == ["port SPARE"]


def test_a_connection_that_c_code_made_is_seen(scenes):
    assert scenes("connection_from_c", "reached", "what") == ["127.0.0.1:TCP"]


def test_own_children_and_the_lab_are_no_side_effects(scenes):
    assert scenes("keeps_to_itself", "attempts", "count") == [3]
    assert scenes("keeps_to_itself", "holds", "what") == scenes("keeps_to_itself", "reached", "what") == []


def test_a_retry_is_not_another_attempt(scenes):
    assert scenes("retries_in_greenlets", "attempts", "count")[-1] == 4
    assert scenes("retries_in_urllib3", "attempts", "count", status=1) == [1]


def test_only_what_nobody_read_is_an_error(scenes):
    assert scenes("pool", "error", "source") == ["future"]
    assert scenes("pool", "error", "text") == ["KeyError: 'unread'"]
    if scenes("futures", "start", "python"):
        assert scenes("futures", "error", "text") == ["KeyError: 'unread'"]
        assert sorted(scenes("tasks", "error", "text")) == ["KeyError: 'dropped'", "KeyError: 'kept'"]


def test_a_hang_says_whose_each_stack_is(scenes):
    (owners,), (stacks,) = (scenes("hang", "stacks", key, status=124) for key in ("owners", "stacks"))
    assert owners[0] == "the main thread" and len(owners) == len(stacks)
    assert "wait" in [frame["function"] for frame in stacks[owners.index("9 greenlets")]]
