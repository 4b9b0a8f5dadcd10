"""Tells a patch's edits of the tests from its edits of the program, so that it cannot rewrite its check."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePath

from tlslab.fixes.trial import FixTrial
from tlslab.spec import entry_module
from tlslab.spec.change import source_of

OF_TESTS = re.compile(
    r"(^|/)((tests?|testing)/|(test_?[^/]*|[^/]*_tests?|conftest)\.py$|(pytest|tox)\.ini$|setup\.cfg$)"
)
_CHECK = re.compile(rb"\bassert|>>>")


@dataclass(frozen=True)
class EditedFiles:
    """Files by their names in the program's working folder."""

    tests: tuple[str, ...]
    """Those that are tests by their names, or that the test command names."""
    others: tuple[str, ...]
    """The rest of those that the program was not seen to load. They may be the tests' helpers or data."""
    with_fewer_checks: tuple[str, ...]
    """Those that are both the program and its tests, and in which an assertion was changed."""


def edited_files(trial: FixTrial, names: Collection[str], command: str) -> EditedFiles:
    """Sort the edited files that have one of these names."""
    edited = [name for name, _ in trial.cell.workload.edits if name in names]
    words = {PurePath(word).name for word in re.findall(r"[\w./-]+", command)}
    tests = [name for name in edited if _is_a_test(trial, name, words)]
    loaded = [name for name in edited if _is_loaded(trial, name)]
    return EditedFiles(
        tuple(name for name in tests if name not in loaded),
        tuple(name for name in edited if name not in tests and name not in loaded),
        tuple(name for name in tests if name in loaded and _has_lost_a_check(trial, name)),
    )


def _is_a_test(trial: FixTrial, name: str, words: Collection[str]) -> bool:
    path = PurePath(os.path.relpath(trial.cell.workload.path_of(name) or name))
    return bool(OF_TESTS.search(str(path))) or path.name in words


def _is_loaded(trial: FixTrial, name: str) -> bool:
    workload = trial.cell.workload
    if name == workload.script_name or name in entry_module.named_by(workload.command):
        return True
    path = name.removesuffix(".py").removesuffix("/__init__")
    roots = ("", "src", os.path.dirname(workload.script_name or ""))
    modules = {path.removeprefix(f"{root}/").replace("/", ".") for root in roots}
    return name.endswith(".py") and not modules.isdisjoint(trial.baseline.result.modules)


def _has_lost_a_check(trial: FixTrial, name: str) -> bool:
    before, after = (
        {line.strip() for line in source_of(cell, name).splitlines() if _CHECK.search(line)}
        for cell in (trial.baseline.cell, trial.cell)
    )
    return not before <= after
