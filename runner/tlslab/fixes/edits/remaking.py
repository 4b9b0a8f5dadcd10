"""Has a client made anew, for each caller, loop or process, where that loses nothing."""

import ast
from collections.abc import Collection, Sequence

from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, Unsuitable
from tlslab.results.model import Frame

_SENDS = ("request", "putrequest", "perform", "perform_rb", "perform_rs", "execute")


def steps_to_repeat(project: Codebase, made: Instance) -> list[ast.stmt]:
    """Return the statements that set the client up. Refuse if other code may change it, or hold on to it."""
    assert made.target
    steps = instances.setup_steps(made)
    for source, use in project.references(made.source, made.target):
        if source is not made.source:
            raise Unsuitable(f"{source.place(use)} uses {made.label} from another module")
        member = source.parent(use)
        is_a_method = isinstance(member, ast.Attribute) and names.call_of(source, member)
        if not is_a_method and source.statement(use) not in steps:
            raise Unsuitable(
                f"{source.place(use)} may keep or change {made.label}, which a new one would not have"
            )
    return steps


def shown_by(
    project: Codebase, clients: list[tuple[Instance, str]], stacks: list[list[Frame]]
) -> list[tuple[Instance, str]]:
    """Return those of the clients, with their kinds, that a line on one of the stacks used."""
    used = {site for stack in stacks for site in call_sites.objects(project, stack)} if clients else set()
    return [(made, kind) for made, kind in clients if Located(made.source, made.call) in used]


def make_in_each_function(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    """Make the client in each function that ran and sends through it. Other code keeps the old one."""
    source, draft, target = made.source, drafts[made.source], made.target
    assert target
    if made.is_entered:
        raise Unsuitable(f"{source.place(made.call)} enters {made.label} for all its callers")
    home, steps = source.function(made.statement), steps_to_repeat(run.project, made)
    users: dict[Function | None, list[ast.expr]] = {}
    for _, use in run.project.references(source, target):
        if source.statement(use) not in (*steps, *made.closes):
            users.setdefault(source.function(use), []).append(use)
    _check_each_sends(made, users.values())
    word = names.last_name(target)
    name = word if isinstance(target, ast.Name) else draft.fresh(word.lstrip("_"), "client")
    callers = [one for one, uses in users.items() if one and one is not home and run.has_run(source, uses[0])]
    for function in callers:
        first_user = source.child_holding(function, min(users[function], key=source.start))
        _check_means_the_same(made, steps, first_user)
        draft.insert_before(first_user, instances.construction(made, steps, name))
        for use in users[function]:
            draft.replace(use, name)
    if callers and len(callers) == len(users):
        gone = [made.statement, *steps, *made.closes]
        if home and _is_left_idle(made, home, gone):
            gone = [home, *made.closes]
        for step in gone:
            draft.remove(step)


def _check_means_the_same(made: Instance, steps: Sequence[ast.stmt], place: ast.stmt) -> None:
    """Refuse if a name that the making reads has another meaning at the new place."""
    source = made.source
    for name in (one for part in (made.call, *steps) for one in names.reads(source, part)):
        there, here = names.resolve(source, name), names.bindings(source, name.id, place)
        is_set_by_a_step = any(source.statement(one) in (made.statement, *steps) for one in there)
        if here != there and (here or not is_set_by_a_step):
            raise Unsuitable(f"`{name.id}` may mean something else at {source.place(place)}")


def _is_left_idle(made: Instance, function: Function, gone: Collection[ast.stmt]) -> bool:
    """Check for a constructor that does nothing else, takes no argument, and overrides none."""
    owner = made.source.parent(function)
    is_plain = isinstance(owner, ast.ClassDef) and not owner.bases and not owner.decorator_list
    takes_nothing = len(made.source.find(ast.arg, function)) == 1
    return is_plain and function.name == "__init__" and takes_nothing and set(function.body) <= set(gone)


def _check_each_sends(made: Instance, groups: Collection[list[ast.expr]]) -> None:
    """Refuse if a function only prepares the client, or reads an answer, for another."""
    source = made.source
    for uses in groups if len(groups) > 1 else ():
        if not any(_sends(made, use) for use in uses):
            raise Unsuitable(
                f"{source.place(uses[0])} works on {made.label} for a request that is sent elsewhere"
            )


def _sends(made: Instance, use: ast.expr) -> bool:
    """Check for a call that sends, also at the end of a chain such as `service.files().list().execute()`."""
    source = made.source
    members = (one for one in source.ancestors(use) if isinstance(one, ast.Attribute))
    return any(one.attr in _SENDS and source.start(one) == source.start(use) for one in members)
