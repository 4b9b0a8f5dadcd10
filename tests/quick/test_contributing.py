"""The examples in CONTRIBUTING.md do what they say."""

import re

from judgements import judgement
from support import ROOT
from tlslab.analysis.typed_finding import Evidence
from tlslab.execution.observation import Observation
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.results.model import Ledger
from tlslab.spec.cell import Cell, Label, Recipe

CELL = Cell(Label("app.py"), Recipe("3.12"))
FINDING, EDIT = re.findall(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL)


def loaded(example, name):
    exec(example, module := {"__name__": "example"})
    return module[name]


def test_the_example_of_a_finding_names_only_the_old_version():
    seen = Observation(ledger=Ledger(tls_versions={"TLSv1": 3, "TLSv1.3": 2}))
    (found,) = loaded(FINDING, "OldTls").find(Evidence(CELL, judgement(verdict="ok"), seen))
    assert (found.kind, found.version, found.count) == ("old-tls", "TLSv1", 3)


def test_the_example_of_an_edit_removes_only_its_line():
    lines = [b"import pycurl\n", b"curl = pycurl.Curl()\n", b"curl.setopt(pycurl.FORBID_REUSE, 1)\n"]
    result = judgement(verdict="ok", findings=[{"kind": "connections", "text": "Too many."}])
    run = FaultyRun(FaultContext(CELL, result, {"app.py": b"".join(lines)}, "app.py"))
    (candidate,) = loaded(EDIT, "propose")(run)
    assert [change.after for change in candidate.changes] == [b"".join(lines[:2])]
