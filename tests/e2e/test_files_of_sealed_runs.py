"""The files that a sealed run wrote have the same names and texts in every kind of sandbox."""

import sys

from support import write
from tlslab.engine.session import Session
from tlslab.execution.launch import RunOptions
from tlslab.execution.server_client import Gate
from tlslab.execution.written_files import written_in
from tlslab.spec.cell import Cell, Host, Label, Recipe, Workload

WRITES = """
    import os, sys
    os.system('''
        echo $PWD > out; echo paid >> log; rm job; : >> opened
        [ -L queue ] && rm queue/1 || (rm -r queue; mkdir queue)
        echo 1 > ~/tlslab-note; echo 2 > ${TMPDIR:-/tmp}/tlslab-note
        mkdir -p ~/.cache; echo 3 > ~/.cache/tlslab-note
    ''')
"""
WRITTEN = {
    "out": ".\n",
    "log": "[after 20000 bytes]\npaid\n",
    "job": "[deleted]",
    "queue/1": "[deleted]",
    "~/tlslab-note": "1\n",
    "/tmp/tlslab-note": "2\n",
}


def users_files(folder):
    contents = {"log": "x\n" * 10000, "job": "", "queue/1": "", "opened": "1"}
    return tuple((name, write(folder / name, text)) for name, text in contents.items())


def test_a_built_environment(backend, tmp_path):
    script = write(tmp_path / "app.py", WRITES + "    open(sys.prefix + '/note', 'w')\n")
    cell = Cell(Label("app"), Recipe("3.7.2", "1.1.1"), Workload(script, files=users_files(tmp_path)))
    with Session(backend) as session:
        seen = session.runs.observe(cell)
        assert written_in(seen) == WRITTEN, seen.output
        assert "paid" not in repr(seen) + repr(session.runs.to_result(cell, seen))
        assert written_in(session.runs.observe(cell, RunOptions(gate=Gate(2)))) is None


def test_the_users_own_folder_and_its_mirror(tmp_path, monkeypatch):
    """An edit that adds a file runs in a mirror."""
    folder = write(tmp_path / "project/app.py", WRITES).parent
    users_files(folder)
    monkeypatch.setenv("HOME", str(write(tmp_path / "home/.keep", "").parent))
    monkeypatch.setenv("TLSLAB_CACHE", str(tmp_path / "home/.cache"))
    monkeypatch.delenv("TMPDIR", raising=False)
    in_place = Workload(folder / "app.py", folder=folder)
    with Session("local") as session:
        for workload in (in_place, in_place.but(edits=(("new.py", b""),))):
            seen = session.runs.observe(Cell(Label("app"), Host(sys.executable), workload))
            assert written_in(seen) == WRITTEN, seen.output
