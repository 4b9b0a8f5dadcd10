"""Comparing runs with and without a change: what is noise, and what is a difference."""

import base64
import json
import random
import string
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviours import answer, request, run
from tlslab.analysis.behaviour import callers
from tlslab.analysis.behaviour.comparison import difference
from tlslab.execution.behaviour import LibraryLog
from tlslab.spec.cell import Cell, Label, Load, Recipe

TRACEBACK = 'Traceback (most recent call last):\n  File "app.py", line 3, in <module>\n    go()\n{}: no\n'
FAILED = {
    "verdict": "error",
    "error": "OSError: no",
    "error_source": "script",
    "error_stack": [{"file": "ssl.py", "line": 1, "owner": "stdlib"}],
}


def compared(before, after, **options):
    """Compare seven runs of each side. Each is made by a call, with its number."""
    return difference([*map(before, range(7))], [*map(after, range(7, 14))], **options)


def sides(before, after, **options):
    return compared(lambda _: before, lambda _: after, **options)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (
            [request("POST", "bank.example/payouts")] * 3,
            [request("POST", "bank.example/payouts")] * 10,
            "POST bank.example/payouts is sent 10 times, and 3 times without the change",
        ),
        (
            [request(headers={"x-tenant": "acme"})],
            [request()],
            "GET /get lacks the header X-Tenant, in 1 request",
        ),
        (
            [request(headers={"authorization": f"key-{n}"}) for n in "ab"],
            [request(headers={"authorization": "key-a"})] * 2,
            "GET /get differs in the header Authorization, in 1 request",
        ),
        (
            [request(body='{"a": {"tenant": "t1", "n": 5}}')],
            [request(body='{"a": {"tenant": "public", "n": 5}}')],
            "GET /get differs in the body's field a.tenant, in 1 request",
        ),
        (
            [request(url="lab:40000/get?page=1")],
            [request(url="lab:40000/get?page=2")],
            "GET /get differs in the parameter page, in 1 request",
        ),
        ([request()], [request(headers={"cookie": "a=b"})], "GET /get gains the header Cookie, in 1 request"),
        (
            [request("POST"), request("DELETE")],
            [request("DELETE"), request("POST")],
            "the requests are sent in another order",
        ),
    ],
)
def test_a_difference_in_the_requests_is_named(before, after, said):
    assert sides(run(before), run(after)) == said


def test_keys_that_are_swapped_between_requests_are_a_difference():
    def sent(keys):
        return run(
            [request(url=f"a.example/{n}", headers={"x-key": key}) for n, key in enumerate(keys)], peak=4
        )

    assert "X-Key" in sides(sent("abc"), sent("bca"), is_trusted=True)


def test_no_value_of_a_request_an_answer_or_a_file_is_shown():
    def one(word):
        url = f"a.example/bot{word}1/Hook{word}/{word}?{word}12={word}"
        return request("POST", url, {"x-own": word}, json.dumps({f"{word}12": word}))

    said = [
        sides(run([one("hunter")]), run([one("swordfish")])),
        sides(run(answers=[answer('{"a": "hunter"}')]), run(answers=[answer('{"a": "swordfish"}')])),
        sides(run(files={"out": "hunter"}), run(files={"out": "swordfish"})),
    ]
    assert all(said) and "hunter" not in str(said) and "swordfish" not in str(said)


NOISE = {
    "uuid": lambda draw: str(uuid.UUID(int=draw.getrandbits(128))),
    "hex": lambda draw: f"{draw.getrandbits(32):08x}",
    "letters": lambda draw: "".join(draw.choices(string.ascii_lowercase, k=8)),
    "base64": lambda draw: base64.b64encode(draw.randbytes(24)).decode(),
    "signs": lambda draw: "".join(draw.choices(string.ascii_letters + "!#$%&*;,", k=16)),
    "number": lambda draw: str(draw.random()),
}


@pytest.mark.parametrize("kind", NOISE)
@pytest.mark.parametrize("seed", range(10))
def test_what_varies_between_unchanged_runs_is_noise_and_hides_nothing_else(kind, seed):
    draw = random.Random(seed)

    def side(amount):
        def one(_):
            ids = [NOISE[kind](draw) for _ in range(10)]
            sent = [request("POST", headers={"x-id": id}, body=f'{{"cents": {amount}}}') for id in ids]
            return run(sent, "".join(f"order {id} paid\n" for id in ids), peak=2)

        return one

    assert compared(side(100), side(100)) is None
    assert "cents" in compared(side(100), side(200))


def test_noise_in_a_line_does_not_hide_the_rest_of_it():
    def side(status):
        return lambda number: run(output=f"{uuid.uuid4()} pid {1000 + number} status {status}\n42\n")

    assert compared(side(200), side(200)) is None
    assert "status 500" in compared(side(200), side(500))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("10 requests in 2.0 s", "10 requests in 0.2 s"),
        ("took 2", "took 0"),
        ("5 req/s, 200ms each", "50 req/s, 21ms each"),
        ('{"elapsed": 2.0}', '{"elapsed": 0.2}'),
        ("total: 2.0", "total: 0.2"),
        ("12:00:59,001 app.py:12 MainThread sent", "12:01:00,345 app.py:14 asyncio_0 sent"),
        ("<Response at 0x7f0011223344>", "<Response at 0x7f0055667788>"),
        ("a\nb", "b\na"),
        ("100%|##| 10/10 [00:02<00:00, 4.89it/s]", " 50%|# | 5/10 [00:00<00:00, 48.1it/s]"),
        ("INFO | __main__:main:14 - sent", "INFO | __main__:main:16 - sent"),
        (
            "Requests/sec: 5 elapsed_s=2.0 totalTimeMs: 2000",
            "Requests/sec: 50 elapsed_s=0.2 totalTimeMs: 200",
        ),
        ("===== 3 passed in 12.01s =====", "====== 3 passed in 0.21s ======"),
        ("['a', 'b', 'c']", "['c', 'a', 'b']"),
        ("app.py:3: MonkeyPatchWarning: late\nand more\n  patch_all()\nok", "ok"),
        ("ok", "x.py:9: DeprecationWarning: old\n  f()\nok"),
        (TRACEBACK.format("ValueError") + "ok", "ok"),
    ],
)
def test_what_a_cure_must_change_in_the_output_is_no_difference(before, after):
    assert sides(run(output=before, seconds=2), run(output=after, peak=10, seconds=0.2)) is None


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (
            "0 of 40 were wrong",
            "31 of 40 were wrong",
            "it prints `31 of 40 were wrong` where it printed `0 of",
        ),
        ("price 0.5", "price 0.25", "price 0.25"),
        ("total 2.00", "total 0.00", "total 0.00"),
        ("[('alice', 1), ('bob', 2)]", "[('alice', 2), ('bob', 1)]", "it prints"),
        ("alice,10,0", "alice,0,10", "it prints"),
        ("  | alice | 10 |", "  | alice | 0 |", "it prints"),
        ("ok", "ok\nok", "it prints `ok` 2 times, and 1 time without the change"),
        ("{'a': 1, 'b': 2}", "{'a': 2, 'b': 1}", "it prints"),
        ("ok", TRACEBACK.format("KeyError") + "ok", "it also prints a traceback of KeyError"),
        ("x" * 200 + " left", "x" * 200 + " right", "xx right` where it printed `...xx"),
    ],
)
def test_other_output_is_a_difference(before, after, said):
    assert said in sides(run(output=before, seconds=2), run(output=after, peak=10, seconds=0.2))


def test_a_running_number_may_move_only_under_an_edit_that_pairs_nothing_anew():
    before, after = run(output="1: a\n2: b\n"), run(output="1: b\n2: a\n", peak=2)
    assert sides(before, after, is_trusted=True) is None
    assert sides(before, after)
    assert sides(run(output="balance 1900"), run(output="balance 9100", peak=2), is_trusted=True)


@given(st.lists(st.text(string.ascii_letters + string.digits + " ,:", max_size=20), max_size=8), st.randoms())
def test_overlap_may_give_the_lines_in_any_order(lines, draw):
    def shuffled(_):
        return run(output="\n".join(draw.sample(lines, len(lines))), peak=2)

    assert compared(lambda _: run(output="\n".join(lines)), shuffled) is None


def test_a_librarys_log_may_change_but_may_not_gain_an_error():
    full = LibraryLog(text="Connection pool is full, discarding connection: %s", is_format=True)
    unclosed = LibraryLog(text="Unclosed client session", is_error=True)
    before = run(output="WARNING Connection pool is full, discarding connection: a.example\nok", logs=[full])
    assert sides(before, run(output="ok")) is None
    assert "logged" in sides(before, run(output="ok\nUnclosed client session", logs=[unclosed]))


def test_a_changed_library_may_send_other_default_headers_but_not_drop_the_users():
    def side(version, **headers):
        sent = request(headers={"user-agent": f"client/{version}", **headers})
        return run([sent], f"client/{version} is {version}", packages={"client": version})

    source = 'get(url, headers={"X-Tenant": t})'
    assert sides(side("1.0", accept="a"), side("2.0", accept="b"), source=source) is None
    assert "Accept" in sides(side("1.0", accept="a"), side("1.0", accept="b"), source=source)
    assert "X-Tenant" in sides(side("1.0", **{"x-tenant": "t"}), side("2.0"), source=source)
    assert "Authorization" in sides(side("1.0", authorization="k"), side("2.0"), source=source)


def test_the_connection_and_the_spelling_of_a_body_are_no_difference():
    def form(boundary):
        kind = {"content-type": f"multipart/form-data; boundary={boundary}"}
        return request("POST", headers=kind, body=f"--{boundary}\r\nx\r\n--{boundary}--")

    before = [request(headers={"connection": "close"}, body='{"a": 1, "b": 2}'), form("abc")]
    after = [request(url="lab:40001/get", body='{"b":2,"a":1}'), form("def")]
    after[1] = after[1]._replace(url="lab:40001/get")
    assert sides(run(before), run(after, port=40001)) is None


def test_answers_and_files_are_compared():
    served = run(answers=[answer('{"paid": true}'), answer('{"paid": false}')])
    said = sides(served, run(answers=[answer('{"paid": true}')] * 2))
    assert said == "the service's answer differs in the body's field paid, for 1 of 2 callers"
    assert "2 with 202" in sides(served, run(answers=[answer(status=202)] * 2))
    written = run(files={"out.csv": "a\nb\n"})
    assert sides(written, run(files={})) == "it no longer writes out.csv"
    assert "lacks 1 line" in sides(written, run(files={"out.csv": "a\n"}))
    assert sides(written, run(files={"out.csv": "b\na\n"}, peak=2)) is None
    assert sides(written, run(files=None)) is None


def test_after_a_failure_only_what_succeeded_is_compared():
    first, second, third = (request("POST", body=f"order {n}") for n in (1, 2, 3))
    before = run([first, second, third._replace(status=None)], "hello\n" + TRACEBACK.format("E"), **FAILED)
    assert sides(before, run([first, second, third, request()], "hello\ndone")) is None
    assert "differs in the body" in sides(before, run([first._replace(body="other"), second], "hello"))
    assert "3 times, and 2" in sides(before, run([first, first, second], "hello"))
    assert "hello" in sides(before, run([first, second], "goodbye"))
    assert sides(before, run([first, second], "goodbye"), source="try: go()\nfinally: report()") is None


def test_what_a_failing_run_prints_from_its_first_error_on_is_the_faults_own():
    output = f"hello\npool.RemoteTraceback:\n{TRACEBACK.format('E')}Removing descriptor: 6\n"
    assert sides(run(output=output, **FAILED), run(output="hello\n200")) is None


def test_a_hang_that_becomes_the_scripts_own_timeout_is_compared_as_a_failure():
    sent = [request(status=None)]
    timed_out = run(sent, TRACEBACK.format("timeout"), verdict="error", error="timeout: timed out")
    assert sides(run(sent, verdict="hang", exit_status=None), timed_out) is None


def test_unchanged_runs_that_a_race_spared_are_compared_in_full():
    def before(number):
        return run([request()], **FAILED) if number % 2 else run([request()] * 2)

    assert compared(before, lambda _: run([request()] * 2)) is None
    assert "3 times" in compared(before, lambda _: run([request()] * 3))


def cookies(flags, peak=1):
    return run(peak=peak, had_cookie={"GET /get": [flag == "c" for flag in flags]})


@pytest.mark.parametrize(
    ("before", "after", "peak", "said"),
    [
        ("...", ".cc", 1, "sent with others: in 2 of 3 requests for GET /get, and 0 without"),
        (".c" * 10, "...." + "c" * 16, 4, "sent with others"),
        (".cc", "...", 1, "no longer sent back"),
        (".ccc", "....", 4, None),  # they now overlap
        ("......" + "c" * 14, "..." + "c" * 17, 6, None),  # one jar on both sides
        ("....", "....", 1, None),
    ],
)
def test_cookies_show_which_requests_share_a_jar(before, after, peak, said):
    found = callers.difference(cookies(before, peak), cookies(after, peak))
    assert said in found if said else found is None


def test_the_callers_marks_show_what_reaches_another():
    marks = [f"tlslabcallera{letter}" for letter in "abc"]

    def service(sent, answered):
        answers = [answer(body, caller=mark) for mark, body in zip(marks, answered, strict=True)]
        return run([request(headers={"authorization": mark}) for mark in sent], answers=answers)

    right = service(marks, marks)
    assert callers.difference(right, service(marks[::-1], marks)) is None
    assert "2 of 3 callers got an answer with" in callers.difference(right, service(marks, marks[:1] * 3))
    assert "from 1 caller, 3 times" in callers.difference(right, service(marks[:1] * 3, marks))
    assert "3 of 3 callers no longer" in callers.difference(right, service(marks, ["public"] * 3))


def test_callers_differ_in_the_headers_that_the_service_names():
    source = """request.headers.get("Shop"), META["HTTP_X_ORG"], "X-Forwarded-For", headers["Accept"]
def route(request: Request, team_id: str = Header(None)): ..."""
    cell = callers.provoking(Cell(Label("app"), Recipe("3.12"), load=Load(url="http://localhost/")), source)
    assert cell.server.sets_cookies and cell.load.caller_headers[-3:] == ("Shop", "Team-Id", "X-Org")


NOON = 1_798_718_400 + 600  # 12:10 UTC


def posted(body, began=NOON, **headers):
    one = run([request("POST", headers=headers, body=json.dumps(body))], peak=2)
    return one.but(server=one.server.model_copy(update={"began": began}))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"to": 2012345678}, {"to": 1987654321}),
        ({"to": "0x" + "ab" * 20}, {"to": "0x" + "cd" * 20}),
        ({"start": "2027-01-05T09:00:00"}, {"start": "2027-01-05T17:00:00"}),
        ({"ttl": "3600s"}, {"ttl": "5s"}),
        ({"duration": 30}, {"duration": 90}),
        ([{"to": "a", "n": 1}, {"to": "b", "n": 2}], [{"to": "a", "n": 2}, {"to": "b", "n": 1}]),
    ],
)
def test_data_that_looks_like_noise_is_compared(before, after):
    assert "POST /get differs" in sides(posted(before), posted(after), is_trusted=True)


def test_the_moment_of_the_run_and_the_order_of_a_batch_are_no_difference():
    before = posted({"at": "2026-12-31T13:10:59", "ts": NOON, "elapsedMs": 2000, "ids": [{"a": 1}, {"a": 2}]})
    after = posted(
        {"at": "2026-12-31T13:11:00", "ts": NOON + 1, "elapsedMs": 200, "ids": [{"a": 2}, {"a": 1}]}
    )
    assert sides(before, after) is None


@pytest.mark.parametrize("key", ["None", "0b7e8e0c-5f0e-4d0a-9c55-0d5d2f6a3a11"])
def test_a_key_that_was_new_for_each_request_must_stay_so(key):
    def sent(keys):
        return run([request("POST", headers={"idempotency-key": str(one)}) for one in keys])

    assert "Idempotency-Key" in compared(
        lambda _: sent(uuid.uuid4() for _ in range(5)), lambda _: sent([key] * 5)
    )


def test_another_user_agent_excuses_no_change_of_account():
    before, after = (posted({}, **{"user-agent": one, "stripe-account": one}) for one in "ab")
    assert "Stripe-Account" in sides(before, after)


def test_a_quoted_line_hides_the_credentials_of_the_requests():
    sent = [request(headers={"authorization": "Bearer k9f8a7d6c5b4"})]
    said = sides(run(sent, "k9f8a7d6c5b4 is alice"), run(sent, "k9f8a7d6c5b4 is bob"))
    assert said == "it prints `**** is bob` where it printed `**** is alice`"


def test_a_name_of_random_letters_is_not_shown():
    said = sides(posted({"qHxTrbNwKzLmPdVs": 1, "userId": 1}), posted({"qHxTrbNwKzLmPdVs": 2, "userId": 1}))
    assert said == "POST /get differs in the body, in 1 request"


def test_an_echo_of_the_connections_headers_is_no_difference():
    before = run([request(headers={"connection": "close"})], "{'Host': 'a', 'Connection': 'close', 'X': '1'}")
    assert sides(before, run([request()], "{'Host': 'a', 'X': '1'}")) is None


def test_a_short_message_of_a_library_hides_no_line_of_the_program():
    logs = [LibraryLog(text="Retrying")]
    assert sides(run(output="INFO Retrying\nok", logs=logs), run(output="ok")) is None
    assert sides(run(output="Retrying order 1", logs=logs), run(output="Retrying order 2"))


def test_a_log_in_columns_is_read_by_its_messages():
    logs = [LibraryLog(text="Processing request of type %s", is_format=True)]
    theirs = f"[12/31/26 13:36:24] INFO     Processing request of type    server.py:624\n{' ' * 29}Listing\n"
    before = run(output=f"{theirs * 4}{' ' * 20}INFO     paid 3", logs=logs)
    assert sides(before, run(output=f"{theirs}[12/31/26 13:36:25] INFO     paid 3")) is None
    assert "paid 9" in sides(before, run(output=f"{theirs}{' ' * 20}INFO     paid 9"))


def test_the_indentation_of_a_file_counts():
    assert sides(run(files={"a.yml": "a:\n  b: 1"}), run(files={"a.yml": "a:\nb: 1"}))
