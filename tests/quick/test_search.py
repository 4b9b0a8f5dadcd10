"""The choice of fixes, and the searches over a freeze, against the fake runner."""

import random
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_runner import CELL, FAILED, OK, UNBUILT, FakeRunner, baseline, pin, pinned, result, searched
from tlslab import fixes
from tlslab.base.errors import LabError
from tlslab.fixes.candidate import Candidate, sources
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.records import fix_of
from tlslab.fixes.safety import Safety
from tlslab.fixes.versions import freeze_search
from tlslab.results.model import Frame
from tlslab.search import reduction
from tlslab.search.proof import Prover
from tlslab.search.runner import Run
from tlslab.spec.cell import Recipe
from tlslab.spec.change import CodeFirst, OtherPython, Removal, SourceEdit

NAMES = [f"p{number}==1" for number in range(12)]
some_names = st.sets(st.sampled_from(NAMES), min_size=1, max_size=4)


def names_of(search):
    return [fix.name for fix in search.standings.fixes]


def test_an_equal_run_is_made_once_and_a_fresh_one_again():
    runner = FakeRunner(lambda cell: OK)
    runner.results([Run(CELL), Run(CELL.derived("other", "control")), Run(CELL, 1)])
    assert [run.number for run in runner.made] == [0, 1]


@given(st.sets(st.sampled_from(NAMES)), st.sets(st.sampled_from(NAMES)), st.permutations(NAMES))
def test_exactly_the_listed_changes_that_cure_are_proven(cures, unbuildable, order):
    search, _ = searched(
        lambda cell: UNBUILT if pinned(cell) & unbuildable else OK if pinned(cell) & cures else FAILED,
        [pin(name) for name in order],
    )
    assert names_of(search) == [name for name in order if name in cures - unbuildable]
    assert {t.name for t in search.standings.trials if fix_of(t, None).outcome == "not tried"} == unbuildable


def test_the_least_invasive_fix_comes_first_and_one_that_weakens_security_last():
    listed = [
        Candidate("weak", (CodeFirst("weak()"),), safety=Safety.of_process(["old ciphers"])),
        pin("a==1"),
        Candidate("remove", (Removal("b"),)),
        Candidate("code", (CodeFirst("fix()"),)),
    ]
    search, _ = searched(lambda cell: FAILED if cell == CELL else OK, listed)
    assert names_of(search) == ["code", "remove", "a==1", "weak"]


@pytest.mark.parametrize("wants_patch", [False, True])
@pytest.mark.parametrize(
    ("cures", "safety", "expected"),
    [
        (["pasted", "edit"], Safety(), ["edit"]),
        (["pasted"], Safety(), ["pasted"]),
        (["pasted", "edit"], Safety(cautions=("callers share cookies",)), ["pasted", "edit"]),
    ],
)
def test_a_remedy_pasted_into_a_commands_file_gives_way_to_a_safe_edit(cures, safety, expected, wants_patch):
    def edit(name, **fields):
        return Candidate(name, (SourceEdit(f"{name}.py", b"", b"fix()\n"),), **fields)

    search, _ = searched(
        lambda cell: OK if any(f"{name}.py" in dict(cell.workload.edits) for name in cures) else FAILED,
        [edit("pasted", is_pasted=True)],
        lambda _: [edit("edit", safety=safety)],
        wants_patch=wants_patch,
    )
    assert names_of(search) == expected


@given(st.lists(st.floats(0.01, 1), min_size=12, max_size=12, unique=True), some_names)
def test_the_search_ends_at_the_most_promising_cure(shares, cures):
    offers = sorted(
        (pin(n, priority=Priority(Tier.LIKELY, share=p)) for n, p in zip(NAMES, shares, strict=True)),
        key=lambda c: c.priority.key,
    )
    search, _ = searched(lambda cell: OK if pinned(cell) & cures else FAILED, propose=lambda _: offers)
    best = next(offer for offer in offers if offer.name in cures)
    assert (names_of(search), search.summary.ended) == ([best.name], "fix")
    assert search.summary.tried == offers.index(best) + 1


@given(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3, unique=True))
def test_each_new_fault_leads_to_a_further_step_and_every_part_of_the_fix_is_needed(chain):
    def behave(cell):
        missing = [name for name in chain if name not in pinned(cell)]
        return result("error", f"ImportError: {'x' * (1 + chain.index(missing[0]))}") if missing else OK

    search, _ = searched(behave, propose=lambda _: map(pin, NAMES), faulty=behave(CELL))
    assert pinned(search.standings.fixes[0].cell) == set(chain)


@given(some_names)
def test_a_group_that_cures_is_reduced_to_what_is_needed(needed):
    search, _ = searched(
        lambda cell: OK if needed <= pinned(cell) else FAILED, propose=lambda _: [pin(*NAMES)]
    )
    assert [pinned(fix.cell) for fix in search.standings.fixes] == [needed]


def test_a_pin_stays_if_the_others_conflict_without_it():
    def behave(cell):
        return (
            result(conflicts=[] if "b==1" in pinned(cell) else ["a needs b"])
            if "a==1" in pinned(cell)
            else FAILED
        )

    search, _ = searched(behave, propose=lambda _: [pin("a==1", "b==1", "c==1")])
    assert pinned(search.standings.fixes[0].cell) == {"a==1", "b==1"}


@given(st.integers(1, 30))
def test_the_smallest_move_is_preferred(first_good):
    offer = pin("a==30", smaller=lambda: [pin(f"a=={version}") for version in range(1, 30)])
    search, runner = searched(
        lambda cell: OK if any(int(text[3:]) >= first_good for text in pinned(cell)) else FAILED,
        propose=lambda _: [offer],
    )
    assert names_of(search) == [f"a=={first_good}"] and len(runner.environments) <= 7


def test_a_caution_survives_reduction_and_combination():
    def behave(cell):
        if "a==1" not in pinned(cell):
            return FAILED
        return OK if pinned(cell) & {"c==1", "c==2"} else result("error", "ImportError: c")

    offers = [
        pin("a==1", "b==1", safety=Safety.caution("Mind a"), note="a and b go together"),
        pin("c==2", safety=Safety.caution("Mind c"), smaller=lambda: [pin("c==1")]),
    ]
    (fix,) = searched(behave, propose=lambda _: offers)[0].standings.fixes
    assert (fix.name, fix_of(fix, None).cautions) == ("a==1 and c==1", ["Mind a.", "Mind c."])


def test_the_whole_move_stays_a_fix_if_the_index_cannot_give_the_lesser_ones():
    def smaller():
        raise LabError("the index does not answer")

    offers = [pin("a==2", smaller=smaller)]
    assert names_of(searched(lambda c: OK if pinned(c) else FAILED, propose=lambda _: offers)[0]) == ["a==2"]


def test_a_higher_tier_comes_first_and_then_a_lower_rank():
    likely = Priority(Tier.LIKELY)
    order = [likely, likely.after(50), likely.lower(), likely.lower(3), likely.lower(4), likely.lower(5)]
    keys = [priority.key for priority in (Priority(Tier.EVIDENT, 99), *order, Priority(Tier.LAST_RESORT))]
    assert keys == sorted(set(keys))


def test_after_a_setting_that_weakens_only_a_narrower_setting_is_tried():
    def setting(name, exposure):
        return pin(name, priority=Priority(Tier.TLS_SETTING), safety=Safety.of_setting("weak", exposure))

    offers = [setting("wide==1", 5), setting("wider==1", 9), setting("narrow==1", 2), pin("package==1")]
    search, runner = searched(lambda cell: OK if pinned(cell) else FAILED, propose=lambda _: offers)
    assert (names_of(search), search.summary.ended) == (["narrow==1", "wide==1"], "fix")
    assert {name for run in runner.made for name in pinned(run.cell)} == {"wide==1", "narrow==1"}


def test_a_new_source_is_one_module(tmp_path, monkeypatch):
    (tmp_path / "new_source.py").write_text("BEST = 'its best'\npropose = iter\n")
    known = sources()
    monkeypatch.setattr(fixes, "__path__", [*fixes.__path__, str(tmp_path)])
    found = sources()
    del sys.modules["tlslab.fixes.new_source"], fixes.new_source
    assert known and [source.best for source in found if source not in known] == ["its best"]


def test_the_search_goes_on_past_a_fix_that_no_diff_can_hold():
    offers = [Candidate("Python 3.11", (OtherPython("3.11"),), Priority(Tier.LIKELY)), pin("a==1")]
    search, _ = searched(lambda cell: FAILED if cell == CELL else OK, propose=lambda _: offers)
    assert names_of(search) == ["a==1", "Python 3.11"]


@pytest.mark.parametrize(
    ("budget", "ended", "tried"), [(0, "off", 1), (3, "budget", 4), (99, "exhausted", 13)]
)
def test_the_budget_bounds_the_search_but_not_the_listed_changes(budget, ended, tried):
    search, _ = searched(lambda cell: FAILED, [pin("listed==1")], lambda _: map(pin, NAMES), budget=budget)
    assert (search.summary.ended, search.summary.tried) == (ended, tried)
    assert search.summary.next == (NAMES[3:8] if ended == "budget" else [])


def test_a_refused_candidate_is_reported_and_never_run():
    offer = Candidate("widen the lock", (), refused="the lock is yours")
    search, runner = searched(lambda cell: FAILED, propose=lambda _: [offer])
    fix = fix_of(search.standings.trials[0], None)
    assert (fix.outcome, fix.detail, fix.runs) == ("not tried", "the lock is yours", 0)
    assert {run.cell for run in runner.made} == {CELL}


def test_a_candidate_without_an_observation_is_not_tried_and_one_with_it_records_it():
    offers = [pin("blind==1"), pin("a==2", observation="a raised it", smaller=lambda: [pin("a==1")])]
    search, _ = searched(
        lambda cell: OK if pinned(cell) else FAILED, propose=lambda _: offers, observation=""
    )
    assert [(t.name, fix_of(t, None).observation) for t in search.standings.trials] == [
        ("a==1", "a raised it")
    ]


def test_a_source_learns_which_of_its_candidates_left_the_fault_as_it_was():
    def propose(context):
        return (pin(name) for name in NAMES if len(context.fruitless) < 3)

    assert 3 <= searched(lambda cell: FAILED, propose=propose)[0].summary.tried <= 5


def test_the_users_own_error_ends_the_search_with_its_reason_and_no_run():
    line = Frame(file="app.py", line=4, code="raise Sold()", owner="script")
    faulty = result("error", "Sold", error_stack=[line])
    search, runner = searched(lambda cell: faulty, propose=lambda _: [], faulty=faulty)
    assert runner.made == [] and "your own code, at app.py:4" in search.summary.reason


def test_a_safer_edit_for_the_users_own_fault_is_sought_for_six_changes_at_most():
    line = Frame(file="app.py", line=4, code="raise Sold()", owner="script")
    faulty = result("error", "Sold", error_stack=[line])
    offers = [pin("cure==1", safety=Safety.caution("Mind it")), *map(pin, NAMES)]
    search, _ = searched(lambda c: OK if "cure==1" in pinned(c) else faulty, [], lambda _: offers, faulty)
    assert (names_of(search), search.summary.tried) == (["cure==1"], 6)


def test_an_index_that_does_not_answer_is_reported():
    def propose(context):
        yield pin("a==1")
        raise LabError("the index does not answer")

    assert searched(lambda cell: FAILED, propose=propose)[0].summary.problems == ["the index does not answer"]


@given(st.integers(0, 12), st.randoms(use_true_random=False), st.booleans())
def test_a_reduced_set_holds_and_needs_each_part_whatever_the_test(count, chance, coupled):
    answers = {tuple(range(count)): True}

    def holds(chosen):
        return answers.setdefault(tuple(chosen), chance.random() < 0.3)

    kept = reduction.needed(range(count), holds, coupled)
    assert holds(kept) and not any(holds([item for item in kept if item != gone]) for gone in kept)


FORTY = [f"p{number:02}" for number in range(40)]
BAD = CELL.but(environment=Recipe("3.12", requirements=tuple(f"{name}==2" for name in FORTY)))


def blamed(behave):
    """`behave` takes the names that are back at their good version."""
    runner = FakeRunner(
        lambda cell: behave({text[:3] for text in cell.environment.requirements if "==1" in text})
    )
    lines = freeze_search.differences(dict.fromkeys(FORTY, "1"), dict.fromkeys(FORTY, "2"))
    prover, bad = Prover(runner), baseline(cell=BAD)
    prover.begin_rate(bad)()
    found = freeze_search.culprits(prover, bad, lines)
    return found.is_fix and {change.target for change in found.changes}, runner


@settings(max_examples=20)
@given(st.sets(st.sampled_from(FORTY), min_size=2, max_size=2))
def test_two_culprits_among_forty_pins_take_at_most_24_environments(culprits):
    found, runner = blamed(lambda back: OK if culprits <= back else FAILED)
    assert found == culprits and len(runner.environments) + 1 <= 24


@settings(max_examples=20)
@given(st.lists(st.sampled_from(FORTY), min_size=4, max_size=4, unique=True), st.booleans())
def test_blame_steps_round_mixtures_that_break_in_another_way(names, is_unbuilt):
    culprit, *coupled = names
    other = UNBUILT if is_unbuilt else result("error", "ImportError: mixed")

    def behave(back):
        return other if 0 < len(back & set(coupled)) < 3 else OK if culprit in back else FAILED

    assert blamed(behave)[0] == {culprit}


def test_blame_is_not_misled_by_a_fault_that_comes_and_goes():
    chance = random.Random(3)
    answers = [
        blamed(lambda back: OK if "p17" in back or chance.random() < 0.4 else FAILED)[0] for _ in range(50)
    ]
    assert answers.count({"p17"}) >= 35 and all("p17" in answer for answer in answers if answer)


@settings(max_examples=20)
@given(st.sets(st.sampled_from(FORTY), max_size=6))
def test_shrinking_keeps_exactly_the_packages_that_the_fault_needs(needed):
    faulty = FAILED.but(packages=dict.fromkeys(FORTY, "2"))
    runner = FakeRunner(
        lambda cell: result("error", "ImportError") if needed & set(cell.environment.skip) else FAILED
    )
    assert (
        set(FORTY) - {line.name for line in freeze_search.needless(runner, baseline(faulty, BAD))} == needed
    )


@pytest.mark.parametrize(("owner", "ends_at_once"), [("script", True), ("package", False)])
def test_a_remedy_that_only_uncovers_the_users_own_queue_ends_the_search(owner, ends_at_once):
    def slow(kind, *stack):
        return result("serial", findings=[{"kind": kind, "text": "", "seconds": 1, "stack": stack}])

    line = Frame(file="app.py", line=4, code="with lock:", owner="script")
    blocked = slow("blocking", line, Frame(file="wire/wait.py", line=1, owner="package"))
    queued = slow("queueing", Frame(file="app.py" if owner == "script" else "wire/a.py", line=3, owner=owner))
    search, _ = searched(
        lambda cell: queued if "remedy" in pinned(cell) else blocked,
        listed=[pin("remedy")],
        propose=lambda context: [pin("other")] if context.result is blocked or owner == "package" else [],
        faulty=blocked,
    )
    assert (search.summary.tried == 1) == ("app.py:3" in search.summary.reason) == ends_at_once
