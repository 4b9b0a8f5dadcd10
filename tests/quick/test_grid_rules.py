"""The search for a grid's rules, played against real and synthetic grids whose labels are known."""

import itertools
import os
import random
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

import grid_simulation as simulation
from grid_simulation import HEALTHY, Grid, labelled, play, played
from tlslab.search.grids.exploration import Exploration
from tlslab.search.grids.fitting import MOST_CLAUSES
from tlslab.search.grids.rules import Rule, conclude
from tlslab.search.grids.space import Space

GRIDS = Path(__file__).parents[1] / "grids"
BLOG = simulation.recorded(GRIDS / "blog")
UNLESS = simulation.recorded(GRIDS / "pyopenssl-unless-gevent-openssl")


def grid_of(sizes, *rules, unordered=(), is_possible=lambda point: True):
    points = list(filter(is_possible, itertools.product(*map(range, sizes))))
    return Grid(sizes, [axis not in unordered for axis in range(len(sizes))], labelled(points, rules))


def from_every_cell(grid):
    return conclude(grid.space(), {point: [label] for point, label in grid.truth.items()}, {HEALTHY})


def explored(space, label_of, **options):
    exploration, rounds = Exploration(space, {HEALTHY}, **options), []
    while points := exploration.next_runs():
        assert len(set(points)) == len(points) <= 500
        rounds.append(points)
        for point in points:
            exploration.record(point, label_of(point))
    return exploration, rounds


def assert_rules_give_labels(conclusion):
    points = list(conclusion.labels)
    for rule in conclusion.rules:
        held = [point for point, label in labelled(points, [rule], "").items() if label]
        assert {conclusion.labels[point] for point in held} == {rule.label}
    stated = labelled(points, conclusion.rules, conclusion.otherwise)
    assert [point for point in points if stated[point] != conclusion.labels[point]] == conclusion.unexplained


def test_the_blog_has_one_rule():
    outcome = play(BLOG)
    assert outcome.conclusion.rules == [Rule("serial", {2: (1, 2), 3: (0, 1)}, ())]
    assert outcome.conclusion.otherwise == HEALTHY
    assert not outcome.conclusion.is_exact
    assert outcome.exploration.checked >= 3


def test_the_blog_takes_few_cells_and_rounds_in_any_order_of_axes():
    for seed in range(8):
        outcome = play(simulation.rearranged(BLOG, seed))
        assert outcome.is_right
        assert outcome.cells <= 42 and outcome.runs <= 48 and outcome.rounds <= 4


def test_an_exception_is_stated_as_unless():
    conclusion = play(UNLESS).conclusion
    assert conclusion.rules == [Rule("serial", {1: (1, 2), 2: (0, 1)}, ({0: (0,), 3: (1,)},))]
    assert conclusion.is_exact


@pytest.mark.parametrize("added", [(2,), (3,), (2, 3)])
def test_an_exception_is_found_without_running_every_cell(added):
    grid = simulation.rearranged(UNLESS, 0, added)
    outcome = play(grid)
    assert outcome.is_right and outcome.cells < len(grid.truth)
    assert [len(rule.unless) for rule in outcome.conclusion.rules] == [1]


def test_two_rules_that_share_a_condition_are_one_with_two_exceptions():
    rule = Rule("serial", {1: (1,)}, ({0: (0,), 2: (1,)}, {2: (1,), 3: (1,)}))
    (found,) = from_every_cell(grid_of([2, 2, 2, 2], rule, unordered=[3])).rules
    assert found.box == rule.box and sorted(map(sorted, found.unless)) == [[0, 2], [2, 3]]


@pytest.mark.parametrize("sizes", [[150], [90, 3], [70, 4, 5]])
def test_one_bad_release_among_many_is_found(sizes):
    for release in (7, 33, 61):
        assert play(grid_of(sizes, Rule("error", {0: (release,)}, ()))).is_right


def test_a_fault_that_seems_masked_is_followed_past_its_cells():
    """Old releases alone are possible at the first value, so only that corner tells the two apart."""
    serial = Rule("serial", {1: (1, 2), 2: (0, 1)}, ({0: (0,), 3: (1,)},))
    grid = grid_of(
        [7, 6, 7, 2, 4],
        serial,
        Rule("error", {0: tuple(range(1, 7))}, ()),
        is_possible=lambda point: point[0] > 0 or (point[1] < 3 and point[2] < 4),
    )
    assert all(play(simulation.rearranged(grid, seed)).is_right for seed in range(6))


def test_a_masked_fault_is_one_rule_after_the_one_that_masks_it():
    serial = Rule("serial", {1: (1,), 2: (0, 1)}, ())
    grid = grid_of([4, 2, 4], serial, Rule("error", {0: (1, 2, 3)}, ()))
    assert from_every_cell(grid).rules == [serial, Rule("error", {0: (1, 2, 3)}, (serial.box,))]


def test_a_masked_fault_shows_in_the_exception_of_its_mask():
    serial = Rule("serial", {1: (1, 2), 2: (0, 1)}, ({3: (1,), 4: (0,)},))
    conclusion = from_every_cell(grid_of([3, 3, 3, 2, 2], serial, Rule("error", {0: (1, 2)}, ())))
    assert conclusion.rules[0] == serial and len(conclusion.rules) <= 3
    assert_rules_give_labels(conclusion)


def test_a_rule_may_have_two_exceptions():
    rule = Rule("serial", {0: (1, 2), 1: (0, 1)}, ({2: (1,), 3: (1,)}, {4: (0,), 5: (0,)}))
    [found] = from_every_cell(grid_of([3, 3, 2, 2, 2, 2], rule)).rules
    assert found.box == rule.box and sorted(found.unless, key=min) == list(rule.unless)


def test_a_bound_stops_where_the_possible_cells_do():
    crash = Rule("crash", {0: (1, 2), 1: (0,)}, ())
    grid = grid_of([3, 3, 2], crash, is_possible=lambda point: point[:2] != (2, 0))
    assert from_every_cell(grid).rules == [Rule("crash", {0: (1,), 1: (0,)}, ())]


def test_a_condition_that_excludes_no_possible_cell_is_dropped():
    crash = Rule("crash", {0: (0, 1), 1: (0,)}, ())
    grid = grid_of([3, 3], crash, is_possible=lambda point: point != (2, 0))
    assert from_every_cell(grid).rules == [Rule("crash", {1: (0,)}, ())]


def test_an_unordered_axis_allows_any_subset():
    rule = Rule("error", {0: (1, 5, 6, 17), 1: (3, 4, 5)}, ())
    assert play(grid_of([19, 6, 4], rule, unordered=[0])).conclusion.rules == [rule]


def test_a_bound_on_a_long_axis_is_bisected():
    rule = Rule("serial", {0: tuple(range(77, 200)), 1: (0, 1)}, ())
    outcome = play(grid_of([200, 4, 3], rule))
    assert outcome.conclusion.rules == [rule] and outcome.rounds <= 12


def test_large_grids_are_right_from_few_cells():
    outcomes = list(played(simulation.typical, range(12)))
    assert sum(outcome.is_right for outcome in outcomes) >= 11
    assert statistics.median(outcome.cells for outcome in outcomes) <= 150
    assert not any(outcome.exploration.is_capped or outcome.conclusion.is_exact for outcome in outcomes)


def test_large_grids_are_right_though_runs_are_flipped():
    assert sum(outcome.is_right for outcome in played(simulation.typical, range(8), 0.02)) >= 7


def test_messy_grids_are_nearly_right():
    for outcome in played(simulation.messy, range(2)):
        assert outcome.wrong_share <= 0.02 and outcome.runs <= 400
        assert_rules_give_labels(outcome.conclusion)


def test_no_wrong_rule_is_called_exact():
    outcomes = list(played(simulation.small, range(200), 0.02))
    exact = [outcome for outcome in outcomes if outcome.conclusion.is_exact]
    assert exact and all(outcome.is_right for outcome in exact)


def test_a_wrong_first_run_of_any_cell_is_noticed():
    space = UNLESS.space()
    for flipped in space.points[::3]:
        lies = {flipped: "serial" if UNLESS.truth[flipped] == HEALTHY else HEALTHY}
        exploration, _ = explored(space, lambda point, lies=lies: lies.pop(point, UNLESS.truth[point]))
        conclusion = conclude(space, exploration.runs, {HEALTHY})
        assert conclusion.labels == UNLESS.truth
        assert conclusion.unsteady == [flipped] and not conclusion.is_exact


def test_rules_give_the_labels_of_any_runs_in_any_order():
    for seed in range(150):
        chance = random.Random(seed)
        grid = (simulation.small if seed % 3 else simulation.medium)(seed)
        points = chance.sample(list(grid.truth), chance.randint(1, min(50, len(grid.truth))))
        noise = chance.choice([0, 0.1, 1])
        runs = {p: [chance.choice("abc") if chance.random() < noise else grid.truth[p]] for p in points}
        conclusion = conclude(grid.space(), runs, {HEALTHY, "a"})
        assert_rules_give_labels(conclusion)
        assert all(conclusion.labels[point] == label for point, [label] in runs.items())
        assert conclusion == conclude(grid.space(), dict(reversed(runs.items())), {HEALTHY, "a"})


def test_the_questions_are_the_same_in_every_process():
    script = "import grid_simulation as s; print(s.play(s.medium(5), 0.1).exploration.runs)"
    expected = f"{play(simulation.medium(5), 0.1).exploration.runs}\n"
    variables = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": str(Path(simulation.__file__).parent)}
    assert subprocess.check_output([sys.executable, "-c", script], env=variables, text=True) == expected


def test_a_coin_toss_ends_at_the_cap():
    space, chance = grid_of([6, 6, 6, 6]).space(), random.Random(0)
    exploration, rounds = explored(space, lambda point: chance.choice([HEALTHY, "serial"]))
    conclusion = conclude(space, exploration.runs, {HEALTHY})
    assert exploration.is_capped and sum(map(len, rounds)) <= 1000
    assert conclusion.unsteady and len(conclusion.rules) <= MOST_CLAUSES


def test_cells_past_the_limit_on_rules_are_unexplained():
    space = grid_of([7, 7]).space()
    conclusion = conclude(space, {point: [str(point)] for point in space.points}, {HEALTHY})
    assert conclusion.unexplained and not conclusion.is_exact
    assert_rules_give_labels(conclusion)


def test_runs_all_runs_every_cell_and_few_twice():
    grid = grid_of([11, 10, 10], Rule("serial", {0: (3, 4), 1: (0, 1, 2)}, ()))
    exploration, rounds = explored(grid.space(), grid.truth.get, runs_all=True)
    assert conclude(grid.space(), exploration.runs, {HEALTHY}).is_exact
    assert sum(map(len, rounds)) < 1.1 * len(grid.truth)


@pytest.mark.parametrize("runs_all", [False, True])
def test_the_first_cells_come_first(runs_all):
    first = list(BLOG.truth)[-2:]
    assert Exploration(BLOG.space(), {HEALTHY}, runs_all, first).next_runs()[:2] == first


def test_a_cell_that_the_caller_ran_is_not_asked_for():
    exploration = Exploration(BLOG.space(), {HEALTHY})
    own = Exploration(BLOG.space(), {HEALTHY}).next_runs()[0]
    exploration.record(own, BLOG.truth[own])
    opening = exploration.next_runs()
    assert len(opening) > 10 and own not in opening


def test_an_impossible_cell_is_refused():
    with pytest.raises(ValueError, match="no possible cell"):
        Exploration(Space([2], [True], [(0,)]), {HEALTHY}).record((1,), HEALTHY)


def test_a_grid_with_no_possible_cell_asks_for_nothing():
    exploration = Exploration(Space([2, 1], [True, False], []), {HEALTHY})
    assert exploration.next_runs() == [] and not exploration.is_capped


@pytest.mark.parametrize("sizes", [[], [1], [1, 1], [5], [1, 70], [9, 9, 9]])
@pytest.mark.parametrize("label", [HEALTHY, "error"])
def test_a_grid_with_one_label_has_no_rule(sizes, label):
    space = grid_of(sizes).space()
    exploration, _ = explored(space, lambda point: label)
    conclusion = conclude(space, exploration.runs, {HEALTHY})
    assert (conclusion.rules, conclusion.otherwise, exploration.is_capped) == ([], label, False)


def test_otherwise_is_healthy_even_if_one_cell_is():
    conclusion = from_every_cell(grid_of([5], Rule("error", {0: (1, 2, 3, 4)}, ())))
    assert conclusion.otherwise == HEALTHY and len(conclusion.rules) == 1
