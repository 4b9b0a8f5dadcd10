"""Runs the host's own tools so that none outlives the runner."""

import os
import subprocess
from collections.abc import Mapping, Sequence

from tlslab.base.cancellation import Cancellation

# A watchdog in the tool's process group reads a pipe, and kills the group when the pipe closes. The
# kernel closes it even after `kill -9`.
_WATCHED = '(read -r _ <"/dev/fd/$0"; kill -9 0) >/dev/null 2>&1 & exec "$@"'


def run_helper(
    cancellation: Cancellation,
    command: Sequence[str],
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a tool to its end. One that cannot be started gives the shell's status, 126 or 127."""
    pipe = subprocess.PIPE
    reader, writer = os.pipe()
    with (
        open(reader, "rb", buffering=0),
        open(writer, "wb", buffering=0) as lifeline,
        cancellation.calling(lifeline.close),
        subprocess.Popen(
            ["/bin/sh", "-c", _WATCHED, str(reader), *command],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            pass_fds=[reader],
            encoding="utf-8",
            errors="replace",
            env=os.environ | dict(variables or {}),
            start_new_session=True,
        ) as helper,
    ):
        try:
            out, err = helper.communicate(stdin)
        finally:
            lifeline.close()
    cancellation.check()
    return subprocess.CompletedProcess(command, helper.returncode, out, err)
