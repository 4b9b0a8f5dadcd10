"""Cautions for code that relied on no other task running meanwhile, or on staying in its own thread."""

import ast
from collections.abc import Iterator
from itertools import islice

from tlslab.fixes.cautions.evidence.new_switches import NewSwitches
from tlslab.fixes.cure import Cure
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.state import deadlines, green_queries, holds, races, tasks, threads
from tlslab.fixes.state.tracing import TooMuchCode, Tracer

_MOST_NAMED = 3


def find(cure: Cure) -> Iterator[str]:
    try:
        new = NewSwitches(cure)
        found = [*islice(_races(cure, new), _MOST_NAMED), *islice(_obstacles(cure, new), _MOST_NAMED)]
        yield from map(new.with_old_lines, found)
    except (RecursionError, TooMuchCode):
        yield "Other tasks can now run during the call, and too much code leads to it to check for races"


def _races(cure: Cure, new: NewSwitches) -> Iterator[str]:
    if not (functions := new.functions):
        return
    tracer, named = Tracer(cure.after, new.switches), set()
    for function in functions:
        steps, is_a_task = tracer.steps_of(function), tasks.may_run_in_several(cure.after, function)
        if new.has_green_queries:
            steps = green_queries.as_they_happen(steps)
        on_servers = races.on_servers(steps) if is_a_task else ()
        for key, text in (*races.among(steps), *holds.among(steps, is_a_task), *on_servers):
            if key not in named:
                named.add(key)
                yield _sentence(text)


def _obstacles(cure: Cure, new: NewSwitches) -> Iterator[str]:
    for source, node in new.threaded:
        handed = threads.handover(cure.after, source, node) if isinstance(node, ast.Call) else None
        code, keeps_context = (handed.function, handed.keeps_context) if handed else (node, True)
        if reason := threads.obstacle(cure.after, source, code, keeps_context):
            yield _sentence(f"{source.place(node)} now uses a thread, but {reason}")
        yield from deadlines.outlived(cure.after, Located(source, node), code)


def _sentence(text: str) -> str:
    return f"T{text[1:]}" if text.startswith("the ") else f"A{text[1:]}" if text.startswith("a ") else text
