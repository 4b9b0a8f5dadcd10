"""The engine as a library: sessions and changes, with real interpreters."""

import pytest

from support import PINS_2019, write
from tlslab.commands.run import RunRequest, run
from tlslab.engine.session import Session
from tlslab.search.runner import Run
from tlslab.spec.cell import Cell, Label, Load, Recipe, Workload
from tlslab.spec.change import CodeFirst, Pin, Removal, applied


def cell_of(folder, script):
    recipe = Recipe("3.7.2", "1.1.1", tuple(PINS_2019))
    return Cell(Label("app"), recipe, Workload(write(folder / "app.py", script)), load=Load(traffic=False))


def test_a_session_outlives_the_cancellation_and_the_end_of_another(tmp_path):
    cell = cell_of(tmp_path, "print('ran')")
    with Session("local") as first:
        with Session("local") as second:
            assert run(second, RunRequest([cell])).cells[0].output == "ran\n"
            second.cancellation.cancel()
            with pytest.raises(KeyboardInterrupt):
                second.result(Run(cell, 1))
        assert run(first, RunRequest([cell])).cells[0].output == "ran\n"
    with Session("local") as third:
        assert third.result(Run(cell)).verdict == "ok"


def test_changes_applied_together_all_take_effect_once(tmp_path):
    cell = cell_of(tmp_path, "import idna, six; print(idna.__version__, six.__version__)")
    changes = [Pin("idna==2.7"), CodeFirst("print('a')"), Pin("six==1.12.0"), CodeFirst("print('b')")]
    with Session("local") as session:
        result = session.result(Run(applied(cell, [*changes, Removal("grequests")])))
    assert sorted(result.output.splitlines()) == ["2.7 1.12.0", "a", "b"]
    assert "grequests" not in result.packages


def test_what_one_run_writes_does_not_reach_the_next(tmp_path, backend):
    """Each place has runs of its own, since a write to any one would end a sandbox's reuse."""
    with Session(backend) as session:
        session.expect_many_runs()
        for number, path in enumerate(["idna.__file__", "'left.txt'", "os.path.expanduser('~/left')"]):
            script = f"""
                import idna, os
                with open({path}, "a+") as file:
                    file.seek(0)
                    print("# marked" in file.read())
                    file.write("# marked")
            """
            cell = cell_of(tmp_path / str(number), script)
            assert [session.result(Run(cell, turn)).output for turn in range(2)] == ["False\n"] * 2, path


def test_a_container_serves_again_only_if_no_child_wrote_in_it(tmp_path, engine):
    commands = {"true": True, "echo > ../left": False, "echo > /etc/left": False}
    with Session("docker") as session:
        session.expect_many_runs()
        for number, (command, is_kept) in enumerate(commands.items()):
            script = f"""
                import socket, subprocess
                subprocess.check_call({command!r}, shell=True)
                print(socket.gethostname())
            """
            cell = cell_of(tmp_path / str(number), script)
            first, second = (session.result(Run(cell, turn)) for turn in range(2))
            assert (first.verdict, second.verdict) == ("ok", "ok")
            assert (first.output == second.output) == is_kept, command
