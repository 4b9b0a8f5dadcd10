"""Enters namespaces, and then runs a command in them.

    new DESCRIPTOR PLAN COMMAND...   make them, and tell DESCRIPTOR how that went
    join PID COMMAND...              enter those of a process that is not sealed
    beside PID COMMAND...            enter those of any process, with processes and a folder of its own

`new` answers with a full stop and the descriptors that `_enter` returns, or else the cause of the failure.
"""

import contextlib
import json
import os
import socket
import sys
from typing import TypedDict

from tlslab.backends.local.namespaces import lab_network, sealed_root, syscalls
from tlslab.backends.local.namespaces.overlays import Layers


class Seal(TypedDict):
    own: str
    """The sandbox's folder: the only one whose writes the host sees."""
    hidden: list[str]
    written: list[str]
    needed: list[str]
    """Paths without which no run could tell anything."""


class Plan(TypedDict):
    ports: list[int] | None
    """Where the lab's server answers. With None, the network stays the host's."""
    keeps_localhost: bool
    """The ports of TLSLAB_URL are on the command's own loopback."""
    has_dead_link: bool
    binds: list[tuple[str, str]]
    """Each file, with the one that it hides."""
    additions: dict[str, str]
    """The text of each file that appears in a folder of the host's. Writes to that folder are not kept."""
    layers: str
    seal: Seal | None


def _enter(plan: Plan) -> list[int]:
    """Carry the plan out. Return the server's sockets, if there are any, and then a seal's layers."""
    seal, ports = plan["seal"], plan["ports"]
    # Root mounts first: only outside a user namespace can one overlay cover a whole file system.
    is_root = syscalls.unshare_as_root(syscalls.NEW_MOUNTS)
    if not is_root:
        syscalls.unshare_as_user(syscalls.NEW_MOUNTS)
    syscalls.keep_mounts_from_the_host()
    mounts = sealed_root.mount_points()
    layers = Layers(plan["layers"], is_root) if seal else None
    root = sealed_root.SealedRoot(layers, mounts, seal["written"]) if seal and layers else None
    _add_files(plan, layers, root, is_root)
    if ports is None:
        return []
    if is_root:
        syscalls.unshare_as_user(syscalls.NEW_MOUNTS)
    syscalls.call("unshare", syscalls.NEW_NETWORK)
    sockets = lab_network.make_networks(ports, plan["keeps_localhost"], plan["has_dead_link"])
    descriptors = [each.detach() for each in sockets]
    if seal and root:
        descriptors.append(os.open(plan["layers"], os.O_RDONLY))  # it may be a mount that the host lacks
        _become_first_process()
        root.enter(seal["own"], seal["hidden"])
        for path in seal["needed"]:
            if not os.path.exists(path):
                raise OSError(0, f"no overlay can show {path}")
    for source, target in plan["binds"]:
        if os.path.exists(target):
            syscalls.bind(source, target)
    if seal:
        syscalls.give_up_mounting()
    return descriptors


def _add_files(plan: Plan, layers: Layers | None, root: sealed_root.SealedRoot | None, is_root: bool) -> None:
    with contextlib.suppress(OSError):  # a process that goes unobserved for want of these is reported
        for path, text in plan["additions"].items():
            layers = layers or Layers(plan["layers"], is_root)
            (folder, name), upper = os.path.split(path), layers.new_folder()
            syscalls.write(f"{upper}/{name}", text)
            layers.mount(folder, root.place_of(folder) if root else folder, upper)


def _become_first_process() -> None:
    """Continue in a child with new PID and IPC namespaces. The parent waits for it."""
    syscalls.call("unshare", syscalls.NEW_PROCESSES | syscalls.NEW_IPC)
    if child := os.fork():
        os.closerange(0, os.sysconf("SC_OPEN_MAX"))
        os.waitpid(child, 0)
        os._exit(0)
    syscalls.die_with_parent()


def _new(descriptor: int, plan: Plan) -> None:
    with socket.socket(fileno=descriptor) as runner:
        try:
            descriptors = _enter(plan)
        except (OSError, syscalls.Unsafe) as error:
            runner.send(os.fsencode(getattr(error, "strerror", None) or str(error)))
            sys.exit(1)
        socket.send_fds(runner, [b"."], descriptors)


def _join(pid: int) -> None:
    folder = os.getcwd()
    for namespace in [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net", "mnt")]:
        syscalls.call("setns", namespace, 0)
    os.chdir(folder)


def _beside(pid: int) -> None:
    """Join a sandbox's network and its view of the files, as a user who is not root.

    The working folder becomes an empty one in memory. All that the command starts ends with it.
    """
    folder = os.getcwd()
    _join(pid)
    syscalls.call("unshare", syscalls.NEW_MOUNTS)
    _become_first_process()
    with contextlib.suppress(OSError):  # where that is forbidden, no run is sealed, and the host's will do
        syscalls.mount("proc", "/proc", syscalls.NO_SETUID | syscalls.NO_DEVICES | syscalls.NO_PROGRAMS)
    syscalls.mount("tmpfs", folder, options="mode=700,size=100%")
    os.chdir(folder)
    syscalls.become_nobody()


def main(words: list[str]) -> None:
    if words[0] == "new":
        _new(int(words[1]), json.loads(words[2]))
        command = words[3:]
    else:
        (_join if words[0] == "join" else _beside)(int(words[1]))
        command = words[2:]
    os.execv(command[0], command)  # which also gives up the rights that a new namespace brought
