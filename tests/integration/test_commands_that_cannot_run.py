"""Commands that end before any run, for what the host has or lacks."""

import socket
from types import SimpleNamespace

import pytest

from support import tlslab
from tlslab.base.errors import UsageError
from tlslab.execution.command import check_program
from tlslab.spec.cell import Workload


def test_without_crystal_the_stage_is_skipped_with_the_install_command(tmp_path):
    run = tlslab("run", "12", env={"PATH": tmp_path}, status=125)
    assert set(run.verdicts.values()) == {"skipped"} and "apt-get install crystal" in run.prose


def test_a_port_that_already_answers_is_refused_and_gets_no_request(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        load = ("--load", f"http://127.0.0.1:{other.getsockname()[1]}/", "--backend", "local")
        run = tlslab("repro", "--python", "3.11", *load, "--", "python", "app.py", cwd=tmp_path, status=2)
        assert "already answers" in run.err
        assert other.accept()[0].recv(1) == b""


@pytest.mark.parametrize(
    ("program", "message"),
    [("uvicorn", "the environment has no command 'uvicorn'"), ("./start.sh", "no such file")],
)
def test_a_program_that_the_environment_lacks_is_refused(tmp_path, program, message):
    built = SimpleNamespace(
        environment=SimpleNamespace(interpreter=tmp_path, trees=[]),
        backend=SimpleNamespace(is_isolated=False),
    )
    with pytest.raises(UsageError, match=message):
        check_program(Workload(command=(program,)), built)
