"""The moved clock, with real interpreters and schedulers."""

import pytest

from support import NO_SEARCH, freeze, tlslab, write

pytestmark = pytest.mark.long

START = """
import os, sys
URL, LIMIT = os.environ["TLSLAB_URL"] + "/get", float(sys.argv[1]) or None
"""
SCRIPTS = {
    "gevent on 2.7": (
        "2.7",
        "from gevent import monkey; monkey.patch_all()\nimport gevent, requests\n"
        "with gevent.Timeout(LIMIT):\n    requests.get(URL)\n",
    ),
    "an alarm": (
        "3.12",
        "import requests, signal\nsignal.signal(signal.SIGALRM, lambda *_: sys.exit(1))\n"
        "signal.alarm(int(LIMIT or 0))\nrequests.get(URL)\n",
    ),
    "asyncio with a thread": (
        "3.12",
        "import asyncio, requests, threading\n"
        "async def main():\n"
        "    thread = threading.Thread(target=requests.get, args=[URL], daemon=True)\n"
        "    thread.start()\n"
        "    await asyncio.to_thread(thread.join, LIMIT)\n"
        "asyncio.run(main())\n",
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_ten_minutes_and_for_ever_are_told_apart(tmp_path, backend, name):
    python, code = SCRIPTS[name]
    script, pins = write(tmp_path / "app.py", START + code), freeze(tmp_path, "requests", "gevent")
    words = ("-r", pins, "--python", python, "--inject", "stall", "--backend", backend, *NO_SEARCH, script)
    endless, limited = (tlslab("repro", *words, limit).first for limit in ("0", "600"))
    assert (endless["verdict"], endless["findings"][0]["kind"]) == ("hang", "no-deadline")
    assert (limited["verdict"], limited["findings"]) == ("ok", [])
    assert limited["server"]["injected"]["waits"][0]["seconds"] == pytest.approx(600, rel=0.1)


def test_a_process_whose_clock_stood_still_is_not_accused(tmp_path):
    code = (
        "import os, subprocess, sys\n"
        "call = 'import os, urllib.request as u; u.urlopen(os.environ[\"TLSLAB_URL\"], timeout=500)'\n"
        "subprocess.run([sys.executable, '-c', call], env=dict(os.environ, LD_PRELOAD=''))\n"
    )
    words = ("--python", "3.12", "--inject", "stall", "--backend", "local", *NO_SEARCH)
    cell = tlslab("repro", write(tmp_path / "app.py", code), *words).first
    assert (cell["verdict"], [found["kind"] for found in cell["findings"]]) == ("inconclusive", ["untested"])


def test_a_service_is_loaded_again_after_its_connections_were_dropped(tmp_path):
    code = (
        "import requests\nsession = requests.Session()\n"
        "def app(environ, start):\n    session.get('https://api.example/')\n"
        "    start('200 OK', [])\n    return []\n"
    )
    write(tmp_path / "web.py", code)
    words = ("-r", freeze(tmp_path, "requests", "gunicorn"), "--python", "3.12", "--backend", "local")
    load = ("--load", "127.0.0.1:8000", "--count", "1", "--delay", "0.1", "--inject", "idle-drop")
    run = tlslab("repro", *words, *load, *NO_SEARCH, "--", "gunicorn", "web:app", cwd=tmp_path)
    assert "web.py:4" in run.first["cause"]["text"] and "gunicorn ended the whole worker" in run.prose
