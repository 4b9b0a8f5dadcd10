"""The judging of censuses, what the search makes of a leak, and the reading of a container's uses."""

from textwrap import dedent

import pytest

import fake_system  # noqa: F401  (it imports the probe)
from tlslab.analysis import ends
from tlslab.analysis.causes import cause_of
from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Intent, Oracle, Outcome
from tlslab.analysis.typed_finding import Evidence
from tlslab.execution.observation import Observation
from tlslab.fixes.triage import own_costs
from tlslab.reports import conclusion
from tlslab.results.model import CellResult, Settings
from tlslab.spec.cell import Cell, Label, Load, Recipe
from tlslab_probe.leaks.uses import Uses

OWN = {"file": "app.py", "line": 9, "code": "kept.append(answer)", "owner": "script"}
THEIRS = {"file": "sdk/log.py", "line": 4, "code": "_calls.append(answer)", "owner": "package"}
LIST = {"name": "kept", "member": "Response", "owner": "script", "keeping": [OWN], "has_only_results": True}
RISING = (100, 120, 140, 160, 180)


def leaks(resource, counts, *more, is_service=False, in_flight=1, **suspect):
    events = [
        {"kind": "census", "requests": n, "measured": n, "in_flight": in_flight, "counts": {resource: count}}
        for n, count in zip(range(100, 1000, 20), counts, strict=False)
    ]
    events += [{"kind": "suspect", "resource": resource, "requests": 180, "stack": [OWN], **suspect}, *more]
    cell = Cell(Label("app"), Recipe("3.12"), load=Load(drive="true" if is_service else None))
    return Leak.find(Evidence(cell, Judgement(verdict="ok"), Observation(events=events)))


def memory(rate, is_service=False, **holder):
    holders = [LIST | {"rate": rate} | holder]
    return leaks("memory", [n * rate for n in RISING], is_service=is_service, holders=holders, rate=rate)


def judged(findings, **fields):
    return Judgement(**{"verdict": "ok", "leaks_judged": True, "findings": findings} | fields)


def test_a_leak_has_its_rate_and_the_line_that_keeps_it():
    (found,) = leaks("descriptor", RISING, sort="socket", holders=[LIST])
    assert (found.rates, found.holder, str(found.stack[-1])) == ({"descriptor": 1}, "kept", "app.py:9")
    assert "leaks 1 socket with each request" in found.text


@pytest.mark.parametrize(
    "counts", [RISING[:4], (*RISING, 180), (100, 120, 120, 160, 180), (10, 11, 12, 13, 14)], ids=str
)
def test_growth_that_is_brief_ends_pauses_or_is_slight_is_no_leak(counts):
    assert not leaks("descriptor", counts)


def test_a_pool_may_grow_by_the_requests_in_flight():
    assert not leaks("descriptor", RISING, in_flight=100)


@pytest.mark.parametrize(
    ("wait", "share", "count"),
    [
        ({"kind": "lock"}, 1, 1),
        ({"kind": "lock"}, 0.2, 0),
        ({"kind": "sleep", "seconds": 5}, 1, 0),
        ({"kind": "sleep", "seconds": 5, "is_in_a_loop": True}, 1, 1),
        ({"kind": "sleep", "seconds": 300, "is_once": True}, 1, 0),
        ({"kind": "sleep", "seconds": 300}, 1, 1),
        ({"kind": "sleep", "seconds": 3600, "is_once": True}, 1, 1),
        ({"kind": "event", "seconds": 7200, "has_a_timeout": True}, 1, 0),
        ({"kind": "event", "is_in_a_loop": True}, 0, 1),
    ],
)
def test_threads_leak_unless_they_end_by_themselves(wait, share, count):
    survivors = {"kind": "survivors", "resource": "thread", "share": share}
    assert len(leaks("thread", RISING, survivors, wait=wait)) == count


def test_memory_is_no_leak_if_it_is_small_bounded_or_a_scripts_result():
    assert memory(8000) and memory(1000, is_service=True) and memory(8000, is_service=True, is_read=True)
    assert memory(8000, is_read=True, has_only_results=False)
    assert not (memory(1000) or memory(8000, is_read=True) or memory(8000, is_bounded=True))
    assert not memory(4000, member="dict", is_counted=True)


def test_memory_with_no_holder_is_a_leak_only_in_a_service():
    counts = [n * 50_000 for n in RISING]
    assert "code in C" in leaks("memory", counts, is_service=True)[0].text
    assert not leaks("memory", counts)


def test_packages_are_suspected_only_of_a_librarys_leak():
    assert "your own code's" in own_costs.reason(judged(memory(8000)))
    assert not own_costs.reason(judged(memory(8000, keeping=[THEIRS], owner="package")))


def test_a_cure_must_have_been_judged_for_leaks_and_have_none():
    oracle = Oracle.of(judged(memory(8000)), Intent())
    assert oracle.judge(judged([])).outcome == Outcome.CURED
    assert oracle.judge(judged(memory(3000))).outcome == Outcome.SAME
    assert oracle.judge(judged([], leaks_judged=False)).outcome == Outcome.NO_FIX


def test_a_bisection_goes_by_the_leak():
    good, bad = judged([]), judged(memory(8000))
    criterion = ends.criterion_of(good, bad)
    assert (criterion.name, criterion.side(good), criterion.side(bad)) == ("a leak", "good", "bad")


def test_a_leak_explains_only_the_error_that_it_leads_to():
    found = leaks("descriptor", RISING, holders=[LIST])
    full = cause_of(judged(found, verdict="error", error="OSError: [Errno 24] Too many open files"))
    other = cause_of(judged(found, verdict="error", error="KeyError: 'a'"))
    assert full.text.startswith("A leak led") and "leak" not in (other.text if other else "")


@pytest.mark.parametrize(
    ("more", "is_read", "is_trimmed"),
    [
        ("print(len(kept), kept[-1])", False, False),
        ("print(kept[0], kept[399])", True, False),
        ("for one in kept.values(): print(one)", True, False),
        ("def show(key): print(kept[key])", True, False),
        ("def done(key):\n    del kept[key]", False, False),
        ("def note(key):\n    if len(kept) > 9: del kept[key]", False, True),
        ("def expire(key):\n    kept.pop(key)", False, True),
    ],
)
def test_the_uses_of_a_container_are_read_from_the_source(tmp_path, more, is_read, is_trimmed):
    source = """\
        kept = {}
        def get(key):
            if key not in kept:
                kept[key] = fetch(key)
            return kept[key]
        """
    (path := tmp_path / "app.py").write_text(dedent(source) + more)
    uses = Uses([str(path)], "kept")
    assert uses.additions() == [(str(path), 4, "get")]
    assert (uses.is_read(), uses.is_trimmed(True)) == (is_read, is_trimmed)


def uses_in(folder, source):
    (path := folder / "app.py").write_text(source)
    return Uses([str(path)], "kept"), [str(path)]


@pytest.mark.parametrize(
    ("body", "is_bounded"),
    [
        ("kept[n % N] = one", True),
        ("at = (at + 1) % N; kept[at] = one", True),
        ("kept['slot%d' % (n % N)] = one", True),
        ("if len(kept) < N: kept.append(one)\n    else: kept[n % N] = one", True),
        ("kept[n] = one", False),
        ("kept[URL % n] = one", False),
        ("kept[n % N].append(one)", False),
        ("kept[n % N] += one", False),
        ("kept[n % N, n] = one", False),
    ],
)
def test_a_ring_is_bounded(tmp_path, body, is_bounded):
    uses, _ = uses_in(tmp_path, f"URL = HOST + '/%d'\nfor n in numbers:\n    {body}")
    assert uses.has_bounded_room(False) == is_bounded


@pytest.mark.parametrize(("last", "is_read"), [("print(kept[0])", True), ("return kept[n]", False)])
def test_a_look_up_after_the_loop_reads_results(tmp_path, last, is_read):
    uses, _ = uses_in(tmp_path, f"def run():\n    for n in numbers: kept[n] = get(n)\n    {last}")
    assert uses.is_read() == is_read


EXPIRE = "def expire(): kept.clear()\n"
STORE = "class Store%s:\n    def expire(self): kept.clear()\n"


@pytest.mark.parametrize(
    ("more", "is_a_limit"),
    [
        (EXPIRE + "# expire()", False),
        (EXPIRE + "def start(): Timer(9, expire).start()", False),
        (STORE % "" + "store = Store()", False),
        (EXPIRE + "def start(): Timer(9, expire).start()\nstart()", True),
        (EXPIRE + "def create_app():\n    every(9, expire)\n    return app", True),
        (EXPIRE + "def post_request(worker): expire()", True),
        (EXPIRE + "schedule('app:expire')", True),
        (EXPIRE + "globals()[job]()", True),
        ("@every(9)\n" + EXPIRE, True),
        (STORE % "(Base)", True),
        (STORE % "" + "store = Store()\nClient(cache=store)", True),
    ],
)
def test_a_removal_is_a_limit_only_if_something_may_call_it(tmp_path, more, is_a_limit):
    uses, paths = uses_in(tmp_path, "def get(key): kept[key] = fetch(key)\n" + more)
    assert uses.drop_uncalled(paths) == ("" if is_a_limit else "expire")
    assert uses.is_trimmed(True) == is_a_limit


@pytest.mark.parametrize("verdict", ["ok", "serial", "error"])
@pytest.mark.parametrize(("is_judged", "said"), [(True, "and found none"), (False, "Leaks went untested")])
def test_a_soaked_run_says_whether_leaks_were_judged(verdict, is_judged, said):
    cell = CellResult(id="app/py3.12", verdict=verdict, leaks_judged=is_judged)
    assert not conclusion.caveats(cell)
    assert said in conclusion.caveats(cell.model_copy(update={"settings": Settings(soak=True)}))[0]
