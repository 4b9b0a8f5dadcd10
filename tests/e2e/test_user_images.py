"""`--image`: images that the tests make, since no registry is asked."""

import json
import os
import subprocess
import uuid

import pytest

from support import AMPLE_BUDGET, NO_SEARCH, tlslab, untimed_lines, write

UNPATCHED = """
    import os

    import gevent
    import requests


    def fetch():
        return requests.get(os.environ["TLSLAB_URL"] + "/delay/0.2").status_code


    gevent.joinall([gevent.spawn(fetch) for _ in range(3)], raise_error=True)
"""
SERVICE = """
    import os
    import sys
    from urllib.request import urlopen

    import requests
    from gevent.pywsgi import WSGIServer


    def app(environ, start_response):
        start_response("200 OK", [])
        return [requests.get("https://api.billing.example/v1/plans").content]


    print("runs as", os.getuid(), "in", sys.prefix, "with", os.environ["BILLING_TOKEN"])
    urlopen("https://config.billing.example/").read()  # this one trusts the system's store
    WSGIServer(("", int(sys.argv[1])), app).serve_forever()
"""
TOKEN = "dummy-7f3a9c51"
OF_A_SERVICE = f"""
    USER 0
    RUN ["python3", "-m", "venv", "--without-pip", "--system-site-packages", "/opt/venv"]
    ENV PATH=/opt/venv/bin:$PATH BILLING_TOKEN={TOKEN}
    WORKDIR /srv/app
    COPY src .
    USER 4321
    ENTRYPOINT ["python", "service.py"]
    CMD ["8080"]
"""


@pytest.fixture
def image(engine, tmp_path):
    """Builds images from the test's folder, and removes them."""
    tags = []

    def build(parent, lines):
        if parent != "scratch":
            engine.api.inspect_image(parent)  # for one that it lacks, the engine would ask a registry
        write(tmp_path / "Dockerfile", f"    FROM {parent}\n{lines}")
        tag = f"tlslab-test-{uuid.uuid4().hex[:8]}:1"
        engine.images.build(path=str(tmp_path), tag=tag, network_mode="none", rm=True, forcerm=True)
        tags.append(tag)
        return tag

    yield build
    for tag in tags:
        engine.api.remove_image(tag, force=True)


@pytest.fixture(scope="module")
def shell_less(engine):
    """Python 3.7 with gevent and requests, and no other program."""
    tlslab("build", "1", "--compose", "--python", "3.7")
    return "tlslab/stage-1:py3.7"


@pytest.fixture(scope="module")
def debian(engine, program, once):
    if os.geteuid():
        pytest.skip("debootstrap needs root")

    def bootstrap(root):
        packages = "--include=ca-certificates,python3-gevent,python3-requests"
        subprocess.run([program("debootstrap"), "--variant=minbase", packages, "bookworm", root], check=True)
        root.chmod(0o755)  # it becomes the image's /
        return root

    root, tag = once("Debian's files", bootstrap), f"tlslab-test-{uuid.uuid4().hex[:8]}:debian"
    with subprocess.Popen(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE) as tar:
        subprocess.run([program("docker"), "import", "-", tag], stdin=tar.stdout, check=True)
    yield tag
    engine.api.remove_image(tag)


def blocked_line(cell):
    frame = [frame for frame in cell["findings"][0]["stack"] if frame["owner"] == "script"][-1]
    return cell["findings"][0]["kind"], frame["file"], frame["line"]


@pytest.mark.long
def test_a_script_in_debians_own_python_gets_a_verdict_a_line_and_a_fix(debian, tmp_path):
    write(tmp_path / "app.py", UNPATCHED)
    run = tlslab("repro", "app.py", "--image", debian, *NO_SEARCH, "--write-fix", "fix.diff", cwd=tmp_path)
    assert (run.first["verdict"], blocked_line(run.first)) == ("serial", ("blocking", "app.py", 8))
    assert run.fixes and "/usr/bin/python3" in run.err
    subprocess.run(["git", "apply", "fix.diff"], cwd=tmp_path, check=True)
    assert tlslab("repro", "app.py", "--image", debian, cwd=tmp_path).first["verdict"] == "concurrent"


@pytest.mark.long
@pytest.mark.parametrize("parent", ["shell_less", "debian"])
def test_an_images_own_service_gets_a_patch_for_the_checkout(parent, request, image, engine, tmp_path):
    write(tmp_path / "src/service.py", SERVICE)
    tag = image(request.getfixturevalue(parent), OF_A_SERVICE)
    before = engine.api.inspect_image(tag)

    load = ("--load", "http://127.0.0.1:8080/", "--count", 3, "--delay", 1)
    fixing = ("--write-fix", "fix.diff", "--verbose", "--try", "gevent>=22", *AMPLE_BUDGET)
    run = tlslab("repro", "--image", tag, *load, *fixing, cwd=tmp_path)
    cell = run.first
    assert (cell["verdict"], cell["load"]["answers"]) == ("serial", {"200": 3})
    assert blocked_line(cell) == ("blocking", "service.py", 11)
    assert "runs as 4321 in /opt/venv" in cell["output"]
    assert TOKEN not in json.dumps(run.results) + run.out + run.err
    assert run.fixes and "does not change an image's packages" in run.prose
    assert engine.api.inspect_image(tag) == before
    assert not engine.api.containers(all=True, filters={"ancestor": tag})

    subprocess.run(["git", "apply", "fix.diff"], cwd=tmp_path, check=True)
    assert "patch_all()" in (tmp_path / "src/service.py").read_text()


def test_what_cannot_be_examined_gets_one_message(image, shell_less, tmp_path):
    script = write(tmp_path / "app.py", "")
    empty = image("scratch", "    COPY app.py /\n")
    broken = image("scratch", "    COPY app.py /usr/bin/python3\n")
    for words, said in (
        (("tlslab-test-absent:1", script), "has no such image"),
        (("Not A Name", script), "has no such image"),
        (("", script), "--image is empty"),
        ((empty, script), "has no Python on its PATH"),
        ((broken, script), "/usr/bin/python3"),
        ((shell_less, "--", "gunicorn", "app:app"), "has no program 'gunicorn'"),
        ((shell_less, script, "--python", "3.7"), "has its own Python"),
        ((shell_less, script, "--backend", "local"), "needs a Docker engine"),
    ):
        run = tlslab("repro", *NO_SEARCH, "--image", *words, status=2)
        (message,) = (line for line in untimed_lines(run.err) if not line.startswith("backend:"))
        assert said in message and not run.out, run.out + run.err
