"""What the command loads and starts before its first run."""

import os
import sys

import pytest

from support import tlslab
from tlslab.backends.local import server_process
from tlslab.base.cancellation import Cancellation


def test_no_docker_is_the_labs_failure_with_a_next_step(tmp_path):
    env = {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock", "TLSLAB_CACHE": tmp_path}
    run = tlslab("run", "2", "--backend", "docker", env=env, status=125)
    assert "no Docker engine answers" in run.err and "--backend local" in run.err


@pytest.mark.parametrize("command", ["--help", "list"])
def test_help_and_list_import_nothing_heavy(command):
    run = tlslab(command, executable=(sys.executable, "-X", "importtime", "-m", "tlslab"))
    imported = {line.rsplit("|", 1)[-1].strip() for line in run.err.splitlines()}
    assert "typer" in imported and not imported & {"docker", "rattler", "aiohttp"}


def test_an_early_server_that_nothing_takes_has_ended_with_the_command():
    with server_process.started_early():
        (server,) = server_process._early
    with pytest.raises(ProcessLookupError):
        os.kill(server.pid, 0)


def test_an_early_server_is_the_one_that_a_run_gets():
    with server_process.started_early():
        (early,) = server_process._early
        server = server_process.take()
    try:
        assert server is early
        assert "BEGIN CERTIFICATE" in server.channel("the server", Cancellation()).receive()["ca"]
    finally:
        server.close()
