"""Has an object made once, on first use, by a cached function of the module.

A constant would be made at import: before the settings are read, and perhaps before a monkey-patch.
"""

import ast
from collections.abc import Sequence

from tlslab.fixes.edits import call_sites, fixed_values, fork_hooks, instances
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.edits.repeated_calls import Repeat
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import SourceFile, Unsuitable

# With one of these, a library changes the context that it is given.
CHANGES_A_CONTEXT = (
    *("cert", "cert_file", "key_file", "client_cert", "cert_reqs", "validate_cert", "check_hostname"),
    *("assert_hostname", "assert_fingerprint", "ca_cert_dir", "ca_cert_data"),
)
_MOST_KEPT = 32
_MOST_STEPS = 6


def getter(run: FaultyRun, draft: Draft, before: ast.stmt, wish: str, body: str, parameters: str = "") -> str:
    """Return the name of a function that runs the body once for each set of arguments."""
    if run.python < (3, 2):
        raise Unsuitable("Python 2 has no lru_cache, with which to make it on first use")
    key = f"{wish}({parameters}): {body}"
    if key not in draft.defined:
        name = draft.defined[key] = draft.fresh(wish)
        cache = imports.refer(draft, "functools", "lru_cache", before, bare=True)
        function = definitions.function(draft.source, name, body, parameters)
        definitions.define(
            draft, before, f"@{cache}(maxsize={_MOST_KEPT if parameters else None})\n{function}"
        )
    return draft.defined[key]


def check_shareable(run: FaultyRun, repeat: Repeat) -> None:
    """Refuse unless the object is made in the same way for every caller, and nothing changes it later."""
    project, source, made = run.project, repeat.source, instances.instance(*repeat.site)
    repeat.refuse_if_varying()
    steps = instances.setup_steps(made)
    if made.setup and repeat.kind not in instances.CONTEXTS:
        raise Unsuitable(f"{source.place(made.setup[0])} changes the client")
    assigned = [name for step in steps for name in source.find(ast.Name, step) if not names.is_read(name)]
    for part in [made.call, *steps]:
        fixed_values.check(project, source, part, [*assigned, *made.targets])
    repeat.refuse_without_plain_import()
    uses = [use for use in made.uses if source.statement(use) not in steps]
    if steps and uses and source.start(uses[0]) < source.start(steps[-1]):
        raise Unsuitable(f"{source.place(steps[-1])} changes the object after it has been used")
    _check_only_used(project, source, made.call, repeat.kind in instances.CONTEXTS, [*steps, *made.closes])


def _check_only_used(
    project: Codebase,
    source: SourceFile,
    value: ast.expr,
    is_context: bool,
    own: Sequence[ast.stmt],
    depth: int = 0,
) -> None:
    """Follow a value through names and returns, and refuse where code may change it or close it."""
    outer, function = source.parent(value), source.function(value)
    is_followed = depth < _MOST_STEPS and not (depth and isinstance(outer, ast.withitem))
    if is_followed and (target := names.target_of(source, value)):
        onward = [
            one for one in project.references(source, target) if one.source.statement(one.node) not in own
        ]
    elif is_followed and isinstance(outer, ast.Return) and function and not function.decorator_list:
        onward = list(call_sites.calls(project, source, function))
        if len(onward) < len(call_sites.callers(project, source, function)):
            raise Unsuitable(f"not every caller of {function.name}() is known")
    elif _is_plain_use(project, source, value, is_context):
        return
    else:
        raise Unsuitable(f"{source.place(value)} may change the object, which every caller would then see")
    for other, use in onward:
        _check_only_used(project, other, use, is_context, own, depth + 1)


def _is_plain_use(project: Codebase, source: SourceFile, value: ast.expr, is_context: bool) -> bool:
    """Check for a client's request, or a context that is handed to a library which leaves it as it is."""
    outer = source.parent(value)
    if isinstance(outer, ast.Attribute):
        if is_context:
            return outer.attr in ("wrap_socket", "wrap_bio")
        is_called = names.call_of(source, outer) and outer.attr not in ("close", "clear")
        return bool(is_called) or outer.attr == "exceptions"
    call = source.parent(outer) if isinstance(outer, ast.keyword) and is_context else None
    if not isinstance(call, ast.Call) or arguments.keywords(
        call, None, "ca_certs", "http2", *CHANGES_A_CONTEXT
    ):
        return False
    only_keeps_it = names.last_name(call.func) in ("dict", "partial")
    return not (only_keeps_it or project.functions(source, call.func) or project.classes(source, call))


def share(run: FaultyRun, repeat: Repeat, drafts: Drafts, more: str = "") -> None:
    """Move the making and set-up of an object that passed `check_shareable` into a function.

    `more` is a further argument for the call.
    """
    draft, made = drafts[repeat.source], instances.instance(*repeat.site)
    steps = instances.setup_steps(made)
    before = definitions.anchor(made.source, made.call, [*made.parts, *steps, *made.targets])
    word = instances.usual_names(repeat.kind)[0]
    value = arguments.with_another(made.text, more) if more else made.text
    local = made.label if isinstance(made.target, ast.Name) else draft.fresh(word)
    body = (
        f"{instances.construction(made, steps, local, value)}\nreturn {local}" if steps else f"return {value}"
    )
    name = getter(run, draft, before, f"shared_{word}", body)
    gone = steps if _are_only_for(made, steps) else made.setup
    if made.is_entered or made.closes:
        instances.replace(draft, made, gone, f"{name}()")
    else:
        draft.replace(made.call, f"{name}()")
        for step in gone:
            draft.remove(step)
    if repeat.kind not in instances.CONTEXTS:
        fork_hooks.add(run, draft, before, f"{name}.cache_clear")


def _are_only_for(made: Instance, steps: Sequence[ast.stmt]) -> bool:
    """Check that nothing else reads the variables which the steps assign."""
    source = made.source
    assigned = (name for step in steps for name in source.find(ast.Name, step) if not names.is_read(name))
    uses = (use for name in assigned for use in names.uses(source, name))
    return all(any(source.within(use, part) for part in (made.call, *steps)) for use in uses)
