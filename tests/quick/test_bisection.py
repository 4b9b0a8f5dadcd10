import math

from hypothesis import given
from hypothesis import strategies as st

from judgements import judgement
from tlslab.analysis.ends import cpu_criterion, criterion_of
from tlslab.results.model import Comparison, Ratio
from tlslab.search.boundary import first_change, search

middles = st.lists(st.sampled_from(["good", "bad", "unbuilt", "other"]), max_size=30)


def cell(verdict="ok", **fields):
    return judgement(verdict=verdict, **fields)


@given(middles)
def test_the_answer_is_a_change_with_nothing_testable_inside(middle):
    sides = ["good", *middle, "bad"]
    asked = []
    good, bad = search(len(sides), lambda index: asked.append(index) or sides[index])
    assert (sides[good], sides[bad]) == ("good", "bad")
    assert good < bad and set(sides[good + 1 : bad]) <= {"unbuilt", "other"}
    assert len(asked) == len(set(asked))


@given(st.integers(1, 300), st.integers(1, 300))
def test_one_change_is_found_in_logarithmic_steps(goods, bads):
    sides = ["good"] * goods + ["bad"] * bads
    asked = []
    assert search(len(sides), lambda index: asked.append(index) or sides[index]) == (goods - 1, goods)
    assert len(asked) <= math.ceil(math.log2(len(sides)))


@given(middles)
def test_running_all_finds_the_first_change(middle):
    sides = ["good", *middle, "bad"]
    good, bad = first_change(sides)
    assert "bad" not in sides[:bad] and sides[good] == "good" and "good" not in sides[good + 1 : bad]


def test_what_differs_between_the_ends_is_what_counts():
    assert criterion_of(cell("concurrent"), cell("serial")).name == "the verdict"
    assert criterion_of(cell("error", error="A: x"), cell("error", error="B: x")).name == "the error"
    assert criterion_of(cell(ca_loads=1), cell(ca_loads=30)).name == "the number of CA loads"
    assert criterion_of(cell("error", error="A: port 1"), cell("error", error="A: port 22")) is None
    assert criterion_of(cell(), cell()) is None


def test_another_error_is_like_neither_end():
    criterion = criterion_of(cell(), cell("error", error="RecursionError: deep"))
    assert criterion.side(cell("error", error="ImportError: no")) == "other"
    assert criterion.side(cell("unbuilt")) == "unbuilt"


def test_cpu_must_differ_both_clearly_and_much():
    assert cpu_criterion(cell(), Ratio(value=3, low=0.9, high=10)) is None
    assert cpu_criterion(cell(), Ratio(value=1.05, low=1.04, high=1.06)) is None
    for end, near_bad, near_good in ((10, 4, 2), (0.1, 0.2, 0.8)):
        criterion = cpu_criterion(cell(), Ratio(value=end, low=end * 0.9, high=end * 1.1))
        steps = [cell(comparison=Comparison(baseline="a", cpu=Ratio(value=v))) for v in (near_bad, near_good)]
        assert [criterion.side(step) for step in steps] == ["bad", "good"]
