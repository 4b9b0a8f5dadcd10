"""Of a file that git ignores, a result holds only the lines on a stack."""

import threading
from unittest.mock import MagicMock

import pytest

from support import write
from tlslab.analysis.entries import entry_of
from tlslab.analysis.judgement import Judgement
from tlslab.base.progress import Progress
from tlslab.commands import doctor
from tlslab.engine.result_log import ResultLog
from tlslab.results.model import Frame
from tlslab.results.redaction import redacted
from tlslab.spec.cell import Cell, Host, Label, Workload
from tlslab.spec.quoting import shown_diff

LOCAL = """\
CUSTOMER = "walrus above"
POOL = Pool(1, "walrus in a call")
def fetch():
    return get(URL)
NOTE = "walrus below"
"""


@pytest.fixture(params=["local.py", "private/local.py"])
def ran(request, tmp_path):
    """A cell whose error lies in an ignored file, with its result."""
    name = request.param
    (tmp_path / ".git").mkdir()
    for file, text in {".gitignore": "/local.py\nprivate/", "app.py": "import local\n", name: LOCAL}.items():
        write(tmp_path / file, text)
    stack = [Frame(file=file, line=line, owner="script") for file, line in [("app.py", 1), (name, 4)]]
    cell = Cell(Label("app"), Host("python"), Workload(script=tmp_path / "app.py", folder=tmp_path))
    return cell, Judgement(verdict="error", error_stack=stack), name


def recorded(cell, result):
    return redacted(ResultLog(Progress()).keep(cell, result))


def test_the_sources_have_only_the_stacks_lines(ran):
    cell, result, name = ran
    sources = recorded(cell, result).sources
    assert sources["app.py"] == "import local\n"
    assert sources[name].endswith("\n# line 4:\n    return get(URL)\n") and "walrus" not in sources[name]


def test_so_has_the_script_itself(ran):
    cell, result, name = ran
    cell = cell.but(workload=cell.workload.but(script=cell.workload.folder / name))
    assert "walrus" not in recorded(cell, result).model_dump_json()


def test_a_test_runners_quotation_is_withheld(ran):
    cell, result, name = ran
    result = result.but(output=f'    CUSTOMER = "walrus above"\n>       return get(URL)\n{name}:4: NameError')
    assert recorded(cell, result).output == f"    ****\n>       return get(URL)\n{name}:4: NameError"


def test_a_diff_has_no_context_and_no_copy_of_another_line(ran):
    cell, result, name = ran
    edited = LOCAL.replace("Pool(1", "Pool(9").replace("get(URL)", "session.get(URL)")
    edited += 'session = Session()\nother = Client("walrus above")\n'
    diff = shown_diff(cell, entry_of(cell, result), name, edited.encode())
    assert "-    return get(URL)\n+    return session.get(URL)\n+session = Session()\n" in diff
    assert "walrus" not in diff and "fetch" not in diff


def test_another_files_diff_is_whole_but_for_its_secrets(ran):
    cell, result, _ = ran
    write(cell.workload.script, code := 'PASSWORD = (\n    "walrus"\n)\na = 1\nb = 2\n')
    diff = shown_diff(cell, entry_of(cell, result), "app.py", code.replace("b = 2", "b = 3").encode())
    assert diff.endswith('     "****"\n )\n a = 1\n-b = 2\n+b = 3')


def test_so_is_that_of_a_command_that_doctor_runs_once(ran, monkeypatch):
    cell, result, name = ran
    result = result.but(output=f'    CUSTOMER = "walrus above"\n{name}:4: NameError')
    session = MagicMock(log=ResultLog(Progress()))
    session.runs.to_result.return_value = result
    monkeypatch.setattr(doctor, "run_process", MagicMock())
    doctor._follow_command(session, cell, threading.Event())
    assert redacted(session.log.results).cells[0].output == f"    ****\n{name}:4: NameError"
