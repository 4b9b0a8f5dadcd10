"""Checks look-ups in the user's source that several cautions rest on."""

import ast

import pytest

from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.state import calls, deadlines, held_locks


def parsed(text: str) -> tuple[Codebase, SourceFile]:
    project = Codebase({"app.py": text.encode()})
    return project, project.sources["app.py"]


def last(source: SourceFile, name: str) -> ast.Name:
    return max((one for one in source.find(ast.Name) if one.id == name), key=source.start)


def test_asking_for_classes_leaves_the_definitions_alone() -> None:
    project, source = parsed("class A: pass\nclass B(A): pass\nB()\n")
    assert len(calls.classes(project, source, last(source, "B"))) == 2
    assert len(calls.definitions(project, source, last(source, "B"))) == 1


def test_a_static_method_keeps_its_first_parameter() -> None:
    project, source = parsed("class A:\n @staticmethod\n def f(a, b):\n  return b\nA.f(one(), two())\n")
    assert [source.of(one.node) for one in project.origins(source, last(source, "b"))] == ["two()"]


def test_a_mutex_is_a_lock() -> None:
    project, source = parsed("import locks\nguard = locks.Mutex()\ndef f():\n with guard: pass\n")
    assert held_locks._makers(project, Located(source, last(source, "guard")))


@pytest.mark.parametrize(("method", "acts"), [("POST", True), ("DELETE", True), ("GET", False)])
def test_a_deadline_matters_for_a_method_given_as_an_argument(method: str, acts: bool) -> None:
    project, source = parsed(f"import asyncio\nasyncio.wait_for(http.request('{method}', URL), 1)\n")
    call = next(one for one in source.find(ast.Call) if source.of(one.func) == "http.request")
    assert bool(list(deadlines.outlived(project, Located(source, call), call))) == acts
