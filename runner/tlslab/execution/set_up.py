"""Runs the commands of `--setup` in a sandbox, and keeps what they leave: files, and companions' data."""

import time
from pathlib import Path

from tlslab.base.errors import LabError
from tlslab.base.masking.secrets import redact, redact_command
from tlslab.base.text import last_lines
from tlslab.execution import left_files
from tlslab.execution.companions import Prepared
from tlslab.execution.launch import Launch

TIME_LIMIT = 600.0
"""For one command, unless --timeout is longer."""


def prepare(launch: Launch, folder: Path) -> Prepared:
    """Run the set-up, and write what it left into the folder."""
    files, opened = None, ""
    if commands := launch.cell.workload.setup_commands:
        with launch.site() as site:
            variables = launch.variables(site)
            left_files.list_beforehand(launch.places)
            for command in commands:
                opened += _run(launch, command, variables)
        files = left_files.packed(launch.places, folder)
    saved = {name: folder / f"saved-{number}" for number, name in enumerate(launch.companions)}
    for name, companion in launch.companions.items():
        companion.save(saved[name])
    return Prepared(files, saved, opened)


def _run(launch: Launch, command: str, variables: dict[str, str]) -> str:
    """Run one command to its end. Return the events of the witness, if there is one."""
    agent, limit = launch.sandbox.agent, max(TIME_LIMIT, launch.cell.load.timeout or 0)
    events, output, deadline = "", "", time.monotonic() + limit
    agent.send(
        run=launch.sandbox.entered(["sh", "-c", command]),
        env=variables,
        cwd=launch.cwd,
        events=f"{launch.sandbox.root}/events",
        witness=launch.witness,
    )
    while "exit" not in (message := agent.poll(0.2) or {}):
        output += message.get("output", "")
        events += message.get("events", "")
        if time.monotonic() > deadline:
            raise _failure(
                command, f"had not ended after {limit:g} s, which a longer --timeout raises", output
            )
    if (ending := message["exit"])["status"] != 0:
        how = (
            f"was killed by {ending['signal']}"
            if ending["signal"]
            else f"ended with status {ending['status']}"
        )
        raise _failure(command, how, output)
    return events


def _failure(command: str, how: str, output: str) -> LabError:
    said = last_lines(redact(output, is_quoted=True), 12)
    return LabError(
        f"--setup `{redact_command(['--setup', command])[1]}` {how}" + (f":\n{said}" if said else ".")
    )
