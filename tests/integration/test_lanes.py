"""The lanes of real greenlets, tasks and threads, in the host's Python."""

import json

import pytest

from support import write
from tlslab.analysis import findings
from tlslab.analysis.activity import MOST_LANES, activity_in
from watched import Script
from watched.on_host import Host, host_python, lab_server

# The comment on a line names a state that some span must have there.
SCRIPTS = {
    "gevent": """
        from gevent import monkey; monkey.patch_all(time=False)
        import gevent, gevent.lock, requests, time
        lock = gevent.lock.Semaphore()
        def fetch():
            with lock:  # turn
                requests.get(URL)  # network
        def nap():
            gevent.sleep(0.5)  # sleeping
        def block():
            time.sleep(0.5)  # blocking
        gevent.joinall([gevent.spawn(job) for job in (nap, fetch, fetch, fetch)])  # others
        gevent.joinall([gevent.spawn(block) for _ in range(2)])
    """,
    "eventlet": """
        import eventlet; eventlet.monkey_patch(time=False)
        import requests, time
        def fetch(_):
            requests.get(URL)  # network
        def block(_):
            time.sleep(0.5)  # blocking
        list(eventlet.GreenPool().imap(fetch, range(3)))
        list(eventlet.GreenPool().imap(block, range(2)))
    """,
    "asyncio": """
        import aiohttp, asyncio, time
        async def fetch(session):
            await session.get(URL)  # network turn
        async def nap():
            await asyncio.sleep(0.5)  # sleeping
        async def block():
            time.sleep(0.5)  # blocking
        async def main():
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1)) as session:
                await asyncio.gather(nap(), *(fetch(session) for _ in range(3)))  # others
            await asyncio.gather(block(), block())
        asyncio.run(main())
    """,
    "threads": """
        import requests, threading, time
        lock = threading.Lock()
        def fetch():
            with lock:  # turn
                requests.get(URL)  # network
        def nap():
            time.sleep(0.5)  # sleeping
        threads = [threading.Thread(target=job) for job in (nap, fetch, fetch, fetch)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]  # others
    """,
}


@pytest.fixture(scope="module")
def host(once):
    with lab_server() as server:
        yield Host(host_python(once), server)


@pytest.mark.parametrize("name", SCRIPTS)
def test_each_marked_line_has_its_state_and_no_other_blocks(host, name, tmp_path):
    script = Script(name, SCRIPTS[name])
    activity = host.result(script, tmp_path).activity
    spans = [span for lane in activity.lanes for span in lane.spans if span.place is not None]
    seen = {(span.state, line.line) for span in spans if (line := activity.places[span.place].line)}
    states = ("turn", "network", "blocking", "sleeping", "others")
    assert {(state, line) for state in states for line in script.lines(state)} <= seen
    long = {span.place for span in spans if span.state == "blocking" and span.end - span.start > 0.3}
    assert {activity.places[place].line.line for place in long} == set(script.lines("blocking"))


def test_a_thousand_greenlets_give_a_small_event_and_are_not_kept_alive(host, tmp_path):
    body = """
        import gc, gevent, weakref
        def job():
            for _ in range(30):
                gevent.sleep(0.01)
        jobs = [gevent.spawn(job) for _ in range(1000)]
        gevent.joinall(jobs)
        references, jobs = list(map(weakref.ref, jobs)), None
        gevent.sleep(0.1); gc.collect()
        assert not any(reference() is not None for reference in references)
    """
    seen = host.observe(Script("many", body), tmp_path, findings.watchers())
    assert seen.ending.status == 0, seen.output
    assert max(len(json.dumps(event)) for event in seen.events if event["kind"] == "lanes") < 30_000
    activity = activity_in(seen, None)
    assert len(activity.lanes) <= MOST_LANES and activity.lanes_left_out > 100


def test_a_librarys_sleep_in_a_function_called_send_is_no_wait_for_the_network(host, tmp_path):
    write(tmp_path / "site-packages/http_retry.py", "import time\ndef send():\n    time.sleep(0.5)\n")
    body = f"""
        import sys, threading
        sys.path.append({str(tmp_path / "site-packages")!r})
        import http_retry
        thread = threading.Thread(target=lambda: http_retry.send())
        thread.start(); thread.join()
    """
    activity = host.result(Script("sleeps", body), tmp_path).activity
    states = {span.state for lane in activity.lanes if "main" not in lane.name for span in lane.spans}
    assert "sleeping" in states and "network" not in states
