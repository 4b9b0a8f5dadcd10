"""Reaches an engine through the user's own `ssh`, as the Docker CLI does.

The SDK's transport needs paramiko even to run `ssh`, cannot time out, and stalls on an attached container.
Here each connection is one end of a socket pair, with `ssh` on the other.
"""

import shlex
import socket
import subprocess
import threading
from typing import Any
from urllib.parse import urlsplit

import urllib3
from requests.adapters import HTTPAdapter

from tlslab.base.text import last_lines
from tlslab.base.threads import in_background

_LOGIN_SECONDS = 30
_logging_in = threading.Semaphore(8)  # by default, sshd starts to refuse at ten unfinished logins


def command_for(url: str) -> list[str]:
    parts = urlsplit(url)
    if not parts.hostname or parts.password is not None:
        raise ValueError("it should look like ssh://[USER@]HOST[:PORT][/SOCKET]")
    user = ["-l", parts.username] if parts.username else []
    port = ["-p", str(parts.port)] if parts.port else []
    socket_there = ["--host", f"unix://{parts.path}"] if parts.path.strip("/") else []
    remote = shlex.join(["docker", *socket_there, "system", "dial-stdio"])
    return ["ssh", *user, *port, "-T", "--", parts.hostname, remote]


def _dial(command: list[str]) -> socket.socket:
    """Return a connection on which the engine has answered. `ssh` ends when it is closed."""
    ours, theirs = socket.socketpair()
    with _logging_in:
        with theirs:
            # In a session of its own, it outlives Ctrl-C for long enough to remove the containers.
            end = theirs.fileno()
            ssh = subprocess.Popen(
                command, stdin=end, stdout=end, stderr=subprocess.PIPE, start_new_session=True
            )
        ended = in_background(ssh.communicate)
        try:
            _ping(ours)
        except OSError as error:
            ours.close()
            ssh.kill()
            said = "" if isinstance(error, TimeoutError) else ended.result()[1].decode(errors="replace")
            raise ConnectionError(last_lines(said, 1).rstrip(".") or f"ssh: {error}") from None
    return ours


def _ping(connection: socket.socket) -> None:
    connection.settimeout(_LOGIN_SECONDS)
    connection.sendall(b"HEAD /_ping HTTP/1.1\r\nHost: docker\r\n\r\n")
    answer = b""
    while not answer.endswith(b"\r\n\r\n"):
        if not (more := connection.recv(4096)):
            raise ConnectionError("it ended without an answer")
        answer += more


class SshAdapter(HTTPAdapter):
    def __init__(self, url: str, most_connections: int) -> None:
        super().__init__()
        command = command_for(url)

        class Connection(urllib3.connection.HTTPConnection):
            def _new_conn(self) -> socket.socket:
                return _dial(command)

        self._pool = urllib3.HTTPConnectionPool("docker", maxsize=most_connections)
        self._pool.ConnectionCls = Connection

    def get_connection_with_tls_context(self, *_: Any, **__: Any) -> urllib3.HTTPConnectionPool:
        return self._pool
