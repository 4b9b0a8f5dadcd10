"""What `latency`, `slow-dns` and `dead-ipv6` measure, and which of that is a fault."""

import socket
import struct
from types import SimpleNamespace

import pytest
from dnslib import DNSRecord

from replay import tlslab
from support import NO_SEARCH, freeze, write
from tlslab.analysis.result import result_of, with_findings
from tlslab.backends.local import host_files
from tlslab.backends.local.namespaces import lab_network
from tlslab.execution.observation import Ending, Observation
from tlslab.reports import latency_costs
from tlslab.results.model import CellResult, Ledger
from tlslab.spec.cell import Cell, Label, Recipe, ServerProfile
from tlslab.spec.injections import read_injection
from tlslab_server import dns, injections, ledger
from tlslab_server.injections.dead_ipv6 import DeadIpv6, losses

SITE = {"kind": "site", "site": 1, "stack": [{"file": "app.py", "line": 7, "owner": "script"}]}


def judged(kind, events, injected, timed_out=False, **counts):
    cell = Cell(Label("app.py"), Recipe("3.12"), server=ServerProfile(inject=read_injection(kind)))
    served = Ledger(injected={"struck": 1, **injected}, **counts)
    seen = Observation(Ending(cpu_seconds=50), served, [SITE, *events], timed_out=timed_out)
    return with_findings(cell, result_of(cell, seen), seen, is_watched=True)


def of_kind(run, kind):
    return [found for found in run.findings if found.kind == kind]


# The resolver


def asker(kind, value=0):
    injection = injections.made({"kind": kind, "value": value}, ledger.Ledger())
    return SimpleNamespace(on_loopback=["db"], injection=injection, asked_for=lambda _: None)


def ask(who, name, record):
    reply, seconds = dns.reply_to(DNSRecord.question(name, record).pack(), "198.18.0.1", who)
    return [str(each.rdata) for each in DNSRecord.parse(reply).rr], seconds


def test_the_two_queries_of_one_look_up_are_both_slow_and_count_once():
    who = asker("slow-dns", 600)
    for _ in range(3):
        assert [ask(who, "api.example", each) for each in ("A", "AAAA")] == [(["198.18.0.1"], 600), ([], 600)]
    report = who.injection.report()
    assert (report["struck"], report["look_ups"]["at_once"]) == (3, 3)


def test_the_time_for_which_the_network_holds_a_client_is_not_its_silence():
    now = 0
    own = ledger.Ledger(clock=lambda: now)
    injections.made({"kind": "slow-dns", "value": 4}, own).look_up("A")
    now = 3
    assert own.idle == 0
    now = 5
    assert own.idle == 1


def test_only_the_servers_names_get_the_dead_address():
    who = asker("dead-ipv6")
    answers = [ask(who, name, "AAAA")[0] for name in ("api.example", "db", "app.localhost")]
    assert answers == [[DeadIpv6.IPV6_ADDRESS], [], []]


@pytest.mark.parametrize(("idle", "verdict"), [(0, "inconclusive"), (30, "hang")])
def test_a_run_that_is_still_looking_names_up_at_the_timeout_does_not_hang(idle, verdict):
    look_ups = {"seconds": 0.5, "at_once": 1, "arrivals": [0]}
    assert judged("slow-dns", [], {"look_ups": look_ups}, timed_out=True, idle=idle).verdict == verdict


def look_ups(asked, arrivals, at_once, pids=1):
    pool = {"site": 1, "library": "gevent", "pool": "ThreadPool", "setting": "maxsize", "size": 10}
    events = [{"kind": "look-up", "at": at, "pid": n % pids, **pool} for n, at in enumerate(asked)]
    served = {"seconds": 0.5, "at_once": at_once, "arrivals": arrivals}
    return of_kind(judged("slow-dns", events, {"look_ups": served}), "queueing")


@pytest.mark.parametrize(("count", "is_remark"), [(30, False), (12, True)])
def test_look_ups_beyond_a_pools_size_are_a_queue(count, is_remark):
    (found,) = look_ups([0] * count, [n // 10 * 0.5 for n in range(count)], 10)
    assert (found.waiting_count, found.held, found.remark) == (count - 10, 10, is_remark)
    assert (str(found.stack[-1]), found.seconds) == ("app.py:7", (count - 1) // 10 * 0.5)


def test_look_ups_that_only_a_busy_machine_delays_are_no_queue():
    assert not look_ups([0] * 10, [n * 0.4 for n in range(10)], 2)
    assert not look_ups([0] * 30, [0.4] * 30, 30, pids=3)
    assert not look_ups([n // 10 * 2 for n in range(30)], [n // 10 * 2 + 0.4 for n in range(30)], 10)


def test_look_ups_from_before_a_services_load_are_no_queue():
    assert not look_ups([0] * 30 + [9] * 10, [9] * 10, 10)


# The dead address


def packet(own_port, sequence, flags=0x02, address=DeadIpv6.IPV6_ADDRESS):
    header = struct.pack("!IHBB16x", 6 << 28, 20, socket.IPPROTO_TCP, 64)
    segment = struct.pack("!HHIIBB6x", own_port, 443, sequence, 0, 5 << 4, flags)
    return header + socket.inet_pton(socket.AF_INET6, address) + segment


def test_a_syn_that_is_sent_again_is_one_try():
    injection = asker("dead-ipv6").injection
    others = [packet(3, 1, flags=0x04), packet(4, 1, address="2001:2::9"), b"short"]
    for each in [packet(1, 5), packet(1, 5), packet(2, 5), packet(1, 6), *others]:
        injection.overhear(each)
    assert injection.report()["struck"] == 3


@pytest.mark.parametrize(
    ("tries", "connections", "lost"),
    [
        ([0, 4], [3, 7], [3, 3]),
        ([0, 0], [0.01, 0.02, 3, 3], [3, 3]),  # every other connection starts with IPv4
        ([0, 2], [0.25, 1, 2.25, 3], [0.25, 0.25]),
        ([0, 1], [0, 1], [0, 0]),  # both addresses at once
        ([0, 60], [60.25], [0.25]),  # the first was cancelled
    ],
)
def test_each_try_is_matched_with_the_connection_that_followed_it(tries, connections, lost):
    assert list(losses(tries, connections)) == lost


def dead_address(lost, *events):
    run = judged("dead-ipv6", events, {"fallbacks": {"count": 2, "least": lost, "median": lost}})
    return of_kind(run, "dead-address")


def tried(timeout):
    return {"kind": "dead-connect", "site": 1, "timeout": timeout}


@pytest.mark.parametrize(
    ("lost", "events", "words"),
    [
        (3.02, [tried(None)], "elsewhere it is about two minutes."),
        (3.02, [tried(30)], "elsewhere it is its connect timeout of 30 s."),
        (2.01, [tried(2)], "That is its connect timeout."),
        (3.02, [tried(0), {"kind": "late-fallback"}], "or a timeout that is set around it."),
        (3.02, [], "Each of 2 connections lost 3.0 s"),
    ],
)
def test_a_client_that_waits_each_try_out_is_told_what_it_loses_elsewhere(lost, events, words):
    (found,) = dead_address(lost, *events)
    assert words in found.text and found.seconds == 2 * lost


def test_happy_eyeballs_is_not_accused_however_late_it_is():
    assert not dead_address(5, tried(0))
    assert not dead_address(2)  # in C
    assert not dead_address(0.25, tried(30))  # in threads


def test_a_system_without_ipv6_is_sent_to_docker(monkeypatch):
    def refuse():
        raise OSError(97, "Address family not supported by protocol")

    monkeypatch.setattr(lab_network.links, "SYN_SETTINGS", {})
    monkeypatch.setattr(lab_network.links, "make_dead_link", refuse)
    with pytest.raises(OSError) as raised:
        lab_network._dead_link()
    said = str(host_files.refusal(raised.value.strerror))
    assert said.startswith("dead-ipv6 needs") and "not supported" in said and "--backend docker" in said


# Round trips


def connections(count, at_the_server):
    events = [{"kind": "handshake", "site": 1, "cpu_seconds": 0.001, "replaces": n > 0} for n in range(count)]
    counted = {"seconds": 0.1, "new": {"requests": count, "each": 3}, "pooled": {"requests": 0, "each": 0}}
    spans = [{"start": 0, "end": at_the_server}] * count
    run = judged("latency", events, {"round_trips": counted}, requests=count, connections=count, spans=spans)
    return of_kind(run, "connections")


def test_connections_that_cost_little_cpu_are_weighed_by_their_round_trips():
    (found,) = connections(10, at_the_server=0.1)
    assert (found.remark, found.round_trips, found.seconds, found.share) == (False, 18, 1.8, 0.45)
    assert not connections(10, at_the_server=5)
    assert not connections(3, at_the_server=0.1)


@pytest.mark.parametrize(
    ("injected", "first"),
    [
        ({"look_ups": {"seconds": 1, "at_once": 0, "arrivals": []}}, "No name was looked up"),
        ({"fallbacks": {"count": 0, "least": 0, "median": 0}}, "No connection tried IPv6"),
        ({"struck": 2, "fallbacks": {"count": 0, "least": 0, "median": 0}}, "2 connections tried the dead"),
    ],
)
def test_the_account_says_what_was_not_measured(injected, first):
    cell = CellResult(id="app.py", verdict="ok", server={"injected": injected})
    assert latency_costs.sentences(cell)[0].startswith(first)


# Real runs, replayed


def repro(folder, script, kind, *pins):
    write(folder / "app.py", script)
    words = ("--python", "3.11", "-r", freeze(folder, *pins), "--inject", kind, *NO_SEARCH)
    run = tlslab("repro", "app.py", *words, cwd=folder)
    return run, [found for found in run.first["findings"] if not found["remark"]]


GATHER = """
    import asyncio, os, httpx
    from concurrent.futures import ThreadPoolExecutor

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        async with httpx.AsyncClient() as client:
            await asyncio.gather(*(client.get(os.environ["TLSLAB_URL"] + "/delay/0.5") for _ in range(6)))

    asyncio.run(main())
"""
ONE_BY_ONE = """
    import os, urllib.request

    for _ in range({}):
        urllib.request.urlopen(os.environ["TLSLAB_URL"] + "/get").read()
"""


def test_asyncios_look_ups_are_counted_at_the_resolver(tmp_path):
    run, (found,) = repro(tmp_path, GATHER, "slow-dns", "httpx==0.29.0")
    assert (found["kind"], found["unit"], found["held"], found["waiting_count"]) == (
        "queueing",
        "look-up",
        2,
        4,
    )
    assert "app.py:7" in found["text"] and "6 look-ups for 6 requests, at most 2 at a time" in run.prose


def test_urllib_waits_a_dead_address_out_and_httpx_does_not(tmp_path):
    _, (found,) = repro(tmp_path, ONE_BY_ONE.format(1), "dead-ipv6")
    assert found["kind"] == "dead-address" and "app.py:4" in found["text"] and "two minutes" in found["text"]
    run, faults = repro(tmp_path, GATHER, "dead-ipv6", "httpx==0.29.0")
    assert not faults and "Each of 6 connections lost" in run.prose


def test_a_connection_for_each_request_costs_three_round_trips(tmp_path):
    run, (found,) = repro(tmp_path, ONE_BY_ONE.format(6), "latency")
    assert (found["kind"], found["round_trips"]) == ("connections", 10)
    assert "3 round trips on a new connection" in run.prose


def test_a_larger_pool_is_proven_for_gevents_look_ups(tmp_path):
    script = """
        from gevent import monkey
        monkey.patch_all()
        import os, urllib.request
        import gevent

        def check():
            return urllib.request.urlopen(os.environ["TLSLAB_HTTP_URL"] + "/get").status

        print([job.get() for job in [gevent.spawn(check) for _ in range(30)]])
    """
    words = ("--python", "3.11", "-r", freeze(tmp_path, "gevent==26.9.0"), "--inject", "slow-dns=300ms")
    run = tlslab("repro", write(tmp_path / "app.py", script), *words)
    assert run.fixes == ["give the resolver's pool 30 threads"]
    assert "+gevent.get_hub().threadpool.maxsize = 30" in run.out
