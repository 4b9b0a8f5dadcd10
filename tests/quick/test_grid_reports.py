"""The axes that a user types, the names of outcomes, and a grid's sentences, table and Markdown."""

import json
import random

import pytest

from fake_runner import result
from grid_accounts import account, results
from replay import tlslab
from tlslab.analysis.outcome import outcome_of
from tlslab.base.errors import UsageError
from tlslab.reports import markdown, merge
from tlslab.reports.matrix import own_cell, sentences
from tlslab.reports.matrix.account import covers
from tlslab.reports.matrix.table import table_of
from tlslab.spec.axes import read_axes

RELEASES = ["none", "1", "2", "3", "4", "5"]


@pytest.mark.parametrize("typed", ["a=1,2..3", "a==1, 2 .. 3", " a = 1 2..3,"])
def test_an_axis_is_read_as_people_type_it(typed):
    (axis,) = read_axes([typed])
    assert (axis.name, axis.values) == ("a", ("1", "2..3"))


def test_a_name_that_comes_twice_is_one_axis():
    (axis,) = read_axes(["Gevent_OpenSSL=none", "gevent-openssl=1.2"])
    assert (axis.name, axis.values) == ("Gevent_OpenSSL", ("none", "1.2"))


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        (["gevent"], "should be NAME=VALUE"),
        (["gevent>=20"], "should be NAME=VALUE"),
        (["gevent=20.."], "with both ends"),
        (["gevent=latest"], "is not a version"),
        (["python=none"], "one looks like 3.7"),
        (["a/b=1"], "is not python, openssl, server"),
        ([f"a{number}=1" for number in range(13)], "the limit is 12"),
        (["a=" + ",".join(map(str, range(201)))], "the limit is 200"),
        ([f"a{number}=1,2,3,4" for number in range(9)], "262,144 cells"),
    ],
)
def test_a_bad_axis_is_refused(typed, said):
    with pytest.raises(UsageError, match=said):
        read_axes(typed)


@pytest.mark.parametrize(
    ("outcome", "errors"),
    [
        (
            "error: RecursionError",
            ["RecursionError: maximum recursion depth exceeded while calling a Python object"],
        ),
        ("error: RecursionError", ["RuntimeError: maximum recursion depth exceeded"]),
        (
            "error: no module six",
            ["ImportError: No module named six", "ModuleNotFoundError: No module named 'six'"],
        ),
        ("error: no recv_into", ["AttributeError: 'Connection' object has no attribute 'recv_into'"]),
        (
            "error: CERTIFICATE_VERIFY_FAILED",
            [
                "requests.exceptions.SSLError: [SSL: CERTIFICATE_VERIFY_FAILED] failed (_ssl.c:1056)",
                "SSLError: Error([('SSL routines', 'tls_process', 'certificate verify failed')])",
            ],
        ),
        ("error: KeyError", ["KeyError: 'order-17'", "KeyError: 'order-eighteen'"]),
        ("error: an exit status", ["exit status 3: a line of output"]),
    ],
)
def test_one_cause_has_one_name(outcome, errors):
    assert {outcome_of(result("error", error)) for error in errors} == {outcome}


@pytest.mark.parametrize(
    ("faulty", "said"),
    [
        (["none"], "is not installed"),
        (["1", "2", "3", "4", "5"], "is installed"),
        (["1", "2"], "is 2 or earlier"),
        (["none", "1", "2"], "is not installed or is 2 or earlier"),
        (["3"], "is 3"),
        (["2", "3"], "is 2 or 3"),
        (["2", "3", "4"], "is 2 to 4"),
        (["4", "5"], "is 4 or later"),
    ],
)
def test_a_range_in_words(faulty, said):
    (rule,) = account({"lib": RELEASES}, lambda values: "hang" if values["lib"] in faulty else "ok").rules
    assert (rule.text, rule.ranges) == (f"hang exactly when lib {said}", {"lib": faulty})


def test_two_rules_for_one_outcome_are_exact_only_together():
    found = account({"lib": RELEASES}, lambda values: "hang" if values["lib"] in ("1", "4") else "ok")
    assert sorted(rule.text for rule in found.rules) == ["hang when lib is 1", "hang when lib is 4"]
    assert sentences.coverage(found) == "All 6 possible cells ran. These rules hold exactly."


def test_a_grid_with_no_healthy_cell_says_so():
    found = account(
        {"lib": RELEASES}, lambda values: "hang" if values["lib"] == "5" else "serial", {"lib": "1"}
    )
    assert [rule.text for rule in found.rules] == ["hang exactly when lib is 5", "serial in every other cell"]
    assert own_cell.nearest(found) == "Your own cell is serial. No cell is healthy."


def test_the_nearest_cell_changes_a_pin_before_the_interpreter():
    axes = {"python": ["3.8", "3.9"], "lib": RELEASES[1:]}
    found = account(
        axes,
        lambda values: "ok" if values["python"] == "3.9" or values["lib"] == "5" else "hang",
        {"python": "3.8", "lib": "1.5"},
    )
    assert own_cell.nearest(found) == "The nearest healthy cell to yours has lib 5 (you have 1.5)."


def random_account(seed):
    chance = random.Random(seed)
    axes = {
        name: RELEASES[chance.randrange(2) : chance.randint(3, 6)] for name in "abcd"[: chance.randint(1, 4)]
    }

    def box():
        ends = {
            name: sorted(chance.choices(range(len(axes[name])), k=2))
            for name in axes
            if chance.random() < 0.6
        }
        return {name: axes[name][low : high + 1] for name, (low, high) in ends.items()}

    boxes = [(outcome, box()) for outcome in (None, "serial", "error: A", "error: B")]

    def outcome(values):
        held = (name for name, box in boxes if box and all(values[axis] in box[axis] for axis in box))
        return next(held, "ok")

    return account(axes, outcome, runs=lambda _: chance.random() < 0.7)


def is_named(value, text, values):
    for part in text.split(", "):
        low, _, high = part.partition("..")
        if part == "any" or values.index(low) <= values.index(value) <= values.index(high or low):
            return True
    return False


@pytest.mark.parametrize("seed", range(60))
def test_the_rules_and_the_table_give_each_cell_its_verdict(seed):
    found = random_account(seed)
    table, axes = table_of(found, most_columns=0), {axis.name: axis.values for axis in found.matrix.axes}
    for cell in found.possible if found.rules else ():
        stated = {rule.verdict for rule in found.rules if not rule.rest and covers(rule, cell)}
        assert (stated or {found.matrix.otherwise.partition(":")[0]}) == {cell.verdict}
        if table:
            (*names, _), *rows = table.rows
            (mark,) = (
                mark
                for *texts, mark in rows
                if all(is_named(cell.values[n], text, axes[n]) for n, text in zip(names, texts, strict=True))
            )
            assert mark.startswith(cell.verdict) and not (cell.ran and mark.endswith("?"))


def test_the_markdown_of_a_grid_that_fits_no_rule_fits_an_issue():
    chance, values = random.Random(0), list(map(str, range(12)))
    found = account(dict.fromkeys("abc", values), lambda _: chance.choice(["ok", "error: <b>@all</b>"]))
    text = markdown.markdown(merge.shared([results(found)], "/home/user"))
    assert len(text.encode()) <= markdown.MOST_BYTES and "<b>" not in text and "@all" not in text
    assert "fits no rule" in text and "exact" not in text


def test_a_result_file_whose_grid_lacks_cells_is_refused(tmp_path):
    document = results(account({"lib": RELEASES}, lambda _: "ok")).model_dump()
    (tmp_path / "cut.json").write_text(json.dumps(document | {"grid": document["grid"][1:]}))
    assert "cut.json is damaged" in tlslab("report", tmp_path / "cut.json", status=2).err
