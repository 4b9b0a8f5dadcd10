"""The ways in which the Docker CLI reaches an engine. Each leads to this machine's, through loopback."""
# ruff: noqa: F811

import trustme

from engine_routes import config, proxy, secured, socket_path, ssh_stand_in  # noqa: F401
from support import tlslab

SMALL = ("2", "--python", "3.7", "--count", "3", "--delay", "0.2")
# More than fits in one TLS record or one pipe, in both directions at once.
ECHO = "import sys; print(sys.stdout.write('y' * 300000))\n" + "#" * 300000 + "\nraise SystemExit(7)\n"


def check_a_run_and_a_console(env):
    run = tlslab("run", *SMALL, env=env)
    assert (run.first["backend"], run.first["verdict"]) == ("docker", "serial")
    console = tlslab("shell", "2", "--python", "3.7", stdin=ECHO, env=env, status=7)
    assert console.out == "y" * 300000 + "300000\n"


def test_an_engine_over_tls_is_checked_against_dockers_own_ca(config, proxy, tmp_path):
    server = proxy(secured(tmp_path / "certs"))
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other.pem")
    env = {"DOCKER_HOST": server.host, "DOCKER_TLS_VERIFY": 1, "DOCKER_CERT_PATH": tmp_path / "certs"}
    tlslab("build", *SMALL[:3], "--backend", "docker")
    run = tlslab("run", *SMALL, env=env | {"CURL_CA_BUNDLE": other, "REQUESTS_CA_BUNDLE": other})
    assert (run.first["backend"], run.first["verdict"]) == ("docker", "serial") and b"/attach" in server.sent


def test_an_engine_over_ssh_needs_only_ssh(config, socket_path, program, tmp_path):
    asked = tmp_path / "asked"
    env = ssh_stand_in(
        tmp_path, f'echo "$*" >> {asked}; for last; do :; done; unset DOCKER_HOST; eval "exec $last"'
    )
    program("docker")
    check_a_run_and_a_console(env | {"DOCKER_HOST": f"ssh://me@engine.test:2222{socket_path}"})
    assert set(asked.read_text().splitlines()) == {
        f"-l me -p 2222 -T -- engine.test docker --host unix://{socket_path} system dial-stdio"
    }
