"""`--compose`: a stack of images that the tests make, since no registry is asked."""

import json
import signal
import socket
import subprocess
import uuid

import pytest

from support import AMPLE_BUDGET, NO_SEARCH, TLSLAB, environment, eventually, listing, tlslab, write

PASSWORD, KEY = "walrus-7f3a9c51", "otter-52be81d7"

# A store of lines on a volume. It is slow to listen, and calls out as it starts.
STORE = """
    import os, socketserver, time
    from urllib.request import urlopen

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            line = self.rfile.readline().decode()
            for path in ("/data/lines", "/tmp/lines"):
                with open(path, "a") as lines:
                    lines.write(line)
            texts = (" ".join(open(path).read().split()) for path in ("/data/lines", "/tmp/lines"))
            self.wfile.write(" / ".join(texts).encode())

    urlopen("https://licence.store.example/").read()
    time.sleep(0.5)
    server = socketserver.TCPServer(("", 7000), Handler)
    open("/run/up", "w").close()
    server.serve_forever()
"""
ADD = """
    import socket, sys

    def add(host, word):
        with socket.create_connection((host, 7000)) as store:
            store.sendall(word.encode() + b"\\n")
            return store.makefile().read()

    if __name__ == "__main__":
        add(*sys.argv[1:])
"""
WEB = """
    import os

    import requests
    from gevent.pywsgi import WSGIServer

    from add import add


    def app(environ, start_response):
        start_response("200 OK", [])
        return [requests.get("https://api.billing.example/v1/plans").content]


    lines = add("cache.internal", "web")
    print("lines:", lines, "|", os.getuid(), os.environ["MODE"] == "a$b", os.environ["ENTERED"])
    print("shared:", sorted(os.listdir("/shared")), "socket:", os.path.exists("/var/run/docker.sock"))
    print(os.environ["STORE_PASSWORD"], open("/run/secrets/key").read())
    open("scribble", "w").close()
    WSGIServer(("", 8000), app, log=None).serve_forever()
"""
COMPOSE = """
    services:
      web:
        build: .
        entrypoint: [/bin/sh, /entry.sh]
        command: python web.py
        user: "0"
        working_dir: /srv/app
        environment:
          STORE_PASSWORD: ${PASSWORD}
          MODE: a$$b
        ports: ["%(port)s:8000"]
        secrets: [key]
        volumes:
          - ./src:/srv/app
          - ./entry.sh:/entry.sh
          - shared:/shared
          - ./docker.sock:/var/run/docker.sock
        depends_on:
          seed: {condition: service_completed_successfully}
      seed:
        image: %(image)s
        user: "0"
        command: sh -c "python /code/add.py store seed && touch /shared/seeded"
        volumes: ["./src:/code:ro", "shared:/shared"]
        depends_on:
          store: {condition: service_healthy}
      store:
        image: %(image)s
        user: "0"
        command: python /store.py
        stop_signal: SIGKILL
        tmpfs: /run
        volumes: ["./store.py:/store.py", "data:/data"]
        networks: {default: {aliases: [cache.internal]}}
        healthcheck: {test: test -e /run/up, interval: 5m}
      unrelated:
        image: tlslab-test-absent:1
    volumes:
      shared: {}
      data: {external: true, name: %(volume)s}
    secrets:
      key: {file: ./key.txt}
"""

# Its source is in the image, and it names the store without depending on it.
ORDERS = """
    import os

    import requests
    from gevent.pywsgi import WSGIServer

    from add import add


    def app(environ, start_response):
        plan = requests.get("https://api.billing.example/v1/plans").json()["plan"]
        is_known = (environ["REQUEST_METHOD"], environ["HTTP_X_PLAN"]) == ("PUT", plan)
        start_response("200 OK" if is_known and environ["wsgi.input"].read() == b"order" else "400 No", [])
        return []


    print("lines:", add(os.environ["STORE_HOST"], "web"))
    WSGIServer(("", 8000), app, log=None).serve_forever()
"""
OF_ORDERS = """
    services:
      web:
        build: .
        command: python orders.py
        environment: {STORE_HOST: store, SMTP_HOST: mail}
      store:
        image: %(image)s
        container_name: %(name)s
        user: "0"
        command: python /store.py
        stop_signal: SIGKILL
        expose: [7000]
        tmpfs: /run
        volumes: ["./store.py:/store.py", "data:/data"]
        networks: [default]
      mail:
        image: tlslab-test-absent:1
    networks:
      default: {internal: true}
    volumes:
      data: {}
"""
ROUTES = """
    [[routes]]
    host = "api.billing.example"
    body = '{"plan": "gold"}'
"""


@pytest.fixture(scope="module")
def image(engine, program):
    """Python 3.7 with gevent and requests, and a shell."""
    program("docker-compose")
    tlslab("build", "1", "--compose", "--python", "3.7")
    return "tlslab/stage-1:py3.7"


@pytest.fixture
def project(engine, image, tmp_path):
    """A project whose own stack seems to be up: its port answers, and its volume exists."""
    folder = tmp_path / f"shop{uuid.uuid4().hex[:8]}"
    for name, text in {"src/web.py": WEB, "src/add.py": ADD, "store.py": STORE}.items():
        write(folder / name, text)
    write(folder / "entry.sh", 'export ENTERED=entered\nexec "$@"\n')
    write(folder / ".env", f"PASSWORD={PASSWORD}\n")
    write(folder / "key.txt", KEY)
    engine.api.tag(image, built := f"{folder.name}-web")
    volume = engine.volumes.create(folder.name)
    with socket.create_server(("127.0.0.1", 0)) as own:
        port = own.getsockname()[1]
        write(folder / "compose.yaml", COMPOSE % {"image": image, "port": port, "volume": volume.name})
        yield folder, ("--compose", "compose.yaml:web", "--load", f"http://localhost:{port}/", "--count", 3)
    volume.remove()
    engine.api.remove_image(built)


@pytest.fixture
def orders(engine, image, tmp_path):
    """A project with an image of its own, and the options that call its service."""
    folder = tmp_path / f"orders{uuid.uuid4().hex[:8]}"
    store = STORE.replace('urlopen("https://licence.store.example/").read()', "")
    files = {"src/orders.py": ORDERS, "src/add.py": ADD, "store.py": store, "routes.toml": ROUTES}
    files["compose.yaml"] = OF_ORDERS % {"image": image, "name": folder.name}
    files["Dockerfile"] = f"FROM {image}\nWORKDIR /srv\nCOPY src .\nENTRYPOINT []\n"
    for name, text in files.items():
        write(folder / name, text)
    engine.images.build(path=str(folder), tag=f"{folder.name}_web", network_mode="none", rm=True)
    request = ("-X", "PUT", "-H", "X-Plan: gold", "-d", "order", "--routes", "routes.toml")
    yield folder, ("--compose", "compose.yaml:web", "--load", "localhost:8000/", "--count", 3, *request)
    engine.api.remove_image(f"{folder.name}_web")


@pytest.fixture
def cache(own_cache):
    return {"TLSLAB_CACHE": own_cache().parent}


def left(engine, cache):
    """Return all that the commands of this cache have on the engine."""
    from tlslab.base.cache import Cache

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TLSLAB_CACHE", str(cache["TLSLAB_CACHE"]))
        filters = {"label": f"tlslab.cache={Cache().id}"}
    api = engine.api
    volumes = api.volumes(filters=filters)["Volumes"] or []
    return [
        *api.containers(all=True, filters=filters),
        *api.networks(filters=filters),
        *volumes,
        *api.images(filters=filters),
    ]


def test_a_service_gets_a_verdict_with_the_store_that_it_names(orders, engine, cache):
    folder, words = orders
    write(folder / "src/add.py", ADD + "    # newer than the image\n")
    write(folder / "compose.override.yaml", "services: {web: {command: python -m gevent.monkey orders.py}}")
    run = tlslab("doctor", *words, cwd=folder, env=cache)
    assert (run.first["verdict"], run.first["load"]["answers"]) == ("concurrent", {"200": 3})
    assert "lines: web / web" in run.first["output"]
    assert "docker pull tlslab-test-absent:1" in run.err and "another version of src/add.py" in run.err
    assert not left(engine, cache)


@pytest.mark.long
def test_the_users_stack_goes_on_beside_the_search_and_the_patch_is_for_the_build_context(
    orders, engine, cache, program
):
    folder, words = orders

    def compose(*command):
        done = subprocess.run([program("docker-compose"), *command], cwd=folder, capture_output=True)
        assert not done.returncode, done.stderr
        return done.stdout

    try:
        compose("run", "--rm", "-T", "store", "sh", "-c", "echo mine > /data/lines")
        compose("up", "-d", "store")
        started_at = engine.api.inspect_container(folder.name)["State"]["StartedAt"]
        run = tlslab("repro", *words, "--write-fix", "fix.diff", *AMPLE_BUDGET, cwd=folder, env=cache)
        assert engine.api.inspect_container(folder.name)["State"]["StartedAt"] == started_at
        assert compose("exec", "-T", "store", "cat", "/data/lines") == b"mine\n"
    finally:
        compose("down", "--volumes")
    logs = [path.read_text() for path in cache["TLSLAB_CACHE"].glob("*/logs/*/*.log") if path.stat().st_size]
    assert run.fixes and logs and all("lines: web / web" in log for log in logs)
    subprocess.run(["git", "apply", "fix.diff"], cwd=folder, check=True)
    assert "patch_all()" in (folder / "src/orders.py").read_text()


@pytest.mark.long
def test_a_service_of_a_stack_gets_its_line_and_a_patch_and_nothing_of_the_users_is_touched(
    project, engine, cache
):
    folder, words = project
    before = listing(folder)
    run = tlslab("repro", *words, "--write-fix", "../fix.diff", *AMPLE_BUDGET, cwd=folder, env=cache)
    cell = run.first
    assert (cell["id"], cell["verdict"], cell["load"]["answers"]) == ("web", "serial", {"200": 3})
    frame = [frame for frame in cell["findings"][0]["stack"] if frame["owner"] == "script"][-1]
    assert (frame["file"], frame["line"]) == ("web.py", 11)
    assert "lines: seed web / seed web | 0 True entered" in cell["output"]
    assert "shared: ['seeded'] socket: False" in cell["output"]
    assert "licence.store.example" not in json.dumps(cell)
    assert "web runs without the mount of" in run.err
    everything = json.dumps(run.results) + run.out + run.err
    assert PASSWORD not in everything and KEY not in everything
    assert listing(folder) == before and not left(engine, cache)

    subprocess.run(["git", "apply", "../fix.diff"], cwd=folder, check=True)
    assert "patch_all()" in (folder / "src/web.py").read_text()


@pytest.mark.long
def test_every_run_starts_from_a_copy_of_what_the_set_up_left(project, engine, cache):
    folder, (_, service, *_) = project
    setup = 'python add.py store "set-up-$ENTERED" && touch /shared/prepared'
    drive = "for n in 1 2 3; do curl -s localhost:8000 & done; wait"
    words = ("--compose", service, "--setup", setup, "--drive", drive, "--repeat", 3, *NO_SEARCH)
    run = tlslab("repro", *words, cwd=folder, env=cache)
    assert run.first["verdict"] == "serial"
    logs = [path.read_text() for path in cache["TLSLAB_CACHE"].glob("*/logs/*/*.log") if path.stat().st_size]
    assert logs and all("lines: seed set-up-entered web / seed set-up-entered web |" in log for log in logs)
    assert "shared: ['prepared', 'seeded']" in run.first["output"]
    assert not left(engine, cache)


@pytest.mark.long
@pytest.mark.parametrize(
    ("override", "status", "said"),
    [
        (
            "store: {command: \"sh -c 'echo no disk for ${PASSWORD}; exit 3'\"}",
            125,
            "store ended with status 3. Its last output: no disk for ****",
        ),
        (
            "store: {healthcheck: {test: echo not yet; false, interval: 1s}}",
            125,
            "health check printed: not yet",
        ),
        ("web: {depends_on: {seed: {condition: service_healthy}}}", 2, "seed has no health check"),
        ("store: {image: tlslab-test-absent:2}", 2, "docker pull tlslab-test-absent:2"),
    ],
)
def test_a_dependency_that_cannot_serve_gets_a_message(project, engine, cache, override, status, said):
    folder, words = project
    write(folder / "compose.override.yaml", f"services:\n  {override}\n")
    run = tlslab("repro", *words, cwd=folder, env=cache, status=status)
    assert said in " ".join((run.out + run.err).split())
    assert not left(engine, cache)


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_leaves_nothing_on_the_engine(project, engine, cache, started, number):
    folder, words = project
    command = [TLSLAB, "repro", *words, "--setup", "true", "--delay", 30]
    runner = started(command, cwd=folder, env=environment(**cache))

    def has_a_restored_dependency():
        found = left(engine, cache)
        images = {each["Id"] for each in found if "RepoTags" in each}
        return any(each.get("ImageID") in images and each["State"] == "running" for each in found)

    eventually(has_a_restored_dependency)
    runner.send_signal(number)
    runner.wait()
    eventually(lambda: not left(engine, cache))
