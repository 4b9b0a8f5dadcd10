"""Checks that a client may be made anew, for each caller, loop or process, and lose nothing."""

import ast

from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Unsuitable
from tlslab.results.model import Frame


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
