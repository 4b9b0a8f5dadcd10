"""Has the agent tell which files a run wrote. `probe/tlslab_probe/written` finds and reads them."""

import os
from collections.abc import Mapping

from tlslab.backends import probe_entry
from tlslab.execution.launch import Launch
from tlslab.execution.observation import Observation

_NOT_FILES = ("/dev", "/proc", "/sys")


def written_in(seen: Observation) -> dict[str, str] | None:
    """Return a text for each file that a run wrote or deleted, or None if its files were not observed.

    A name starts at the working folder, or else at `~/`, or else at `/`. The texts hold the user's secrets.
    """
    return seen.written


def is_observed(launch: Launch) -> bool:
    """Say whether a run's files can be compared with another's. Unsealed, each finds what the last left."""
    cell = launch.cell
    is_whole = not (launch.options.gate or cell.sampling.measure)
    return cell.is_users_code and launch.network.is_sealed and is_whole


def list_beforehand(launch: Launch, variables: Mapping[str, str]) -> None:
    """Have the agent list the folders in which the run, which will have these variables, may write."""
    sandbox, built, own_folder = launch.sandbox, launch.built, launch.cell.workload.folder
    home = _folder(variables, "HOME")
    # The sandbox's own come first, since it may lie in the user's.
    named = [(sandbox.work, ""), (f"{sandbox.root}/tmp", "/tmp/"), (f"{sandbox.root}/home", "~/")]
    named += [(sandbox.root, "/lab/"), (str(own_folder or ""), ""), (home, "~/")]
    prefix = sandbox.prefix if built.environment or built.image else built.site_packages
    caches = [_folder(variables, "XDG_CACHE_HOME"), home and f"{home}/.cache"]
    ignored = [prefix, sandbox.probe, f"{sandbox.root}/{probe_entry.VARIABLES}", *caches, *_NOT_FILES]
    plan = {
        "folders": [_carried(folder) for folder in sandbox.folders_to_list(home) if folder],
        "named": [(_carried(folder), name) for folder, name in named if folder],
        "ignored": [_carried(path) for path in ignored if path],
    }
    sandbox.agent.send(list_files=plan)


def collect(launch: Launch) -> dict[str, str] | None:
    """Ask for the files of a run that has ended, and for the rows of its databases."""
    sandbox = launch.sandbox
    changed = sandbox.changed_elsewhere()
    sandbox.agent.send(written=[(_carried(one.path), one.old_size, _carried(one.old_end)) for one in changed])
    if (texts := sandbox.agent.receive().get("written")) is None:
        return None
    for companion in launch.companions.values():
        if (rows := companion.written()) is None:
            return None
        texts |= rows
    return {_valid(name): _valid(text) for name, text in texts.items()}


def _folder(variables: Mapping[str, str], name: str) -> str:
    """Return the folder that a variable names, or "" if that is relative or the root."""
    return variables.get(name, "").rstrip("/") if variables.get(name, "").startswith("/") else ""


def _carried(value: str | bytes) -> str:
    """Spell bytes as Latin-1, which carries any through JSON."""
    return os.fsencode(value).decode("latin-1")


def _valid(text: str) -> str:
    """Replace the lone surrogates that Python 2 lets through."""
    return text.encode(errors="replace").decode()
