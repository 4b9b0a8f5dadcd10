"""The lab's remedies that no stage or case proves, replayed."""

from replay import tlslab
from support import NO_SEARCH, freeze, write


def repro(folder, code, *words):
    app = write(folder / "app.py", code)
    return tlslab("repro", app, *words, *NO_SEARCH, "--backend", "local", cwd=folder)


def test_eventlet_without_its_patch(tmp_path):
    code = """
        import os, eventlet, urllib.request
        url = os.environ["TLSLAB_HTTP_URL"] + "/delay/0.2"
        list(eventlet.GreenPool().imap(urllib.request.urlopen, [url] * 3))
    """
    run = repro(tmp_path, code, "-r", freeze(tmp_path, "eventlet", "urllib3"), "--python", "3.13")
    assert run.first["verdict"] == "serial" and "eventlet.monkey_patch() first" in run.fixes, run.out


def loads_with(run, remedy):
    """These scripts also reconnect, so the remedy may count as help and not as the whole fix."""
    (fix,) = [fix for fix in run.first["fixes"] if fix["name"] == remedy]
    assert fix["worked"] or fix["helped"], run.out
    return run.by_id[fix["cell"]]["ca_loads"]


def test_requests_with_a_context_for_each_connection(tmp_path):
    code = """
        import os, requests
        for _ in range(20):
            with requests.Session() as session:
                session.get(os.environ["TLSLAB_URL"] + "/get")
    """
    pins = freeze(tmp_path, "requests==2.31.0", "urllib3==2.0.7")
    run = repro(tmp_path, code, "-r", pins, "--python", "3.7.2")
    assert (run.first["ca_loads"], loads_with(run, "one SSL context for requests")) == (20, 1)


def test_urllib_with_a_context_for_each_request(tmp_path):
    code = """
        import os, urllib.request
        for _ in range(20):
            urllib.request.urlopen(os.environ["TLSLAB_URL"] + "/get").read()
    """
    run = repro(tmp_path, code, "--python", "3.7.2")
    assert (run.first["ca_loads"], loads_with(run, "one default SSL context")) == (20, 1)
