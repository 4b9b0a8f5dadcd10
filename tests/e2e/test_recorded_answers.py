"""A real client against a recording, and against the stand-in that it cannot read."""

import json

import pytest

from support import NO_SEARCH, tlslab, write

CLIENT = """
    import json
    from concurrent.futures import ThreadPoolExecutor
    from urllib.request import urlopen

    print(json.load(urlopen("https://auth.example/login?key=dummy", b""))["access_token"])

    def events(_):
        return [line for line in urlopen("https://api.example/events") if line.strip()]

    assert list(ThreadPoolExecutor(4).map(events, range(4))) == [[b"data: 1\\n", b"data: 2\\n"]] * 4
"""


def entry(method, url, kind, text):
    response = {"status": 200, "content": {"mimeType": kind, "text": text}}
    return {"request": {"method": method, "url": url}, "response": response, "timings": {"wait": 1}}


@pytest.mark.long
def test_a_har_file_is_replayed_and_saved_without_its_secrets(backend, tmp_path):
    entries = [
        entry(
            "POST",
            "https://auth.example/login?key=hush-1234",
            "application/json",
            '{"access_token": "hush-5678"}',
        ),
        entry("GET", "https://api.example/events", "text/event-stream", "data: 1\n\ndata: 2\n\n"),
    ]
    write(tmp_path / "app.py", CLIENT)
    write(tmp_path / "api.har", json.dumps({"log": {"entries": entries}}))
    options = ("--python", "3.12", "--backend", backend, "--count", 4, *NO_SEARCH)
    run = tlslab("repro", "app.py", "--routes", "api.har", "--save", "saved", *options, cwd=tmp_path)
    assert (run.first["verdict"], run.first["server"]["unrouted"]) == ("concurrent", 0), run.out
    assert "hush" not in run.out + json.dumps(run.first) + (tmp_path / "saved/stage.routes").read_text()
    again = tlslab("run", "./saved", "--backend", backend, cwd=tmp_path)
    assert (again.first["verdict"], again.first["server"]["unrouted"]) == ("concurrent", 0), again.out


@pytest.mark.long
def test_a_failure_at_a_stand_in_prints_its_route_and_starts_no_search(tmp_path):
    script = write(tmp_path / "app.py", CLIENT)
    run = tlslab("repro", script, "--python", "3.12", "--backend", "local", "--network", "lab", "--delay", 0)
    assert 'path = "/login"' in run.out and 'body = { access_token = "..." }' in run.out
    assert (run.first["search"], run.first["fixes"]) == (None, [])
